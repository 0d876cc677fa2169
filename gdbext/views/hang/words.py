"""Threads and their waits, in words."""

from typing import Optional, Sequence

from gdbext.base.units import listed
from gdbext.linux.open_files import OpenFile, PipeEnd
from gdbext.linux.process_facts import Child, ProcessFacts
from gdbext.waits import calls
from gdbext.waits.survey import ThreadView

_CHILD_STATES = {
    "Z": "dead",
    "T": "stopped",
    "t": "stopped by a debugger",
    "D": "stuck in I/O",
    "R": "running",
}


def thread(view: ThreadView) -> str:
    return f"thread {view.tid} in {view.own_place}"


def child(process: Child) -> str:
    return f"child {process.pid} ({process.name}, {_CHILD_STATES.get(process.state, 'asleep')})"


def open_file(view: ThreadView, facts: Optional[ProcessFacts]) -> Optional[OpenFile]:
    files = facts.open_files if facts and view.wait.kind in (calls.READ, calls.CALL) else []
    return next((file for file in files if file.descriptor == view.wait.number), None)


def awaited_children(view: ThreadView, facts: Optional[ProcessFacts]) -> Sequence[Child]:
    wanted = view.wait.number or 0
    return [each for each in (facts.children if facts else []) if wanted <= 0 or each.pid == wanted]


def other_ends(view: ThreadView, facts: Optional[ProcessFacts]) -> Sequence[PipeEnd]:
    """The processes that could end a wait on a pipe."""
    file = open_file(view, facts)
    ends = facts.pipe_ends if facts and file and file.kind == "pipe" else []
    return [
        end
        for end in ends
        if file and end.inode == file.inode and end.writes == (view.wait.kind == calls.READ)
    ]


def stopped_peers(view: ThreadView, facts: Optional[ProcessFacts]) -> Sequence[Child]:
    """The children that the thread waits for, if every one of them is stopped."""
    pids = {end.pid for end in other_ends(view, facts)}
    peers = [each for each in (facts.children if facts else []) if each.pid in pids]
    awaited = awaited_children(view, facts) if view.wait.kind == calls.CHILD else peers
    return awaited if all(each.state == "T" for each in awaited) else []


def doing(view: ThreadView, facts: Optional[ProcessFacts]) -> str:
    """Completes "the thread ..."."""
    wait = view.wait
    if wait.kind == calls.RUNNING:
        return "runs"
    if wait.kind in calls.LOCKS:
        name = view.lock.name if view.lock else f"lock at {wait.address:#x}"
        return f"waits for {name}" + (f" to {wait.mode}" if wait.mode else "")
    if wait.kind == calls.JOIN:
        return f"waits for {f'thread {wait.number}' if wait.number else 'a thread'} to end"
    if wait.kind == calls.CHILD:
        unknown = f"child {wait.number}" if wait.number and wait.number > 0 else "a child"
        return f"waits for {listed([child(each) for each in awaited_children(view, facts)[:3]]) or unknown}"
    if wait.path:
        return f"waits to open {wait.path}"
    if wait.number is None:
        return "sleeps" if wait.call == "sleep" else f"waits in {wait.call}"
    file = open_file(view, facts)
    peers = "".join(f", to process {end.pid} {end.name}" for end in other_ends(view, facts)[:1])
    return f"waits in {wait.call} on descriptor {wait.number}" + (f" ({file.path}{peers})" if file else "")
