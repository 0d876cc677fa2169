"""What a thread sleeps for, by its system call. It needs no stop, no symbols and no debug info."""

import contextlib
import os
import struct
from typing import List, Mapping, NamedTuple, Optional, Sequence, Tuple

from gdbext.arch.base import signed
from gdbext.base.errors import Unreadable
from gdbext.cdata.memory import Memory
from gdbext.linux.channels import Channel

READ, ACCEPT, POLL, WRITE, FILE_LOCK, CHILD = "read", "accept", "poll", "write", "file lock", "child"
FUTEX, NAP, SIGNAL, MESSAGE, OTHER = "futex", "nap", "signal", "message", "other"
# The name that a programmer knows, the kind of sleep, and the kernel's names.
_CALLS = (
    ("read", READ, "read readv"),
    ("recv", READ, "recv recvfrom recvmsg recvmmsg"),
    ("accept", ACCEPT, "accept accept4"),
    ("poll", POLL, "poll ppoll"),
    ("select", POLL, "select pselect6"),
    ("epoll_wait", POLL, "epoll_wait epoll_pwait epoll_pwait2"),
    ("write", WRITE, "write writev pwrite64"),
    ("send", WRITE, "send sendto sendmsg sendmmsg"),
    *((name, WRITE, name) for name in ("connect", "sendfile")),
    *((name, FILE_LOCK, name) for name in ("flock", "fcntl")),
    *((name, CHILD, name) for name in ("wait4", "waitid")),
    ("futex", FUTEX, "futex"),
    ("sleep", NAP, "nanosleep clock_nanosleep"),
    ("pause", SIGNAL, "pause rt_sigsuspend"),
    ("sigwait", SIGNAL, "rt_sigtimedwait"),
    ("msgrcv", MESSAGE, "msgrcv mq_timedreceive"),
    ("io_getevents", MESSAGE, "io_getevents io_pgetevents"),
    ("io_uring_enter", MESSAGE, "io_uring_enter"),
    ("semop", MESSAGE, "semop semtimedop ipc"),
    ("fsync", OTHER, "fsync fdatasync"),
    ("open", OTHER, "open creat openat"),
)
_BY_KERNEL_NAME = {each: (name, kind) for name, kind, kernel_names in _CALLS for each in kernel_names.split()}
# By call, the argument that is a time limit in milliseconds, a pointer to one, or a path.
_MILLISECONDS = {"poll": 2, "epoll_wait": 3, "epoll_pwait": 3}
_TIME_POINTER = {"ppoll": 2, "select": 4, "pselect6": 4, "epoll_pwait2": 3, "futex": 3, "rt_sigtimedwait": 2}
_PATHS = {"open": 0, "creat": 0, "openat": 1, "stat": 0, "lstat": 0, "newfstatat": 1, "statx": 1, "mkdir": 0}
_PATHS["mkdirat"] = 1
CONTENDED = 2  # the word of a mutex that has waiters
_TIMED_FUTEX_WAITS = (0, 9, 128, 137, 265, 393)
_FUTEX_WAIT = 0
FUTEX_PRIVATE = 128
_LARGEST_CLOCK = 16
_MOST_DESCRIPTORS = 1 << 16
_POLLIN, _POLLOUT = 1, 4


class Sleep(NamedTuple):
    """Field names are part of the snapshot format."""

    call: str
    kind: str
    is_timed: bool = False
    reads: List[int] = []  # descriptors
    writes: List[int] = []
    number: Optional[int] = None  # the child's pid; the descriptor of any call that has just one
    address: int = 0  # of a futex
    path: str = ""
    is_for_reading: bool = False  # it opens that path so
    is_private: bool = False  # only a thread of the same process can wake its futex
    is_for_lock: bool = False  # it waits on that futex as a mutex does

    @property
    def is_for_room(self) -> bool:
        """An event loop that has a slow client among others still waits for work."""
        return self.kind == WRITE or (bool(self.writes) and len({*self.reads, *self.writes}) <= 2)


def named(number: int, arguments: Sequence[int], memory: Memory) -> Tuple[str, Sequence[int]]:
    """The kernel's name for a call, and its arguments. socketcall stands for another."""
    name = memory.arch.call_names.get(number, f"system call {number}")
    with contextlib.suppress(Unreadable):
        if name == "socketcall":
            return memory.arch.socket_calls.get(arguments[0], name), memory.words(arguments[1], 6)
    return name, arguments


def decode(number: int, arguments: Sequence[int], memory: Memory, channels: Mapping[int, Channel]) -> Sleep:
    name, arguments = named(number, arguments, memory)
    if name == "restart_syscall":
        # A timed wait that an earlier stop interrupted. Its arguments are still there.
        name = "futex" if arguments[1] in _TIMED_FUTEX_WAITS and arguments[3] else "poll"
        is_poll = 0 < arguments[1] <= _MOST_DESCRIPTORS
        if arguments[0] < _LARGEST_CLOCK or (name == "poll" and not is_poll):
            name = "nanosleep"
    call, kind = _BY_KERNEL_NAME.get(name, (name, OTHER))
    is_timed = (
        kind == NAP
        or (name in _MILLISECONDS and signed(arguments[_MILLISECONDS[name]], 4) >= 0)
        or (name in _TIME_POINTER and bool(arguments[_TIME_POINTER[name]]))
    )
    sleep, first = Sleep(call, kind, is_timed), signed(arguments[name == "waitid"], 4)
    with contextlib.suppress(Unreadable):
        if kind == POLL:
            return _polled(sleep, arguments, memory, channels)
        if name in _PATHS:
            reads = name.startswith("open") and not arguments[_PATHS[name] + 1] & os.O_ACCMODE
            return sleep._replace(path=memory.text(arguments[_PATHS[name]], 256), is_for_reading=reads)
    if kind in (READ, ACCEPT, WRITE):
        if first < 0:  # in a core, the call's failure may have replaced the descriptor
            return sleep
        return sleep._replace(number=first, reads=[first] * (kind != WRITE), writes=[first] * (kind == WRITE))
    if kind in (FILE_LOCK, CHILD) or call == "fsync":
        return sleep._replace(number=first)
    if kind != FUTEX:
        return sleep
    is_for_lock = (arguments[1] & 0x7F, signed(arguments[2], 4)) == (_FUTEX_WAIT, CONTENDED)
    return sleep._replace(
        address=arguments[0], is_private=bool(arguments[1] & FUTEX_PRIVATE), is_for_lock=is_for_lock
    )


def _polled(sleep: Sleep, arguments: Sequence[int], memory: Memory, channels: Mapping[int, Channel]) -> Sleep:
    if sleep.call == "epoll_wait":
        epoll = channels.get(signed(arguments[0], 4))
        return sleep._replace(reads=epoll.reads, writes=epoll.writes) if epoll else sleep
    count = min(arguments[sleep.call == "poll"] & 0xFFFFFFFF, _MOST_DESCRIPTORS)
    if sleep.call == "poll":
        entries = list(struct.iter_unpack("<ih2x", memory.read(arguments[0], 8 * count) if count else b""))
        reads = [
            number for number, events in entries if number >= 0 and events & (_POLLIN | _POLLOUT) != _POLLOUT
        ]
        writes = [number for number, events in entries if number >= 0 and events & _POLLOUT]
    else:
        sets = (memory.read(address, (count + 7) // 8) if address else b"" for address in arguments[1:3])
        reads, writes = (
            [n for n in range(min(count, 8 * len(bits))) if bits[n // 8] >> n % 8 & 1] for bits in sets
        )
    if reads or writes:
        return sleep._replace(reads=reads, writes=writes)
    if sleep.call == "poll" and not (sleep.is_timed or count or "pause" in memory.arch.call_names.values()):
        return sleep._replace(call="pause", kind=SIGNAL)  # as glibc makes it where the kernel has none
    return sleep._replace(kind=NAP if sleep.is_timed else SIGNAL)
