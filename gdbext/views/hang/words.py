"""Threads and their waits, in words."""

from typing import Optional

from gdbext.base.units import listed
from gdbext.linux.process_facts import Child, ProcessFacts
from gdbext.waits import calls
from gdbext.waits.peers import Peers
from gdbext.waits.survey import SurveyedThread

_CHILD_STATES = {
    "Z": "dead",
    "T": "stopped",
    "t": "stopped by a debugger",
    "D": "stuck in I/O",
    "R": "running",
}


def who(thread: SurveyedThread) -> str:
    return f"thread {thread.tid} in {thread.own_place}"


def child(process: Child) -> str:
    return f"child {process.pid} ({process.name}, {_CHILD_STATES.get(process.state, 'asleep')})"


def doing(thread: SurveyedThread, facts: Optional[ProcessFacts]) -> str:
    """Completes "the thread ..."."""
    wait = thread.wait
    if wait.kind == calls.RUNNING:
        return "runs"
    if wait.kind in calls.LOCKS:
        name = thread.lock.name if thread.lock else f"lock at {wait.address:#x}"
        return f"waits for {name}" + (f" to {wait.mode}" if wait.mode else "")
    if wait.kind == calls.JOIN:
        return f"waits for {f'thread {wait.number}' if wait.number else 'a thread'} to end"
    if wait.kind == calls.CHILD:
        unknown = f"child {wait.number}" if wait.number and wait.number > 0 else "a child"
        return f"waits for {listed([child(each) for each in Peers(wait, facts).children()[:3]]) or unknown}"
    if wait.path:
        return f"waits to open {wait.path}"
    if wait.number is None:
        return "sleeps" if wait.call == "sleep" else f"waits in {wait.call}"
    peers = Peers(wait, facts)
    ends = "".join(f", to process {end.pid} {end.name}" for end in peers.pipe_ends[:1])
    return f"waits in {wait.call} on descriptor {wait.number}" + (
        f" ({peers.file.path}{ends})" if peers.file else ""
    )
