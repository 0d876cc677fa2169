"""What a thread waits for. It is read from the system call's registers, so it needs no debug info."""

import contextlib
import re
from typing import Dict, List, NamedTuple, Optional, Sequence

from gdbext.arch import x86_decoder
from gdbext.arch.base import Arch
from gdbext.base.errors import Incomplete
from gdbext.dataflow.backward_slice import Tracer
from gdbext.dataflow.control_flow import signed
from gdbext.stacks.frames import HELPER, OWN, Stack
from gdbext.waits.held_locks import mutex_state

RUNNING = "running"
IDLE = "idle"  # waits for work or for time to pass
MUTEX, RWLOCK, LIBRARY_LOCK, COUNTER_LOCK = "mutex", "rwlock", "library-lock", "counter-lock"
JOIN, CHILD, READ, CALL = "join", "child", "read", "system-call"
LOCKS = (MUTEX, RWLOCK, LIBRARY_LOCK, COUNTER_LOCK)

# Name, kind, and the numbers on x86-64 and i386.
_CALLS = (
    ("read", READ, (0, 19), (3, 145)),
    ("recv", READ, (45, 47, 299), (337, 371, 372)),
    ("write", CALL, (1, 18, 20), (4, 146, 181)),
    ("send", CALL, (44, 46), (369, 370)),
    ("connect", CALL, (42,), (362,)),
    ("fsync", CALL, (74, 75), (118, 148)),
    ("flock", CALL, (73,), (143,)),
    ("fcntl", CALL, (72,), (55, 221)),
    ("open", CALL, (2, 85), (5, 8)),
    ("openat", CALL, (257,), (295,)),
    ("wait4", CHILD, (61,), (7, 114)),
    ("waitid", CHILD, (247,), (284,)),
    ("futex", IDLE, (202,), (240, 422)),
    ("restart", IDLE, (219,), (0,)),
    ("poll", IDLE, (7, 271), (168, 309, 414)),
    ("select", IDLE, (23, 270), (82, 142, 308, 413)),
    ("epoll_wait", IDLE, (232, 281, 441), (256, 319, 441)),
    ("accept", IDLE, (43, 288), (364,)),
    ("a socket call", IDLE, (), (102,)),
    ("sleep", IDLE, (35, 230), (162, 267, 407)),
    ("pause", IDLE, (34, 130), (29, 179)),
    ("sigwait", IDLE, (128,), (177, 421)),
    ("msgrcv", IDLE, (70, 243), (280, 401)),
    ("io_getevents", IDLE, (208, 333), (247, 385)),
    ("semop", IDLE, (65, 220), (117, 420)),
    ("io_uring_enter", IDLE, (426,), (426,)),
)
_BY_NUMBER = {
    8: {number: (name, kind) for name, kind, numbers, _ in _CALLS for number in numbers},
    4: {number: (name, kind) for name, kind, _, numbers in _CALLS for number in numbers},
}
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
    """The call that a thread is asleep in. `registers` has the processor's names."""
    result = x86_decoder.register_name("ax", arch)
    number = signed(registers.get(f"orig_{result}", -1), arch.word)
    if number < 0 or signed(registers.get(result, 0), arch.word) not in _ASLEEP:
        return None
    families = x86_decoder.CONVENTIONS[arch.word].system_call_arguments
    arguments = [registers.get(x86_decoder.register_name(family, arch), 0) for family in families]
    name, kind = _BY_NUMBER[arch.word].get(number, (f"system call {number}", CALL))
    if name == "restart":
        # A timed wait that an earlier stop interrupted. Its arguments are still there.
        is_futex = arguments[1] in _TIMED_FUTEX_WAITS
        name = "sleep" if arguments[0] < _LARGEST_CLOCK else "futex" if is_futex else "poll"
    return SystemCall(name, kind, arguments, registers.get(arch.sp, 0))


def call_of(stack: Stack) -> Optional[SystemCall]:
    arch = stack.target.arch
    families = ("ax", *x86_decoder.CONVENTIONS[arch.word].system_call_arguments)
    names = [x86_decoder.register_name(family, arch) for family in families]
    return (
        system_call(stack.frames[0].registers([*names, arch.sp, f"orig_{names[0]}"]), arch)
        if stack.frames
        else None
    )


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
        # Readers, and the first writer behind readers, sleep on the phase word; later writers on the next.
        offset = 12 if mode == "write" and expected != _CONTENDED else 8
        base = (address - 8) & ~7 if stack.target.arch.word == 8 else address - offset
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
