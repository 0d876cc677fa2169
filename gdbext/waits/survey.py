"""Every thread at one moment: what it waits for, who holds that, and what its code says of the wait."""

import contextlib
import errno
from typing import Callable, Dict, List, Optional, Sequence, Set, TypeVar, cast

from gdbext.base.errors import Incomplete
from gdbext.libc import threads as libc_threads
from gdbext.libc.locks import LockState, barrier_size, mutex_state, rwlock_state
from gdbext.linux import sleeps
from gdbext.stacks.frames import RUNTIME, Stack
from gdbext.target.target import Target
from gdbext.waits import calls, endings, endless_loops, failures, held_locks, loops
from gdbext.waits.calls import Wait
from gdbext.waits.chains import Neighbours
from gdbext.waits.held_locks import HeldLock
from gdbext.waits.hints import WaitHints
from gdbext.waits.lock_holders import LockHolders
from gdbext.waits.thread_code import ThreadCode, has_nap
from gdbext.waits.threads import Lock, SurveyedThread

T = TypeVar("T")

_MOST_STUDIED = 16  # each costs some disassembly
_CONDITION_BYTES = 48


class Survey:
    def __init__(self, target: Target, stacks: Sequence[Stack], hints: WaitHints) -> None:
        self._target = target
        self._hints = hints
        self._all_stacks = stacks
        self._stacks = {stack.tid: stack for stack in stacks}
        self._neighbours = Neighbours(target.facts)
        self._answers: Dict[object, object] = {}
        self._main_tid = (target.core.pid if target.core else 0) or target.pid
        self.threads = {tid: self._thread(stack) for tid, stack in self._stacks.items()}
        self._holders = LockHolders(target, self._stacks, self.threads, hints)
        self._note_ending()
        awaited = self._find_locks() + self._find_semaphore_cycles()
        self._study(awaited)
        self._find_leaders()
        self._study_closed_world()

    def locks(self) -> List[Lock]:
        return self._holders.locks()

    def _ask(self, tid: int, question: Callable[[ThreadCode], T]) -> T:
        """Threads with the same stack have the same answer."""
        key = question, tuple(self._stacks[tid].places)
        if key not in self._answers:
            self._answers[key] = question(ThreadCode(self._stacks[tid]))
        return cast(T, self._answers[key])

    def _thread(self, stack: Stack) -> SurveyedThread:
        wait = calls.wait_of(stack, self._all_stacks, self._neighbours.channels)
        if wait.ownerless == calls.CONDITION:
            with contextlib.suppress(Incomplete):
                name, mode = self._hints.awaited_lock(stack.frames) or ("", "")
                for lock in self._hints.named_locks:
                    if lock.name == name:
                        wait = wait._replace(
                            kind=calls.COUNTER_LOCK, address=lock.address, mode=mode, ownerless=""
                        )
        is_in_loop = wait.sleep.kind == sleeps.NAP or wait.kind == calls.RUNNING
        is_resting = wait.sleep.kind == sleeps.NAP and self._hints.rests(stack.places)
        thread = SurveyedThread(
            stack, (is_in_loop and not is_resting and self._retried_lock(stack, wait)) or wait
        )
        thread.is_main = stack.tid == self._main_tid
        thread.is_exiting = endings.is_exiting(stack)
        is_main_join = wait.kind == calls.JOIN and thread.is_main
        thread.duty = self._hints.duty([place.function for place in stack.places], is_main_join)
        thread.duty = thread.duty or endings.duty(thread, stack)
        if is_in_loop and not (thread.wait.is_retried or is_resting):
            self._suspect_failure(thread, stack)
        if wait.kind == calls.CALL and wait.sleep.is_timed:
            thread.is_connecting = self._is_connecting(stack)
        if wait.sleep.kind in (sleeps.READ, sleeps.POLL) and self._neighbours.sole_input(wait.sleep):
            thread.has_just_sent = self._ask(stack.tid, ThreadCode.has_just_sent)
        if wait.ownerless:
            thread.awaited = self._variable_at(wait.address)
        return thread

    def _retried_lock(self, stack: Stack, wait: Wait) -> Optional[Wait]:
        name, address = (self._ask(stack.tid, ThreadCode.tried_lock) and ThreadCode(stack).tried_lock()) or (
            "",
            0,
        )
        is_rwlock = "rwlock" in name
        with contextlib.suppress(Incomplete):
            state = (rwlock_state if is_rwlock else mutex_state)(self._target.memory, address or 0)
            is_own = libc_threads.owning_thread(self._target, state.owner) == stack.tid
            if address and state.is_held and not is_own and (state.owner or "wrlock" in name):
                mode = ("read" if "rdlock" in name else "write") * is_rwlock
                kind = calls.RWLOCK if is_rwlock else calls.MUTEX
                return Wait(kind, name, address, mode, sleep=wait.sleep, is_retried=True)
        return None

    def _suspect_failure(self, thread: SurveyedThread, stack: Stack) -> None:
        error = libc_threads.errno(self._target, stack.thread_descriptor) or 0
        candidates = [error] * failures.is_telling(error) + [
            failures.END_OF_FILE
        ] * self._neighbours.has_ended_input
        for candidate in candidates:
            thread.has_failing_call = failures.may_give(
                candidate, self._ask(stack.tid, ThreadCode.calls_in_loop)
            )
            if thread.has_failing_call or candidate in failures.HARD:
                thread.suspect_errno = candidate
                return

    def _is_connecting(self, stack: Stack) -> bool:
        error = libc_threads.errno(self._target, stack.thread_descriptor)
        return error == errno.EINPROGRESS and failures.may_give(
            error, self._ask(stack.tid, ThreadCode.calls_in_loop)
        )

    def _variable_at(self, address: int) -> str:
        """The global, or the member of one, that holds a futex."""
        key = "variable", address
        if key not in self._answers:
            symbol = self._target.modules.symbol_at(address)
            name = self._target.variable_name(symbol) if symbol and symbol.kind == "object" else ""
            type_ = (
                self._target.types.global_type(name) if symbol and symbol.size > _CONDITION_BYTES else None
            )
            if symbol and type_ and type_.size == symbol.size:
                name += "".join(
                    f".{f.name}"
                    for f in type_.fields
                    if 0 <= address - symbol.address - f.offset < f.type.size
                )
            self._answers[key] = name
        return str(self._answers[key])

    def _note_ending(self) -> None:
        main = self.threads.get(self._main_tid) or next(iter(self.threads.values()), None)
        flag = endings.raised_flag(self._target) if main and not main.duty else None
        if main and flag:
            main.flag, main.duty = flag, f"shutting down or reconfiguring, as `{flag.name}` is set"

    def _find_locks(self) -> List[Lock]:
        locks: Dict[int, Lock] = {}
        in_line: Dict[object, bool] = {}
        for thread in (each for each in self.threads.values() if each.wait.kind in calls.LOCKS):
            with contextlib.suppress(Incomplete):
                if thread.wait.address not in locks:
                    locks[thread.wait.address] = self._holders.lock_of(thread)
                lock = thread.lock = locks[thread.wait.address]
                lock.waiters.append(thread.tid)
                key = lock.address, tuple(thread.places)
                if len(lock.holders) == 1 and not lock.is_named and key not in in_line:
                    holder = (
                        ThreadCode(self._stacks[lock.holders[0]]) if lock.holders[0] in self._stacks else None
                    )
                    in_line[key] = bool(
                        holder and ThreadCode(self._stacks[thread.tid]).is_next_in_line_after(holder)
                    )
                thread.is_next_in_line = in_line.get(key, False)
        return list(locks.values())

    def _find_semaphore_cycles(self) -> List[Lock]:
        """A semaphore counts as a lock only where each of its takers waits for one that another has taken."""
        waiters = [each for each in self.threads.values() if each.wait.ownerless == calls.SEMAPHORE]
        if len({each.wait.address for each in waiters}) < 2:
            return []
        taken: Dict[int, Set[int]] = {
            each.tid: ThreadCode(self._stacks[each.tid]).semaphores_taken() - {each.wait.address}
            for each in waiters[: 4 * _MOST_STUDIED]
        }
        caught = [each for each in waiters if taken.get(each.tid)]
        for _ in waiters[: len(caught)]:
            caught = [
                each for each in caught if any(each.wait.address in taken[other.tid] for other in caught)
            ]
        locks: Dict[int, Lock] = {}
        for thread in waiters:
            address = thread.wait.address
            holders = [each.tid for each in caught if address in taken[each.tid]]
            if holders:
                name = thread.awaited or f"semaphore at {address:#x}"
                made = Lock(name, address, LockState(0, True, 0), holders, [], True, False)
                thread.lock = locks.setdefault(address, made)
                thread.lock.waiters.append(thread.tid)
                thread.wait = thread.wait._replace(kind=calls.SEMAPHORE_LOCK, ownerless="")
        return list(locks.values())

    def _study(self, awaited: Sequence[Lock]) -> None:
        """The costly facts, for the threads that a finding could be about."""
        holding = {tid for lock in awaited for tid in lock.holders}
        running = [tid for tid, thread in self.threads.items() if thread.wait.kind == calls.RUNNING][
            :_MOST_STUDIED
        ]
        for tid, thread in self.threads.items():
            stack = self._stacks[tid]
            if tid in holding or tid in running:
                thread.is_locking = self._holders.is_between(stack, self._hints.lock_calls)
                thread.is_studied = True
                thread.holds = held_locks.held_by(stack, self._hints)
                thread.holds += [
                    HeldLock(lock.name, is_inferred=lock.is_inferred)
                    for lock in awaited
                    if tid in lock.holders and not lock.is_named and HeldLock(lock.name) not in thread.holds
                ]
            if tid in running:
                thread.endless_loop = endless_loops.find(stack, self._hints)
                thread.has_nap_in_loop = has_nap(self._ask(tid, ThreadCode.calls_in_loop))
                loops.map_loops(thread, stack)
                loops.find_results(thread, stack)

    def _find_leaders(self) -> None:
        """A lock made of a flag and a condition has no owner, but its holder's code will signal it."""
        followers = [
            each
            for each in self.threads.values()
            if each.wait.ownerless in (calls.CONDITION, calls.SEMAPHORE)
        ]
        leaders = [
            each
            for each in self.threads.values()
            if each.wait.kind == calls.CALL or self._neighbours.is_asking(each.wait.sleep, each.has_just_sent)
        ]
        for leader in leaders[:_MOST_STUDIED] if followers else ():
            woken = ThreadCode(self._stacks[leader.tid]).wakes_next()
            functions = {place.function for place in leader.places if place.role != RUNTIME}
            for thread in followers:
                own = [place.function for place in thread.places if place.role != RUNTIME]
                is_named = any(
                    address and 0 <= thread.wait.address - address < _CONDITION_BYTES for address in woken
                )
                # Those that share no code with it are its consumers, which may well be idle.
                if functions.intersection(own[:3] if is_named else own[1:2] * (None in woken)):
                    thread.leaders.append(leader.tid)

    def _study_closed_world(self) -> None:
        """If no thread waits for anything from outside, it matters which could wake the others."""
        resting = (sleeps.NAP, sleeps.SIGNAL, sleeps.FUTEX)
        threads = self.threads.values()
        if all(
            each.wait.sleep.kind in resting or self._neighbours.is_inner(each.wait.sleep) for each in threads
        ):
            for thread in threads:
                if thread.wait.sleep.kind in (sleeps.NAP, sleeps.SIGNAL):
                    thread.only_sleeps = self._ask(thread.tid, ThreadCode.only_sleeps)
                else:
                    thread.waits_for_work = self._ask(thread.tid, ThreadCode.waits_for_work)
            at_barriers = [each for each in threads if each.wait.ownerless == calls.BARRIER]
            for thread in at_barriers[: 4 * _MOST_STUDIED]:
                arrived = sum(each.wait.address == thread.wait.address for each in at_barriers)
                with contextlib.suppress(Incomplete):
                    thread.barrier_size = barrier_size(self._target.memory, thread.wait.address, arrived)
