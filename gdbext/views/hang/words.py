"""Threads and their waits, in words."""

import errno
from typing import Optional

from gdbext.linux.process_facts import Child, ProcessFacts
from gdbext.views.hang import chains
from gdbext.waits import calls
from gdbext.waits.accounts import Account, Reason
from gdbext.waits.chains import Neighbours
from gdbext.waits.failures import Failure
from gdbext.waits.threads import SurveyedThread

_CHILD_STATES = {
    "Z": "dead",
    "T": "stopped",
    "t": "stopped by a debugger",
    "D": "stuck in I/O",
    "R": "running",
}
_EVIDENCE = {
    Reason.UNKNOWN: "nothing shows whether it gets on",
    Reason.MOVED: "it was seen to get on",
    Reason.INPUT: "work can come from outside",
    Reason.TIME: "its wait has a time limit",
    Reason.SIGNAL: "a signal can come",
    Reason.CHILD: "its child is not stuck",
    Reason.THREAD: "another thread can end its wait",
    Reason.TURN: "the lock's holder waits for new work",
    Reason.TASK: "its task may take this long",
    Reason.HELD_UP: "its task is held up",
    Reason.LOCKED: "it was not seen to get the lock",
    Reason.IN_CALL: "its call was not seen to return",
    Reason.PEER: "the other end is stuck",
    Reason.ASKING: "no answer has come to what it sent",
    Reason.FOLLOWING: "the thread that would signal it is held up",
    Reason.OVERDUE: "it is {duty}",
    Reason.RETRYING: "a call in its loop keeps failing",
    Reason.FORSAKEN: "no thread is left that could end its wait",
    Reason.SPINNING: "it loops and gets nowhere",
    Reason.IN_KERNEL: "it stays in uninterruptible sleep",
}


def who(thread: SurveyedThread) -> str:
    return f"thread {thread.tid} in {thread.own_place}"


def child(process: Child) -> str:
    return f"child {process.pid} ({process.name}, {_CHILD_STATES.get(process.state, 'asleep')})"


def doing(
    thread: SurveyedThread, facts: Optional[ProcessFacts], neighbours: Neighbours, with_peer: bool = True
) -> str:
    """Completes "the thread ..."."""
    wait = thread.wait
    if wait.kind == calls.RUNNING:
        return "runs"
    if wait.kind in calls.LOCKS:
        name = thread.lock.name if thread.lock else f"lock at {wait.address:#x}"
        return f"{'keeps trying' if wait.is_retried else 'waits for'} {name}" + (
            f" to {wait.mode}" if wait.mode else ""
        )
    if wait.kind == calls.JOIN:
        return f"waits for {f'thread {wait.number}' if wait.number else 'a thread'} to end"
    chain = neighbours.of_sleep(wait.sleep)
    peer = chain[0].peer if chain else None
    if wait.kind == calls.CHILD:
        unknown = f"child {wait.number}" if wait.number and wait.number > 0 else "a child"
        return f"waits for {child(Child(*peer[:3])) if peer else unknown}"
    if wait.sleep.path:
        return f"waits to {wait.call} {wait.sleep.path}"
    if wait.ownerless and thread.awaited:
        return f"waits in {wait.call} on {thread.awaited}"
    sole = neighbours.sole_input(wait.sleep) if with_peer else None
    number = sole.descriptor if sole and wait.number is None else wait.number
    if number is None:
        return "sleeps" if wait.call == "sleep" else f"waits in {wait.call}"
    paths = (file.path for file in (facts.open_files if facts else ()) if file.descriptor == number)
    path = chains.channel(neighbours.channels[number]) if number in neighbours.channels else next(paths, "")
    other = f", to process {peer.pid} {peer.name}" if peer else ""
    return f"waits in {wait.call} on descriptor {number}" + (f" ({path}{other})" if path else "")


def briefly(thread: SurveyedThread, facts: Optional[ProcessFacts], neighbours: Neighbours) -> str:
    """For a table that says elsewhere whom the thread serves."""
    sleep = thread.wait.sleep
    channel = neighbours.channels.get(next(iter([*sleep.writes, *sleep.reads]), -1))
    if channel and channel.socket and channel.socket.is_accepted:
        return f"waits for its client to {'read' if sleep.is_for_room else 'write'}"
    if thread.wait.kind in (calls.RUNNING, calls.IDLE) and not channel:
        return f"{'runs' if thread.wait.kind == calls.RUNNING else 'waits'} in {thread.own_place.function}"
    holder = (
        f", held by {thread.blockers[0]}" + " and others" * (len(thread.blockers) > 1)
        if thread.lock and thread.blockers
        else ""
    )
    return doing(thread, facts, neighbours) + holder


def failure(found: Failure) -> str:
    result = (
        f"failing with {errno.errorcode.get(found.error, found.error)}"
        if found.error
        else "giving 0, end of file"
    )
    result = "being left unanswered (EINPROGRESS)" if found.error == errno.EINPROGRESS else result
    where = f" on descriptor {found.descriptor}" if found.descriptor is not None else ""
    return f"{found.call}{where}{f' ({found.path})' if found.path else ''} keeps {result}"


def evidence(thread: SurveyedThread, account: Account) -> str:
    return _EVIDENCE[account.reason].format(duty=thread.duty)
