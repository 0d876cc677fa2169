"""Which locks a thread holds, by their owners and by its code."""

import contextlib
import re
from typing import Dict, List, NamedTuple, Optional, Sequence, Tuple

from gdbext.arch.instructions import Kind
from gdbext.base.errors import Incomplete
from gdbext.cdata.memory import Memory
from gdbext.dataflow.backward_slice import Point, Tracer
from gdbext.dataflow.control_flow import ENTRY
from gdbext.elf.reader import Symbol
from gdbext.libc.locks import LockState, mutex_state, rwlock_state
from gdbext.libc.threads import owning_thread
from gdbext.stacks.frames import Stack, is_runtime
from gdbext.target.target import Target
from gdbext.waits.hints import NamedLock, WaitHints
from gdbext.waits.thread_code import ThreadCode

_LOCK_NAME = re.compile("lock|mutex|mtx", re.IGNORECASE)


class HeldLock(NamedTuple):
    name: str
    mode: str = ""  # "read" or "write", for one of the daemon's named locks
    is_inferred: bool = False  # from the thread's code, as the lock records no owner


def named_state(memory: Memory, lock: NamedLock) -> LockState:
    if lock.holders is None:
        return rwlock_state(memory, lock.address)
    readers, writers = lock.holders
    return LockState(0, bool(writers), readers)


def is_between(stack: Stack, pairs: Sequence[Tuple[str, str]]) -> bool:
    """Whether some frame's code has called a locking function, and not yet its counterpart.

    A lock does not record its readers, so this is how they are found.
    """
    tracer = Tracer(stack)
    takes, drops = {take for take, _ in pairs}, {drop for _, drop in pairs}
    for point in ThreadCode(stack).points():
        code = point.function.instructions
        called = {n: tracer.code.callee(each)[1] for n, each in enumerate(code) if each.is_a(Kind.CALL)}
        locking = {n: name in takes for n, name in called.items() if name in takes or name in drops}
        last_calls = [reach.at for reach in point.function.search_back(point.at, locking.__contains__)]
        # A lock taken under a condition, as in `if (!locked)`, leaves a way from the entry too.
        outcomes = {locking[index] for index in last_calls if index != ENTRY}
        if outcomes == {True} or (outcomes == {False} and ENTRY not in last_calls):
            return outcomes.pop()
        # With both calls under conditions, the ways here differ, and what comes next decides,
        # unless the thread is only now taking the lock.
        if True in outcomes and not locking.get(point.at) and _unlocks_next(point, locking):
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
    for point in ThreadCode(stack).points():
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
    sizes = memory.arch.library.mutex_size, memory.arch.library.rwlock_size
    for module in target.modules:
        for symbol in module.symbols if not is_runtime(module) else ():
            if symbol.kind == "object" and symbol.size in sizes and _LOCK_NAME.search(symbol.name):
                with contextlib.suppress(Incomplete):
                    state = (mutex_state, rwlock_state)[sizes.index(symbol.size)](memory, symbol.address)
                    tid = owning_thread(target, state.owner)
                    found += [(target.variable_name(symbol), tid)] if tid and state.is_held else []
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
