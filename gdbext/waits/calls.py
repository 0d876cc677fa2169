"""What a thread waits for. It is read from the system call's registers, so it needs no debug info."""

import contextlib
import re
from typing import List, Mapping, NamedTuple, Optional, Sequence

from gdbext.arch.base import signed
from gdbext.base.errors import Incomplete
from gdbext.dataflow.backward_slice import Tracer
from gdbext.libc.locks import inherits_priority, mutex_state, rwlock_around
from gdbext.linux import sleeps
from gdbext.linux.channels import Channel
from gdbext.linux.sleeps import CONTENDED, Sleep
from gdbext.stacks.frames import HELPER, OWN, Stack

RUNNING = "running"
IDLE = "idle"  # the kind of wait in which a thread may wait for work, or for time to pass
MUTEX, RWLOCK, LIBRARY_LOCK, COUNTER_LOCK = "mutex", "rwlock", "library-lock", "counter-lock"
ONCE, SEMAPHORE_LOCK = "once", "semaphore"
JOIN, CHILD, READ, CALL = "join", "child", "read", "system-call"
LOCKS = (MUTEX, RWLOCK, LIBRARY_LOCK, COUNTER_LOCK, ONCE, SEMAPHORE_LOCK)
# What has no owner, so that any other thread may end the wait.
CONDITION, SEMAPHORE, BARRIER, FUTEX = "condition", "semaphore", "barrier", "futex"

_KINDS = {sleeps.READ: READ, sleeps.CHILD: CHILD, sleeps.FILE_LOCK: CALL, sleeps.OTHER: CALL}
_OWNERLESS = {
    CONDITION: re.compile(r"pthread_cond_(timed|clock)?wait"),
    SEMAPHORE: re.compile(r"sem_(timed|clock)?wait"),
    BARRIER: re.compile("pthread_barrier_wait"),
}
# EINTR and the kernel's ERESTART codes: the call was asleep when the debugger came. ENOSYS: it still is.
_ASLEEP = (-4, -38, -512, -513, -514, -516)
_FUTEX_WAITS, _FUTEX_LOCK_PI = (0, 9), (6, 13)
_READERS_WAIT = 4
_THREAD_DESCRIPTOR_BYTES = 0x1000


class SystemCall(NamedTuple):
    number: int
    arguments: List[int]
    result: Optional[int] = None  # once it has returned


class Wait(NamedTuple):
    kind: str
    call: str = ""  # as a programmer knows it
    address: int = 0  # of a lock, or of the futex of what has no owner
    mode: str = ""  # "read" or "write", for an rwlock
    number: Optional[int] = None  # the descriptor, the child's pid, or the tid being joined
    is_shared: bool = False  # other processes may hold the lock
    ownerless: str = ""
    sleep: Sleep = Sleep("", "")
    is_retried: bool = False  # the thread tries the lock in a loop, and naps or spins between
    may_be_woken: bool = False  # its futex has changed, as it also does when another waiter is woken


def call_of(stack: Stack) -> Optional[SystemCall]:
    """The call that a thread is asleep in."""
    call = _last_call(stack)
    return call if call and call.result is None else None


def _last_call(stack: Stack) -> Optional[SystemCall]:
    arch, read = stack.target.arch, stack.target.memory.read
    registers = stack.frames[0].registers([*arch.system_call, arch.result, arch.pc]) if stack.frames else {}
    number, result = arch.call_in(registers, read), signed(registers.get(arch.result, 0), arch.word)
    if number is None:
        return None
    is_asleep = result in _ASLEEP or arch.is_rewound(registers, read)
    if not is_asleep and arch.result in arch.system_call:
        return None  # the result has replaced an argument
    arguments = [registers.get(name, 0) for name in arch.system_call[1:]]
    return SystemCall(number, arguments, None if is_asleep else result)


def wait_of(stack: Stack, others: Sequence[Stack], channels: Mapping[int, Channel]) -> Wait:
    call = _last_call(stack)
    if call is None or call.result:
        return Wait(RUNNING)
    sleep = sleeps.decode(call.number, call.arguments, stack.target.memory, channels)
    if call.result == 0:
        return _woken_for_lock(stack, call, sleep, others) or Wait(RUNNING)
    if sleep.kind == sleeps.FUTEX:
        with contextlib.suppress(Incomplete):
            return _futex(stack, call, sleep, others)._replace(sleep=sleep)
    if sleep.is_for_room:
        return Wait(CALL, sleep.call, number=next(iter(sleep.writes), None), sleep=sleep)
    number = None if sleep.kind == sleeps.ACCEPT else sleep.number
    return Wait(_KINDS.get(sleep.kind, IDLE), sleep.call, number=number, sleep=sleep)


def _woken_for_lock(stack: Stack, call: SystemCall, sleep: Sleep, others: Sequence[Stack]) -> Optional[Wait]:
    """It still waits, as the lock goes to whoever runs first. On a busy host that can take a while."""
    if sleep.is_private and call.arguments[1] & 0x7F in _FUTEX_WAITS:
        with contextlib.suppress(Incomplete):
            wait = _futex(stack, call, sleep, others)
            if wait.kind in (MUTEX, RWLOCK):
                return wait._replace(sleep=sleep, may_be_woken=True)
    return None


def _futex(stack: Stack, call: SystemCall, sleep: Sleep, others: Sequence[Stack]) -> Wait:
    address, operation, expected = call.arguments[0], call.arguments[1], call.arguments[2] % (1 << 32)
    memory, caller = stack.target.memory, stack.first(OWN, HELPER)
    names = " ".join(place.function for place in stack.places[:caller])
    names += f" {Tracer(stack).called_by(caller)}" if caller else ""
    is_shared, is_contended = not sleep.is_private, sleep.is_for_lock
    if operation & 0x7F in _FUTEX_LOCK_PI:
        return Wait(MUTEX, "pthread_mutex_lock", address, is_shared=is_shared)
    word = memory.integer(address, 4)
    # A function that ends in pthread_join leaves no name behind, but the word is the other thread's id.
    joined = (
        _joined(address, expected, others)
        if "join" in names or (is_shared and expected > CONTENDED)
        else None
    )
    if "join" in names or (joined and not re.search("mutex|cond|sem_|barrier|rwlock", names)):
        return Wait(JOIN, "pthread_join", number=joined)
    if "rwlock" in names:
        mode = "read" if re.search("rdlock", names) else "write"
        base = rwlock_around(address, mode == "write" and expected != CONTENDED, stack.target.arch)
        if mode == "read" and expected & _READERS_WAIT:  # behind a writer that is preferred
            base = address
        wait = Wait(
            RWLOCK, f"pthread_rwlock_{'rd' if mode == 'read' else 'wr'}lock", base, mode, None, is_shared
        )
    elif "pthread_once" in names:
        return Wait(ONCE, "pthread_once", address) if word == expected else Wait(RUNNING)
    # Up to glibc 2.24 a condition's counter passes through the same value, but has no owner beside it.
    elif "mutex" in names or (is_contended and "cond" in names and mutex_state(memory, address).owner):
        refused = _refused_mutex(stack, caller) if not expected else None
        wait = Wait(MUTEX, "pthread_mutex_lock", refused or address, is_shared=is_shared)
    elif is_contended and not re.search("barrier|cond|sem_|syscall$", names):
        wait = Wait(LIBRARY_LOCK, names.rpartition(" ")[2], address, is_shared=is_shared)
    else:
        found = ((kind, pattern.search(names)) for kind, pattern in _OWNERLESS.items())
        kind, name = next(((kind, match.group()) for kind, match in found if match), (FUTEX, "futex"))
        if word != expected and kind in (SEMAPHORE, BARRIER):
            return Wait(RUNNING)
        is_shared = is_shared and _may_be_shared_memory(stack, address)
        return Wait(IDLE, name, address, is_shared=is_shared, ownerless=kind, may_be_woken=word != expected)
    if word == expected or word & CONTENDED:
        return wait
    # The lock was let go. An rwlock is handed to those that wait for its phase; the others have yet to take it.
    must_take = wait.kind == MUTEX or (wait.mode == "write" and expected != CONTENDED)
    return wait._replace(may_be_woken=True) if must_take and not is_shared else Wait(RUNNING)


def _may_be_shared_memory(stack: Stack, address: int) -> bool:
    """libstdc++ marks no futex as private. Shared memory always has a path, if only /dev/zero."""
    region = stack.target.memory.region_at(address)
    return region is None or bool(region.path and not stack.target.modules.at(address))


def _refused_mutex(stack: Stack, caller: Optional[int]) -> Optional[int]:
    """The kernel refuses a wait that closes a cycle of priority-inheritance mutexes, and glibc then sleeps for
    ever on a word of its own stack."""
    tracer = Tracer(stack)
    call = tracer.point(caller) if caller else None
    passed = tracer.argument(call, 0).value if call else None
    held = (value for level in range(caller or 0) for value in stack.registers(level).values())
    for address in filter(None, (passed, *held)):
        with contextlib.suppress(Incomplete):
            if inherits_priority(stack.target.memory, address):
                return address
    return None


def _joined(address: int, expected: int, others: Sequence[Stack]) -> Optional[int]:
    for other in others:
        if 0 <= address - (other.thread_descriptor or 0) < _THREAD_DESCRIPTOR_BYTES or other.tid == expected:
            return other.tid
    return None
