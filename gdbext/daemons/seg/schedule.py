"""The SEG's callbacks by name: whether a poll is due and runs, and whether handles pile up."""

from typing import Dict, List, NamedTuple, Optional, Set

from gdbext.base import units
from gdbext.base.problems import ERROR, Problems
from gdbext.daemons.seg import activity
from gdbext.daemons.seg.activity import Activity
from gdbext.daemons.seg.callbacks import BYTES_PER_HANDLE, Callback, Callbacks, Handles
from gdbext.daemons.seg.logs import RESTART
from gdbext.daemons.seg.state import SchedulerModule
from gdbext.target.target import Target

# A healthy SEG keeps at most one spent handle for a function, and a poll that is just starting looks like another.
_FEWEST_PILED_HANDLES = 3
_LONGEST_POLL_SECONDS = 120


class Schedule(NamedTuple):
    queued: List[Callback]
    handles: Handles
    names: Dict[int, str]  # of their functions, by address
    polls: Set[int]  # those functions that are the module's
    now: Optional[float]  # None for a plain core


def read(target: Target, loaded: Optional[SchedulerModule]) -> Schedule:
    found = target.derived(Callbacks)
    functions = {callback.function for callback in found.registered()}
    polls = {address for address in functions if loaded and address in loaded.module}
    names = {address: _function_name(target, address, address in polls) for address in functions}
    return Schedule(
        found.queued, found.handles, names, polls, target.facts.taken_at if target.facts else None
    )


def _function_name(target: Target, address: int, is_poll: bool) -> str:
    module, symbol = target.modules.at(address), target.modules.symbol_at(address)
    if module is None:
        return hex(address)
    return (symbol.name if symbol else module.offset_name(address)) + " (the module's poll)" * is_poll


def check_handles(schedule: Schedule, problems: Problems) -> None:
    for count, callback in schedule.handles.spent:
        if count >= _FEWEST_PILED_HANDLES:
            name = schedule.names[callback.function]
            problems.find(
                "callback-handles-pile-up",
                ERROR,
                f"{count:,} callback handles, {units.size(count * BYTES_PER_HANDLE)}, are kept for {name}, "
                "though their callbacks have fired",
                "The module asks for each oneshot's handle and never releases it (Globus bug 4777). The handle "
                "table still reaches them, so leak checkers see nothing. Upgrade the module, or have it pass "
                "NULL for the handle.",
                handles=count,
                bytes=count * BYTES_PER_HANDLE,
                function=name,
            )


def check_poll(
    target: Target, loaded: Optional[SchedulerModule], doing: Activity, explained: bool, problems: Problems
) -> None:
    facts = target.facts
    if doing.kind == activity.UNSCHEDULED:
        problems.find(
            "nothing-scheduled",
            ERROR,
            "the SEG sleeps with no poll scheduled, so it will never read the log again"
            if loaded
            else "the SEG sleeps with no scheduler module loaded and no poll scheduled",
            f"Its stack looks like a healthy one's, but that has a poll due within seconds. {RESTART}"
            if loaded
            else "The module failed to start, most often for a missing log, and the SEG hung on its way out. "
            "See its standard error, check log_path in /etc/globus/globus-NAME.conf, and restart it.",
        )
    elif doing.kind == activity.BLOCKED or activity.is_overdue(target, doing):
        letter = doing.kernel_state or (facts.main_state if facts else "?")
        problems.find(
            "poll-blocked",
            ERROR,
            f"the module's poll is due or under way, but the SEG does not run (kernel state {letter})",
            "State T is a stop signal: send SIGCONT. Otherwise `hang-explain` shows the call that it waits in; "
            "suspect the log's file system, or a reader that no longer takes its output.",
        )
    elif facts and doing.poll and doing.poll.due_at > facts.taken_at + _LONGEST_POLL_SECONDS:
        problems.find(
            "nothing-scheduled",
            ERROR,
            f"the next poll is not due for {units.duration(doing.poll.due_at - facts.taken_at)}",
            f"The clock was probably set back. {RESTART}",
        )
    elif doing.kind == activity.SPINNING and not explained:
        problems.find(
            "spinning",
            ERROR,
            "the module polls without a pause and gets no further in its log",
            "`hang-explain` shows where it loops.",
        )
    elif doing.kind == activity.BUSY and not explained:
        used = (
            f" (it has used {units.duration(facts.cpu_seconds)} of CPU in "
            f"{units.duration(facts.taken_at - facts.started_at)})"
            if facts
            else ""
        )
        problems.gap(
            "busy",
            f"the SEG was at work{used}, and one look cannot tell spinning from reading a backlog",
            "Run `gdbext seg-check -p PID`, which watches it for a moment.",
        )
