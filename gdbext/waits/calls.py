"""What a thread waits for. It is read from the system call's registers, so it needs no debug info."""

import contextlib
import re
from typing import Dict, List, NamedTuple, Optional, Sequence

from gdbext.arch.base import Arch, signed
from gdbext.base.errors import Incomplete
from gdbext.dataflow.backward_slice import Tracer
from gdbext.libc.locks import mutex_state, rwlock_around
from gdbext.stacks.frames import HELPER, OWN, Stack

RUNNING = "running"
IDLE = "idle"  # waits for work or for time to pass
MUTEX, RWLOCK, LIBRARY_LOCK, COUNTER_LOCK = "mutex", "rwlock", "library-lock", "counter-lock"
JOIN, CHILD, READ, CALL = "join", "child", "read", "system-call"
LOCKS = (MUTEX, RWLOCK, LIBRARY_LOCK, COUNTER_LOCK)

# The name that a programmer knows, the kind of wait, and the kernel's names.
_CALLS = (
    ("read", READ, "read readv"),
    ("recv", READ, "recvfrom recvmsg recvmmsg"),
    ("write", CALL, "write writev pwrite64"),
    ("send", CALL, "sendto sendmsg"),
    ("fsync", CALL, "fsync fdatasync"),
    ("open", CALL, "open creat"),
    *((name, CALL, name) for name in ("connect", "flock", "fcntl", "openat")),
    *((name, CHILD, name) for name in ("wait4", "waitid")),
    *((name, IDLE, name) for name in ("futex", "io_uring_enter")),
    ("restart", IDLE, "restart_syscall"),
    ("poll", IDLE, "poll ppoll"),
    ("select", IDLE, "select pselect6"),
    ("epoll_wait", IDLE, "epoll_wait epoll_pwait epoll_pwait2"),
    ("accept", IDLE, "accept accept4"),
    ("a socket call", IDLE, "socketcall"),
    ("sleep", IDLE, "nanosleep clock_nanosleep"),
    ("pause", IDLE, "pause rt_sigsuspend"),
    ("sigwait", IDLE, "rt_sigtimedwait"),
    ("msgrcv", IDLE, "msgrcv mq_timedreceive"),
    ("io_getevents", IDLE, "io_getevents io_pgetevents"),
    ("semop", IDLE, "semop semtimedop ipc"),
)
_BY_KERNEL_NAME = {each: (name, kind) for name, kind, kernel_names in _CALLS for each in kernel_names.split()}
# EINTR and the kernel's ERESTART codes: the call was asleep when the debugger came. ENOSYS: it still is.
_ASLEEP = (-4, -38, -512, -513, -514, -516)
_FUTEX_WAIT, _FUTEX_LOCK_PI, _FUTEX_PRIVATE = 0, 6, 128
_TIMED_FUTEX_WAITS = (128, 137, 265, 393)
_CONTENDED = 2
_LARGEST_CLOCK = 16
_THREAD_DESCRIPTOR_BYTES = 0x1000


class SystemCall(NamedTuple):
    name: str
    kind: str
    arguments: List[int]
    sp: int


class Wait(NamedTuple):
    kind: str
    call: str = ""  # as a programmer knows it
    address: int = 0  # of a lock
    mode: str = ""  # "read" or "write", for an rwlock
    number: Optional[int] = None  # the descriptor, the child's pid, or the tid being joined
    is_shared: bool = False  # other processes may hold the lock
    path: str = ""  # being opened


def system_call(registers: Dict[str, int], arch: Arch) -> Optional[SystemCall]:
    """The call that a thread is asleep in."""
    number = arch.call_in(registers)
    if number is None or signed(registers.get(arch.result, 0), arch.word) not in _ASLEEP:
        return None
    arguments = [registers.get(name, 0) for name in arch.system_call[1:]]
    name, kind = _BY_KERNEL_NAME.get(arch.call_names.get(number, ""), (f"system call {number}", CALL))
    if name == "restart":
        # A timed wait that an earlier stop interrupted. Its arguments are still there.
        is_futex = arguments[1] in _TIMED_FUTEX_WAITS
        name = "sleep" if arguments[0] < _LARGEST_CLOCK else "futex" if is_futex else "poll"
    return SystemCall(name, kind, arguments, registers.get(arch.sp, 0))


def call_of(stack: Stack) -> Optional[SystemCall]:
    arch = stack.target.arch
    names = [*arch.system_call, arch.result, arch.sp]
    return system_call(stack.frames[0].registers(names), arch) if stack.frames else None


def wait_of(stack: Stack, call: Optional[SystemCall], others: Sequence[Stack]) -> Wait:
    if call is None:
        return Wait(RUNNING)
    if call.name == "futex":
        with contextlib.suppress(Incomplete):
            return _futex(stack, call, others)
    if call.name in ("open", "openat"):
        with contextlib.suppress(Incomplete):
            return Wait(
                CALL, "open", path=stack.target.memory.text(call.arguments[call.name == "openat"], 256)
            )
        return Wait(CALL, "open")
    if call.kind == IDLE or call.name.startswith("system call"):
        return Wait(call.kind, call.name)
    return Wait(call.kind, call.name, number=signed(call.arguments[call.name == "waitid"], 4))


def _futex(stack: Stack, call: SystemCall, others: Sequence[Stack]) -> Wait:
    address, operation, expected = call.arguments[0], call.arguments[1], call.arguments[2] % (1 << 32)
    memory, caller = stack.target.memory, stack.first(OWN, HELPER)
    names = " ".join(place.function for place in stack.places[:caller])
    names += f" {Tracer(stack).called_by(caller)}" if caller else ""
    command, is_shared = operation & 0x7F, not operation & _FUTEX_PRIVATE
    if command == _FUTEX_LOCK_PI:
        return Wait(MUTEX, "pthread_mutex_lock", address, is_shared=is_shared)
    has_changed = memory.integer(address, 4) != expected
    is_contended = command == _FUTEX_WAIT and expected == _CONTENDED
    if "join" in names:
        return Wait(JOIN, "pthread_join", number=_joined(address, expected, others))
    if "rwlock" in names:
        mode = "read" if re.search("rdlock", names) else "write"
        base = rwlock_around(address, mode == "write" and expected != _CONTENDED, stack.target.arch)
        wait = Wait(
            RWLOCK, f"pthread_rwlock_{'rd' if mode == 'read' else 'wr'}lock", base, mode, None, is_shared
        )
    # Up to glibc 2.24 a condition's counter passes through the same value, but has no owner beside it.
    elif "mutex" in names or (is_contended and "cond" in names and mutex_state(memory, address).owner):
        wait = Wait(MUTEX, "pthread_mutex_lock", address, is_shared=is_shared)
    elif is_contended and not re.search("barrier|cond|sem_|syscall$", names):
        wait = Wait(LIBRARY_LOCK, names.rpartition(" ")[2], address, is_shared=is_shared)
    else:
        known = re.search(r"pthread_cond_(timed|clock)?wait|sem_(timed)?wait|pthread_barrier_wait", names)
        return Wait(IDLE, known.group() if known else "futex")
    # The lock was let go, and this thread has yet to notice.
    return Wait(RUNNING) if has_changed and not memory.integer(address, 4) & _CONTENDED else wait


def _joined(address: int, expected: int, others: Sequence[Stack]) -> Optional[int]:
    for other in others:
        if 0 <= address - (other.thread_descriptor or 0) < _THREAD_DESCRIPTOR_BYTES or other.tid == expected:
            return other.tid
    return None
