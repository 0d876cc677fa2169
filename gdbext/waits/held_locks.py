"""glibc's lock words, and which of the daemon's named locks a thread holds."""

import contextlib
import re
from typing import Dict, Iterator, List, NamedTuple, Optional, Sequence, Tuple

from gdbext.base.errors import Incomplete
from gdbext.cdata.memory import Memory
from gdbext.dataflow.backward_slice import Point, Tracer
from gdbext.dataflow.control_flow import ENTRY
from gdbext.elf.reader import Symbol
from gdbext.stacks.frames import RUNTIME, Stack, is_runtime
from gdbext.target.target import Target
from gdbext.waits.hints import NamedLock, WaitHints

_WRITE_PHASE, _WRITE_LOCKED, _READER_SHIFT = 1, 2, 3
_OLD_READERS = 4  # up to glibc 2.24; later ones keep zero there while the first word is zero
_MUTEX_OWNER = 8
_LOCK_SIZES = {8: (40, 56), 4: (24, 32)}  # of a mutex and an rwlock
_LOCK_NAME = re.compile("lock|mutex|mtx", re.IGNORECASE)
_THREAD_ID = 0x2D0  # in glibc's thread descriptor on x86-64
_MOST_FRAMES = 40


class HeldLock(NamedTuple):
    name: str
    mode: str = ""  # "read" or "write", for one of the daemon's named locks
    is_inferred: bool = False  # from the thread's code, as the lock records no owner


class LockState(NamedTuple):
    owner: int  # the tid of a mutex's owner or an rwlock's writer; 0 if none is recorded
    is_exclusive: bool
    readers: int  # those inside, not those that wait

    @property
    def is_held(self) -> bool:
        return self.is_exclusive or bool(self.readers)


def mutex_state(memory: Memory, address: int) -> LockState:
    return LockState(memory.integer(address + _MUTEX_OWNER, 4), bool(memory.integer(address, 4)), 0)


def rwlock_state(memory: Memory, address: int) -> LockState:
    word, writer = memory.integer(address, 4), memory.integer(address + memory.arch.rwlock_writer, 4)
    if writer or word & _WRITE_PHASE:
        return LockState(writer, bool(writer or word & _WRITE_LOCKED), 0)
    return LockState(0, False, word >> _READER_SHIFT if word else memory.integer(address + _OLD_READERS, 4))


def named_state(memory: Memory, lock: NamedLock) -> LockState:
    if lock.holders is None:
        return rwlock_state(memory, lock.address)
    readers, writers = lock.holders
    return LockState(0, bool(writers), readers)


def _tids(target: Target) -> Dict[int, int]:
    if target.facts:
        return {thread.inner_tid: thread.tid for thread in target.facts.threads}
    tids = {thread.tid: thread.tid for thread in target.debugger.threads()}
    for dumped in target.core.threads if target.core else ():
        with contextlib.suppress(Incomplete, KeyError):
            tids.setdefault(target.memory.integer(dumped.registers["fs_base"] + _THREAD_ID, 4), dumped.tid)
    return tids


def owning_thread(target: Target, owner: int) -> Optional[int]:
    """Our tid for one that the process wrote into a lock: they differ in a container. None if it has ended."""
    return target.derived(_tids).get(owner) if owner else None


def _points_outside_runtime(tracer: Tracer) -> Iterator[Point]:
    stack = tracer.stack
    for level, frame in enumerate(stack.frames[:_MOST_FRAMES]):
        point = tracer.point(level) if not frame.inlined and stack.places[level].role != RUNTIME else None
        if point:
            yield point


def is_between(stack: Stack, pairs: Sequence[Tuple[str, str]]) -> bool:
    """Whether some frame's code has called a locking function, and not yet its counterpart.

    A lock does not record its readers, so this is how they are found.
    """
    tracer = Tracer(stack)
    takes, drops = {take for take, _ in pairs}, {drop for _, drop in pairs}
    for point in _points_outside_runtime(tracer):
        code = point.function.instructions
        called = {n: tracer.code.callee(each)[1] for n, each in enumerate(code) if each.is_a("call")}
        locking = {n: name in takes for n, name in called.items() if name in takes or name in drops}
        last_calls = [reach.at for reach in point.function.search_back(point.at, locking.__contains__)]
        # A lock taken under a condition, as in `if (!locked)`, leaves a way from the entry too.
        outcomes = {locking[index] for index in last_calls if index != ENTRY}
        if outcomes == {True} or (outcomes == {False} and ENTRY not in last_calls):
            return outcomes.pop()
        # With both calls under conditions, the ways here differ, and what comes next decides.
        if True in outcomes and _unlocks_next(point, locking):
            return True
    return False


def _unlocks_next(point: Point, locking: Dict[int, bool]) -> bool:
    ahead = [
        (len(reach.path), takes)
        for call, takes in locking.items()
        for reach in point.function.search_back(call, lambda index: index in locking or index == point.at)
        if reach.at == point.at
    ]
    return bool(ahead) and not min(ahead)[1]


def frames_naming(stack: Stack, variable: Symbol) -> int:
    """How many of a thread's frames are in a function that takes the address of a global, or of a part of it."""
    memory, count = stack.target.memory, 0
    for point in _points_outside_runtime(Tracer(stack)):
        addresses = set()
        for instruction in point.function.instructions:
            for operand in instruction.operands:
                addresses.add(operand.number)
                if operand.kind == "memory" and not operand.register:  # perhaps an entry of the GOT
                    with contextlib.suppress(Incomplete):
                        addresses.add(memory.word(operand.number))
        count += any(0 <= address - variable.address < variable.size for address in addresses)
    return count


def _global_locks(target: Target) -> List[Tuple[str, int]]:
    """Each global mutex and rwlock that has an owner, with that owner's tid."""
    found, memory = [], target.memory
    sizes = _LOCK_SIZES[memory.arch.word]
    for module in target.modules:
        for symbol in module.symbols if not is_runtime(module) else ():
            if symbol.kind == "object" and symbol.size in sizes and _LOCK_NAME.search(symbol.name):
                with contextlib.suppress(Incomplete):
                    state = (mutex_state, rwlock_state)[sizes.index(symbol.size)](memory, symbol.address)
                    tid = owning_thread(target, state.owner)
                    found += [(symbol.name.partition(".")[0], tid)] if tid and state.is_held else []
    return found


def held_by(stack: Stack, hints: WaitHints) -> List[HeldLock]:
    target, held = stack.target, []
    is_inside: Optional[bool] = None
    for lock in hints.named_locks:
        with contextlib.suppress(Incomplete):
            state = named_state(target.memory, lock)
            found = HeldLock(lock.name, "write" if state.is_exclusive else "read", not state.owner)
            if state.owner:
                held += [found] if owning_thread(target, state.owner) == stack.tid else []
            elif state.is_held:
                if is_inside is None:
                    is_inside = is_between(stack, hints.lock_calls)
                held += [found] if is_inside else []
    return held + [HeldLock(name) for name, tid in target.derived(_global_locks) if tid == stack.tid]
