"""A thread and a lock, as the survey found them. Plain data, which outlasts the stop."""

from typing import List, NamedTuple, Optional

from gdbext.dataflow.control_flow import Function
from gdbext.libc.locks import LockState
from gdbext.linux import sleeps
from gdbext.linux.syscalls import Span
from gdbext.stacks.frames import Place, Stack
from gdbext.waits import calls
from gdbext.waits.calls import Wait
from gdbext.waits.endless_loops import EndlessLoop
from gdbext.waits.held_locks import HeldLock


class Lock(NamedTuple):
    name: str
    address: int
    state: LockState
    holders: List[int]  # tids
    waiters: List[int]
    is_inferred: bool  # the holders were worked out from their code, as the lock does not record them
    is_named: bool  # one of the daemon's own
    is_forgotten: bool = False  # its owner has left the code that took it


class ReturnSlot(NamedTuple):
    """A return address or saved register. It changes only once the function called from `level` has returned."""

    level: int
    address: int
    value: int


class Loop(NamedTuple):
    """A frame that stands inside a loop of its code."""

    level: int
    inlined: range  # the levels of what is inlined into it there
    function: Function
    return_slot: int  # where a call from it leaves the return address
    takes_tasks: bool  # it calls on each turn, and is the thread's own main loop


class Flag(NamedTuple):
    """A global that says that the daemon has been told to end, or to read its configuration again."""

    name: str
    address: int
    size: int


class SurveyedThread:
    def __init__(self, stack: Stack, wait: Wait) -> None:
        self.tid = stack.tid
        self.is_main = False
        self.name = stack.thread.name
        self.places = stack.places
        self.own_place: Place = stack.own_place
        self.wait = wait
        self.lock: Optional[Lock] = None  # that it waits for
        self.is_next_in_line = False  # to do what that lock's holder does now
        self.awaited = ""  # the name of a condition, semaphore or barrier
        self.barrier_size: Optional[int] = None
        self.leaders: List[int] = []  # those that will signal it once their own waits end
        self.has_just_sent = False
        self.suspect_errno: Optional[int] = None  # its loop may be one that keeps failing; 0 for end of file
        self.has_failing_call = False  # that loop is seen to make a call that fails in that way
        self.is_connecting = False  # with a time limit, in a loop that may try again
        self.duty = ""  # why it should not sleep for long, as in `serving an RPC`
        self.flag: Optional[Flag] = None  # that gives it that duty
        self.is_exiting = False
        # These two are known only if no thread waits for anything outside.
        self.only_sleeps = False
        self.waits_for_work = False
        self.is_studied = False  # it holds an awaited lock, or runs; only then is what follows known
        self.holds: List[HeldLock] = []
        self.is_locking = False  # its code is between taking and dropping the daemon's named locks
        self.has_nap_in_loop = False
        self.slots: List[ReturnSlot] = []
        self.loops: List[Loop] = []
        self.results: List[Span] = []  # memory that it may be working on
        self.tallies: List[Span] = []  # that change only when it comes back to its main loop
        self.endless_loop: Optional[EndlessLoop] = None

    @property
    def naps(self) -> bool:
        """Or runs between two naps. On a busy host a stop often finds it so, as it waits for a processor."""
        return self.wait.sleep.kind == sleeps.NAP or self.has_nap_in_loop

    @property
    def lingers(self) -> bool:
        """It has a duty, and may be going round a loop instead of finishing it."""
        return bool(self.flag or self.is_exiting or (self.duty and self.naps))

    @property
    def blockers(self) -> List[int]:
        if self.wait.kind == calls.JOIN and self.wait.number:
            return [self.wait.number]
        return self.lock.holders if self.lock else self.leaders
