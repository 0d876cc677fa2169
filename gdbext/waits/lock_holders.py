"""Who holds the locks that threads wait for."""

import contextlib
import re
from typing import Dict, List, Sequence, Tuple

from gdbext.base.errors import Incomplete
from gdbext.dataflow.backward_slice import Tracer
from gdbext.dataflow.expressions import Speller
from gdbext.dataflow.names_by_frame import Trail
from gdbext.dataflow.origins import CONSTANT, Origin
from gdbext.libc.locks import LockState, mutex_state, rwlock_state, stream_owner
from gdbext.libc.threads import owning_thread
from gdbext.stacks.frames import HELPER, OWN, RUNTIME, Stack
from gdbext.target.target import Target
from gdbext.waits import calls, held_locks
from gdbext.waits.calls import Wait
from gdbext.waits.hints import NamedLock, WaitHints
from gdbext.waits.thread_code import ThreadCode
from gdbext.waits.threads import Lock, SurveyedThread

_READ_CALLS = [(f"pthread_rwlock_{kind}rdlock", "pthread_rwlock_unlock") for kind in ("", "timed", "clock")]
_MUTEX_CALLS = [("pthread_mutex_lock", "pthread_mutex_unlock")]
_LOCK_WORD = re.compile(r"(?<![a-z])(rd|wr|read_|write_)?lock(?![a-z])")
_WRAPPER_DEPTH = 2


class LockHolders:
    def __init__(
        self, target: Target, stacks: Dict[int, Stack], threads: Dict[int, SurveyedThread], hints: WaitHints
    ) -> None:
        self._target, self._stacks, self._threads, self._hints = target, stacks, threads, hints
        self._named = hints.named_locks
        self._between: Dict[Tuple[object, ...], bool] = {}

    def locks(self) -> List[Lock]:
        """Those that are awaited, and the daemon's own that are held."""
        locks = {each.lock.address: each.lock for each in self._threads.values() if each.lock}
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
            for tid, thread in self._threads.items()
            if thread.is_locking
            or (thread.lock and thread.lock.is_named and thread.lock.address > lock.address)
        ]

    def is_between(self, stack: Stack, pairs: Sequence[Tuple[str, str]]) -> bool:
        key = (*pairs, *stack.places)
        if key not in self._between:
            self._between[key] = bool(pairs) and held_locks.is_between(stack, pairs)
        return self._between[key]

    def lock_of(self, waiter: SurveyedThread) -> Lock:
        target, wait = self._target, waiter.wait
        named = next((lock for lock in self._named if lock.address == wait.address), None)
        if named:
            state = held_locks.named_state(target.memory, named)
        elif wait.kind in (calls.LIBRARY_LOCK, calls.ONCE):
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
        elif wait.kind == calls.ONCE:
            holders = self._inside_once(waiter)
        else:
            stacks = self._stacks.items() if state.readers else ()
            pairs = _READ_CALLS + _wrappers(waiter)
            holders = [tid for tid, stack in stacks if self.is_between(stack, pairs)]
        name = f"{named.name} lock" if named else self._name(self._stacks[waiter.tid], wait)
        is_forgotten = owner in self._stacks and not named and self._has_forgotten(owner or 0, waiter)
        return Lock(name, wait.address, state, holders, [], not state.owner, bool(named), is_forgotten)

    def _has_forgotten(self, owner: int, waiter: SurveyedThread) -> bool:
        """The waiter's code names the lock, a global, and the code that its owner is in does not."""
        variable, stack = self._target.modules.symbol_at(waiter.wait.address), self._stacks[owner]
        if variable is None or not held_locks.frames_naming(self._stacks[waiter.tid], variable):
            return False
        if self.is_between(stack, _wrappers(waiter)) or ThreadCode(stack).wraps_lock(waiter.wait.address):
            return False
        naming = held_locks.frames_naming(stack, variable)
        if self._threads[owner].wait.address == waiter.wait.address:  # it names the lock to take it again
            return naming == 1 and not self.is_between(stack, _MUTEX_CALLS)
        return not naming

    def _inside_named(self, lock: NamedLock, state: LockState) -> List[int]:
        inside = [
            tid for tid, stack in self._stacks.items() if self.is_between(stack, self._hints.lock_calls)
        ]
        # They are taken in order, so whoever waits for a later one may have this one already.
        later = [other.address for other in self._named[self._named.index(lock) + 1 :]]
        queued = [
            tid for tid, thread in self._threads.items() if thread.wait.address in later and tid not in inside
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

    def _inside_once(self, waiter: SurveyedThread) -> List[int]:
        """Its routine runs under the very function of the C library in which the others wait."""
        own = next((n for n, place in enumerate(waiter.places) if place.role != RUNTIME), 0)
        functions = {place.function for place in waiter.places[:own]}
        return [
            tid
            for tid, stack in self._stacks.items()
            if any(place.function in functions for place in stack.places[stack.own_level() + 1 :])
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
            return self._target.variable_name(symbol)
        call = tracer.point(caller) if caller and not wait.is_retried else None
        passed = tracer.argument(call, 0, wait.address) if call else Origin(CONSTANT, wait.address)
        spelled = Speller(self._target, own).derivation(passed)
        step = Trail(stack, passed, own).at_fault
        text = spelled.text if spelled and spelled.type else step.expression if step else ""
        kind = wait.kind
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
