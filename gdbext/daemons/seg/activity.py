"""Whether the SEG waits for its next poll, reads a backlog, spins or is blocked."""

import contextlib
import os
import re
import time
from typing import Dict, List, NamedTuple, Optional, Tuple

from gdbext.base.errors import Unreadable, UsageError
from gdbext.cdata.records import Record
from gdbext.daemons.seg import callbacks
from gdbext.daemons.seg.callbacks import Callback, Callbacks
from gdbext.daemons.seg.state import State
from gdbext.elf.modules import Module
from gdbext.linux import procfs
from gdbext.linux.process_facts import ProcessFacts
from gdbext.stacks import functions
from gdbext.target.target import Target

WAITING, UNSCHEDULED, BUSY = "waiting", "nothing scheduled", "busy"
# What watching a busy SEG can show.
READING, SPINNING, BLOCKED = "reading", "spinning", "blocked"

_SLEEPS = re.compile(r"(?:^|_)(?:p?select(?:64)?|p?poll|pause|nanosleep|usleep|sigsuspend)$")
_LATE_SECONDS = 5
_LOOKS = 6
_CPU_BETWEEN_LOOKS = 0.03
_PATIENCE_SECONDS = 3.0


class Activity(NamedTuple):
    kind: str
    poll: Optional[Callback] = None  # the module's, if it waits in the timed queue
    cpu_share: Optional[float] = None  # while it was watched
    kernel_state: str = ""


def timed_poll(queued: List[Callback], module: Optional[Module]) -> Optional[Callback]:
    polls = [c for c in queued if c.queue == callbacks.TIMED and module and c.function in module]
    return min(polls, key=lambda callback: callback.due_at, default=None)


def at_the_stop(target: Target, module: Optional[Module]) -> Activity:
    found = target.derived(Callbacks)
    poll = timed_poll(found.queued, module)
    if poll:
        return Activity(WAITING, poll)
    active = [c for c in (*found.queued, *found.handles.running) if module and c.function in module]
    # Between leaving a queue and being marked as running, a poll is in neither; but the SEG is then awake.
    return Activity(BUSY if active or not _is_asleep(target) else UNSCHEDULED)


def _is_asleep(target: Target) -> bool:
    innermost: List[str] = next(functions.of_threads(target, depth=4), [])
    # Since glibc 2.41, system calls that sleep go through helpers.
    calls = (name.partition("@")[0] for name in innermost if "syscall_cancel" not in name)
    return bool(_SLEEPS.search(next(calls, "")))


def is_overdue(target: Target, activity: Activity) -> bool:
    """Attached, the daemon is late because we hold it, so only a snapshot can tell."""
    facts = target.facts if target.core else None
    return bool(facts and activity.poll and activity.poll.due_at < facts.taken_at - _LATE_SECONDS)


def watch(target: Target, module: Module, state: Optional[State]) -> Activity:
    """Look at the running daemon a few times, without stopping it. Looks are spaced by its CPU time."""
    first = latest = target.current_facts()
    furthest: Dict[str, int] = {}
    looks = advances = 0
    while looks < _LOOKS:
        time.sleep(0.02)
        now = target.current_facts()
        poll, path, offset = _look(target, module, state, now)
        if poll and poll.due_at > now.taken_at - _LATE_SECONDS:
            return Activity(WAITING, poll)
        if now.cpu_seconds - latest.cpu_seconds >= _CPU_BETWEEN_LOOKS or offset > furthest.get(path, offset):
            advances += offset > furthest.get(path, 0)
            furthest[path] = max(offset, furthest.get(path, 0))
            latest, looks = now, looks + 1
        elif now.taken_at - latest.taken_at > _PATIENCE_SECONDS:
            letter = now.main_state
            if letter != "R":
                return Activity(BLOCKED, kernel_state=letter)
            if now.taken_at - latest.taken_at > 5 * _PATIENCE_SECONDS:
                return Activity(BUSY)
    share = (latest.cpu_seconds - first.cpu_seconds) / (latest.taken_at - first.taken_at)
    return Activity(READING if advances > _LOOKS // 2 else SPINNING, cpu_share=min(share, 1.0))


def _look(
    target: Target, module: Module, state: Optional[State], facts: ProcessFacts
) -> Tuple[Optional[Callback], str, int]:
    """The poll if it is timed, the log's path and the offset in it. The daemon runs on, so any may be torn."""
    with contextlib.suppress(Unreadable, UsageError):
        memory = procfs.ProcessMemory(facts.pid)
        poll = timed_poll(callbacks.queued(memory, target.derived(Callbacks).space), module)
        if state is None:
            return poll, "", 0
        record = Record(memory, state.record.type, state.record.address)
        now = state._replace(record=record, path=record.text("path"))
        stream = now.stream
        offsets = [
            file.offset for file in facts.open_files if stream and file.descriptor == stream.descriptor
        ]
        return poll, os.path.basename(now.path), offsets[0] if offsets else now.optional("log_offset") or 0
    return None, "", 0
