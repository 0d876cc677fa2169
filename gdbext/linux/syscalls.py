"""The system calls that Python does not wrap."""

import contextlib
import ctypes
import errno
import fcntl
import os
import signal
import struct
from typing import Optional, Sequence, Tuple

from gdbext.linux import procfs

Span = Tuple[int, int]  # an address and a length

# Python lacks these when it was built against old headers.
O_TMPFILE, SEEK_DATA, SEEK_HOLE = 0o20200000, 3, 4
MOST_SPANS = 1024  # IOV_MAX
_PTRACE_GETREGSET, _PTRACE_SETREGSET, _PTRACE_SEIZE, _PTRACE_INTERRUPT = range(0x4204, 0x4208)
_PTRACE_SYSCALL, _PTRACE_SETOPTIONS, _PTRACE_O_TRACESYSGOOD = 24, 0x4200, 1
_PTRACE_GETSIGINFO, _PTRACE_GETSIGMASK, _PTRACE_SETSIGMASK = 0x4202, 0x420A, 0x420B
_PR_SET_PDEATHSIG, _PR_SET_NAME = 1, 15
MADV_DONTNEED, MADV_HUGEPAGE = 4, 14
_RAM_FILE_SYSTEMS = (0x01021994, 0x858458F6)  # tmpfs and ramfs
_CLOCK_MONOTONIC = 1
_FSOPEN, _FSCONFIG, _FSMOUNT, _FSCONFIG_CMD_CREATE = 430, 431, 432, 6  # the same on every processor
_PIDFD_OPEN, _PIDFD_GET_INFO, _PIDFD_INFO_EXIT = 434, 0xC040FF0B, 8
LARGEST_REGISTER_SET = 1 << 14

_libc = ctypes.CDLL(None, use_errno=True)


def _call(name: str, *arguments: object) -> int:
    function = getattr(_libc, name)
    function.restype = ctypes.c_int if name in ("prctl", "madvise", "fstatfs", "setns") else ctypes.c_long
    result: int = function(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments))
    if result == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _by_number(name: str, *arguments: object) -> int:
    """glibc before 2.34 has the timers in another library, and before 2.27 no memfd_create."""
    return _call("syscall", procfs.host_arch().call_number(name), *arguments)


def seize(tid: int, interrupts: bool = True) -> None:
    """Trace a thread and ask it to stop. Unlike PTRACE_ATTACH, this sends no signal that could outlive us."""
    _call("ptrace", _PTRACE_SEIZE, tid, 0, 0)
    if interrupts:
        _call("ptrace", _PTRACE_INTERRUPT, tid, 0, 0)


def trace_calls(tid: int) -> None:
    """Let a thread that we have stopped run to the start or end of a system call.

    It then stops with a number that is no signal, so the kernel has none to deliver if we die.
    """
    _call("ptrace", _PTRACE_SETOPTIONS, tid, 0, _PTRACE_O_TRACESYSGOOD)
    _call("ptrace", _PTRACE_SYSCALL, tid, 0, 0)


def enter_namespace(descriptor: int) -> None:
    _call("setns", descriptor, 0)


def register_set(tid: int, note_type: int) -> Optional[bytes]:
    """None if the thread is not stopped, or has no such registers."""
    buffer = ctypes.create_string_buffer(LARGEST_REGISTER_SET)
    vector = (ctypes.c_size_t * 2)(ctypes.addressof(buffer), len(buffer))
    try:
        _call("ptrace", _PTRACE_GETREGSET, tid, note_type, vector)
    except OSError:
        return None
    return ctypes.string_at(buffer, vector[1])


def set_register_set(tid: int, note_type: int, data: bytes) -> None:
    """Of a stopped thread. Nothing happens if it has been killed meanwhile."""
    buffer = ctypes.create_string_buffer(data, len(data))
    with contextlib.suppress(ProcessLookupError):
        _call(
            "ptrace",
            _PTRACE_SETREGSET,
            tid,
            note_type,
            (ctypes.c_size_t * 2)(ctypes.addressof(buffer), len(data)),
        )


def signal_being_taken(tid: int) -> int:
    """By a stopped thread; 0 if it stopped for its tracer alone."""
    info = (ctypes.c_int * 32)()
    with contextlib.suppress(OSError):
        _call("ptrace", _PTRACE_GETSIGINFO, tid, 0, info)
    number, _, code = info[:3]
    return 0 if code >> 8 > 0 else int(number)


def restore_signal_mask(tid: int) -> None:
    """Of a thread that stopped in a call with a mask of its own: the kernel gives the usual one, and sets that."""
    mask = ctypes.c_uint64()
    with contextlib.suppress(OSError):
        _call("ptrace", _PTRACE_GETSIGMASK, tid, ctypes.sizeof(mask), ctypes.byref(mask))
        _call("ptrace", _PTRACE_SETSIGMASK, tid, ctypes.sizeof(mask), ctypes.byref(mask))


def read_spans(pid: int, spans: Sequence[Span], destination: int) -> int:
    """Copy up to MOST_SPANS, back to back, to an address of ours. Returns how many bytes came before a fault."""
    remote = struct.pack(f"{2 * len(spans)}Q", *(number for span in spans for number in span))
    local = struct.pack("2Q", destination, sum(length for _, length in spans))
    try:
        return _call("process_vm_readv", pid, local, 1, remote, len(spans), 0)
    except OSError as error:
        if error.errno != errno.EFAULT:
            raise
        return 0


def advise(address: int, size: int, advice: int) -> None:
    _call("madvise", address, size, advice)


def is_in_ram(file: int) -> bool:
    status = (ctypes.c_long * 32)()
    _call("fstatfs", file, status)
    return status[0] in _RAM_FILE_SYSTEMS


def die_with_parent(by: signal.Signals = signal.SIGKILL) -> None:
    _call("prctl", _PR_SET_PDEATHSIG, int(by), 0, 0, 0)


def set_name(name: str) -> None:
    _call("prctl", _PR_SET_NAME, name.encode(), 0, 0, 0)


def memory_file(name: str) -> int:
    """A descriptor of a file that lives in RAM and has no path."""
    descriptor = _by_number("memfd_create", name.encode(), 1)  # MFD_CLOEXEC
    os.fchmod(descriptor, 0o600)
    return descriptor


def thread_id() -> int:
    return _by_number("gettid")


def open_perf_event(attributes: bytes, tid: int, cpu: int) -> int:
    return _by_number(
        "perf_event_open", ctypes.create_string_buffer(attributes), tid, cpu, -1, 8
    )  # close on exec


def detached_mount(file_system: str) -> int:
    """A descriptor of its root. The mount is in no namespace, so it leaves nothing behind. From Linux 5.2."""
    context = _call("syscall", _FSOPEN, file_system.encode(), 1)
    try:
        _call("syscall", _FSCONFIG, context, _FSCONFIG_CMD_CREATE, 0, 0, 0)
        return _call("syscall", _FSMOUNT, context, 1, 0)
    finally:
        os.close(context)


def process_handle(pid: int) -> int:
    """A descriptor that becomes readable when the process ends. From Linux 5.3."""
    return _call("syscall", _PIDFD_OPEN, pid, 0)


def wait_status_of(handle: int) -> Optional[int]:
    """Once its parent has collected it. From Linux 6.15."""
    info = (ctypes.c_uint32 * 16)(_PIDFD_INFO_EXIT)
    with contextlib.suppress(OSError):
        fcntl.ioctl(handle, _PIDFD_GET_INFO, info)
        return int(info[15]) if info[0] & _PIDFD_INFO_EXIT else None
    return None


class KillTimer:
    """Has the kernel kill this process at a deadline, even if it is stopped, frozen or starved by then."""

    def __init__(self) -> None:
        self._id = ctypes.c_int()
        event = struct.pack("Qii48x", 0, signal.SIGKILL, 0)
        _by_number("timer_create", _CLOCK_MONOTONIC, event, ctypes.byref(self._id))

    def set(self, seconds: float) -> None:
        """0 disarms it."""
        setting = struct.pack("4q", 0, 0, int(seconds), int(seconds % 1 * 1e9))
        _by_number("timer_settime", self._id.value, 0, setting, 0)
