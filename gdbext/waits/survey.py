"""Every thread at one moment: what it waits for, and who holds that. Plain data, which outlasts the stop."""

import contextlib
import re
from typing import Dict, List, NamedTuple, Optional, Sequence, Tuple

from gdbext.base.errors import Incomplete
from gdbext.dataflow.backward_slice import Tracer
from gdbext.dataflow.control_flow import Function
from gdbext.dataflow.expressions import Speller
from gdbext.dataflow.names_by_frame import Trail
from gdbext.dataflow.origins import CONSTANT, Origin
from gdbext.libc.locks import LockState, mutex_state, rwlock_state, stream_owner
from gdbext.libc.threads import owning_thread
from gdbext.stacks.frames import HELPER, OWN, RUNTIME, Place, Stack
from gdbext.target.target import Target
from gdbext.waits import calls, endless_loops, held_locks
from gdbext.waits.calls import SystemCall, Wait
from gdbext.waits.held_locks import HeldLock
from gdbext.waits.hints import NamedLock, WaitHints

_READ_CALLS = [(f"pthread_rwlock_{kind}rdlock", "pthread_rwlock_unlock") for kind in ("", "timed", "clock")]
_MUTEX_CALLS = [("pthread_mutex_lock", "pthread_mutex_unlock")]
_LOCK_WORD = re.compile(r"(?<![a-z])(rd|wr|read_|write_)?lock(?![a-z])")
_WRAPPER_DEPTH = 2
_MOST_FRAMES = 40
_MOST_BUSY_THREADS = 16  # each costs some disassembly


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


class SurveyedThread:
    def __init__(self, stack: Stack, call: Optional[SystemCall], wait: Wait) -> None:
        self.tid = stack.tid
        self.name = stack.thread.name
        self.places = stack.places
        self.own_place: Place = stack.own_place
        self.call = call
        self.wait = wait
        self.lock: Optional[Lock] = None  # that it waits for
        self.is_studied = False  # it holds an awaited lock, or runs; only then is what follows known
        self.holds: List[HeldLock] = []
        self.is_locking = False  # its code is between taking and dropping the daemon's named locks
        self.duty = ""  # why it should not sleep for long, as in `serving an RPC`
        self.slots: List[ReturnSlot] = []
        self.loops: List[Loop] = []
        self.endless_loop: Optional[endless_loops.EndlessLoop] = None

    @property
    def blockers(self) -> List[int]:
        if self.wait.kind == calls.JOIN and self.wait.number:
            return [self.wait.number]
        return self.lock.holders if self.lock else []


class Survey:
    def __init__(self, target: Target, stacks: Sequence[Stack], hints: WaitHints) -> None:
        self._target = target
        self._hints = hints
        self._named = hints.named_locks
        self._stacks = {stack.tid: stack for stack in stacks}
        self._between: Dict[Tuple[object, ...], bool] = {}
        self._main_tid = (target.core.pid if target.core else 0) or target.pid
        self.threads = {tid: self._thread(stack) for tid, stack in self._stacks.items()}
        locks: Dict[int, Lock] = {}
        for thread in self.threads.values():
            if thread.wait.kind in calls.LOCKS:
                with contextlib.suppress(Incomplete):
                    if thread.wait.address not in locks:
                        locks[thread.wait.address] = self._lock(thread)
                    thread.lock = locks[thread.wait.address]
                    thread.lock.waiters.append(thread.tid)
        self._study(list(locks.values()))

    def _thread(self, stack: Stack) -> SurveyedThread:
        call = calls.call_of(stack)
        wait = calls.wait_of(stack, call, list(self._stacks.values()))
        if wait.call.startswith("pthread_cond"):
            with contextlib.suppress(Incomplete):
                name, mode = self._hints.awaited_lock(stack.frames) or ("", "")
                for lock in self._named:
                    if lock.name == name:
                        wait = Wait(calls.COUNTER_LOCK, wait.call, lock.address, mode)
        thread = SurveyedThread(stack, call, wait)
        is_main_join = wait.kind == calls.JOIN and stack.tid == self._main_tid
        thread.duty = self._hints.duty([place.function for place in stack.places], is_main_join)
        return thread

    def locks(self) -> List[Lock]:
        """Those that are awaited, and the daemon's own that are held."""
        locks = {each.lock.address: each.lock for each in self.threads.values() if each.lock}
        for named in (each for each in self._named if each.address not in locks):
            with contextlib.suppress(Incomplete):
                state = held_locks.named_state(self._target.memory, named)
                if state.is_held:
                    owner = owning_thread(self._target, state.owner)
                    holders = [owner] if owner else [] if state.owner else self._past(named)
                    locks[named.address] = Lock(
                        f"{named.name} lock", named.address, state, holders, [], not state.owner, True
                    )
        return list(locks.values())

    def _past(self, lock: NamedLock) -> List[int]:
        """They are taken in order, so whoever waits for a later one may have this one already."""
        return [
            tid
            for tid, thread in self.threads.items()
            if thread.is_locking
            or (thread.lock and thread.lock.is_named and thread.lock.address > lock.address)
        ]

    def _study(self, awaited: Sequence[Lock]) -> None:
        """The costly facts, for the threads that a finding could be about."""
        holding = {tid for lock in awaited for tid in lock.holders}
        running = [tid for tid, thread in self.threads.items() if thread.wait.kind == calls.RUNNING]
        for tid, thread in self.threads.items():
            stack = self._stacks[tid]
            if tid in holding or tid in running[:_MOST_BUSY_THREADS]:
                thread.is_locking = self._is_between(stack, self._hints.lock_calls)
                thread.is_studied = True
                thread.holds = held_locks.held_by(stack, self._hints)
                thread.holds += [
                    HeldLock(lock.name, is_inferred=lock.is_inferred)
                    for lock in awaited
                    if tid in lock.holders and not lock.is_named and HeldLock(lock.name) not in thread.holds
                ]
            if tid in running[:_MOST_BUSY_THREADS]:
                thread.endless_loop = endless_loops.find(stack, self._hints)
                _map_loops(thread, stack)

    def _is_between(self, stack: Stack, pairs: Sequence[Tuple[str, str]]) -> bool:
        key = (*pairs, *stack.places)
        if key not in self._between:
            self._between[key] = bool(pairs) and held_locks.is_between(stack, pairs)
        return self._between[key]

    def _lock(self, waiter: SurveyedThread) -> Lock:
        target, wait = self._target, waiter.wait
        named = next((lock for lock in self._named if lock.address == wait.address), None)
        if named:
            state = held_locks.named_state(target.memory, named)
        elif wait.kind == calls.LIBRARY_LOCK:
            state = LockState(0, True, 0)
        else:
            read = rwlock_state if wait.kind == calls.RWLOCK else mutex_state
            state = read(target.memory, wait.address)
        owner = owning_thread(target, state.owner)
        if state.owner or not state.is_held:
            holders = [owner] if owner else []
        elif named:
            holders = self._inside_named(named, state)
        elif wait.kind == calls.LIBRARY_LOCK:
            holders = self._inside_library(waiter)
        else:
            stacks = self._stacks.items() if state.readers else ()
            pairs = _READ_CALLS + _wrappers(waiter)
            holders = [tid for tid, stack in stacks if self._is_between(stack, pairs)]
        name = f"{named.name} lock" if named else self._name(self._stacks[waiter.tid], wait)
        is_forgotten = owner in self._stacks and not named and self._has_forgotten(owner or 0, waiter)
        return Lock(name, wait.address, state, holders, [], not state.owner, bool(named), is_forgotten)

    def _has_forgotten(self, owner: int, waiter: SurveyedThread) -> bool:
        """The waiter's code names the lock, a global, and the code that its owner is in does not."""
        variable, stack = self._target.modules.symbol_at(waiter.wait.address), self._stacks[owner]
        if variable is None or not held_locks.frames_naming(self._stacks[waiter.tid], variable):
            return False
        if self._is_between(stack, _wrappers(waiter)):
            return False
        naming = held_locks.frames_naming(stack, variable)
        if self.threads[owner].wait.address == waiter.wait.address:  # it names the lock to take it again
            return naming == 1 and not self._is_between(stack, _MUTEX_CALLS)
        return not naming

    def _inside_named(self, lock: NamedLock, state: LockState) -> List[int]:
        inside = [
            tid for tid, stack in self._stacks.items() if self._is_between(stack, self._hints.lock_calls)
        ]
        # They are taken in order, so whoever waits for a later one may have this one already.
        later = [other.address for other in self._named[self._named.index(lock) + 1 :]]
        queued = [
            tid for tid, thread in self.threads.items() if thread.wait.address in later and tid not in inside
        ]
        return inside if len(inside) >= max(state.readers, 1) else inside + queued

    def _inside_library(self, waiter: SurveyedThread) -> List[int]:
        """A stream's lock records its owner. Any other, such as malloc's, may be held under a signal handler."""
        owner = stream_owner(self._target.memory, waiter.wait.address)
        for tid, stack in self._stacks.items():
            if owner and stack.thread_descriptor == owner:
                return [tid]
        return [
            tid
            for tid, stack in self._stacks.items()
            if any(
                frame.is_signal_return and stack.places[frame.level + 1].role == RUNTIME
                for frame in stack.frames[:-1]
            )
        ]

    def _name(self, stack: Stack, wait: Wait) -> str:
        if wait.kind == calls.LIBRARY_LOCK:
            return f"C library's lock in {wait.call}"
        with contextlib.suppress(Incomplete):
            known = self._hints.lock_name(wait.address)
            if known:
                return known
        caller, tracer = stack.first(OWN, HELPER), Tracer(stack)
        own = stack.own_level()
        symbol = self._target.modules.symbol_at(wait.address)
        if symbol and symbol.address == wait.address:
            return symbol.name.partition(".")[0]
        call = tracer.point(caller) if caller else None
        passed = tracer.argument(call, 0, wait.address) if call else Origin(CONSTANT, wait.address)
        spelled = Speller(self._target, own).derivation(passed)
        step = Trail(stack, passed, own).at_fault
        text = spelled.text if spelled and spelled.type else step.expression if step else ""
        kind = "mutex" if wait.kind == calls.MUTEX else "rwlock"
        return f"{text.lstrip('&') or kind} at {wait.address:#x}"


def _wrappers(waiter: SurveyedThread) -> List[Tuple[str, str]]:
    """A thread that waits in `cache_lock` shows that the readers are between that and `cache_unlock`."""
    callers = [place.function for place in waiter.places if place.role != RUNTIME][:_WRAPPER_DEPTH]
    return [
        (_LOCK_WORD.sub(f"{mode}lock", name), _LOCK_WORD.sub(f"{kept}unlock", name))
        for name in filter(_LOCK_WORD.search, callers)
        for mode in ("", "rd", "read_")
        for kept in ("", mode)
    ]


def _map_loops(thread: SurveyedThread, stack: Stack) -> None:
    arch, memory, tracer = stack.target.arch, stack.target.memory, Tracer(stack)
    for level, frame in enumerate(stack.frames[:_MOST_FRAMES]):
        point = None if frame.inlined else tracer.point(level)
        if point and point.function.leads_to(point.at, point.at):
            return_slot = arch.return_slot(frame.register(arch.sp) or 0)
            thread.loops.append(Loop(level, stack.levels_in(level)[:-1], point.function, return_slot))
        caller = stack.frames[level + 1] if level + 1 < len(stack.frames) and not frame.inlined else None
        entry_sp = arch.return_slot(caller.register(arch.sp) or 0) if caller else 0
        with contextlib.suppress(Incomplete):
            if caller and memory.word(entry_sp) == caller.pc:
                addresses = [
                    entry_sp + slot for slot in (0, *(point.function.saved_registers() if point else ()))
                ]
                in_use = [address for address in addresses if address >= (frame.register(arch.sp) or 0)]
                thread.slots += [ReturnSlot(level + 1, address, memory.word(address)) for address in in_use]
