"""aarch64."""

import contextlib
import math
import signal
from typing import Optional

from gdbext.arch.aarch64_decoder import Aarch64Decoder
from gdbext.arch.base import (
    MISALIGNED,
    Arch,
    LibraryLayout,
    Probing,
    ReadWords,
    Rewinding,
    SavedFault,
    numbered,
)
from gdbext.base.errors import Unreadable

_NT_ARM_TLS, _NT_ARM_SYSTEM_CALL, _NT_ARM_PAC_MASK, _NT_ARM_TAGGED_ADDR_CTRL = 0x401, 0x404, 0x406, 0x409
_GENERAL = (*(f"x{number}" for number in range(31)), "sp")

# Words from the start of a signal frame. After the registers come records, each with a magic and a size.
_FAULT_ADDRESS, _SAVED_PC, _RECORDS = 38, 71, 74
_SYNDROME_MAGIC, _MOST_RECORDS = 0x45535201, 8
_BAD_FETCH, _BAD_ACCESS, _ALIGNMENT_FAULT = 0x20, 0x24, 0x21
# By the class of the exception.
_SIGNALS = {
    0x00: signal.SIGILL,
    0x0D: signal.SIGILL,
    0x1C: signal.SIGILL,
    _BAD_FETCH: signal.SIGSEGV,
    0x22: signal.SIGBUS,
    _BAD_ACCESS: signal.SIGSEGV,
    0x26: signal.SIGBUS,
}


def _saved_fault(read: ReadWords, sp: int, pc: int) -> Optional[SavedFault]:
    """Only the frame of a fault has a syndrome."""
    with contextlib.suppress(Unreadable):
        words, record = read(sp, _RECORDS), sp + 8 * _RECORDS
        for _ in range(_MOST_RECORDS if words[_SAVED_PC] == pc else 0):
            head, syndrome = read(record, 2)
            kind = syndrome >> 26 & 0x3F
            if head & 0xFFFFFFFF == _SYNDROME_MAGIC and kind in _SIGNALS:
                if kind not in (_BAD_FETCH, _BAD_ACCESS):
                    return SavedFault(_SIGNALS[kind], None)
                if syndrome & 0x3F == _ALIGNMENT_FAULT:
                    return SavedFault(signal.SIGBUS, words[_FAULT_ADDRESS], MISALIGNED)
                return SavedFault(signal.SIGSEGV, words[_FAULT_ADDRESS])
            record += head >> 32
    return None


def _long_double(data: bytes) -> float:
    """IEEE's 128 bits."""
    bits = int.from_bytes(data[:16], "little")
    exponent, fraction = (bits >> 112 & 0x7FFF) - 16383, bits % (1 << 112) | 1 << 112
    size = math.ldexp(fraction, exponent - 112) if exponent < 1023 else math.inf
    return -size if bits >> 127 else size


AARCH64 = Arch(
    name="aarch64",
    elf_machine=183,
    gdb_name="aarch64",
    word=8,
    word_format="Q",
    long_double=_long_double,
    page=4096,
    page_sizes=(4096, 16384, 65536),
    address_limits=(),
    address_bits=56,
    registers=(*_GENERAL, "pc", "cpsr"),
    general=_GENERAL,
    pc="pc",
    sp="sp",
    frame_pointer="x29",
    thread_pointer="",
    thread_pointer_note=(_NT_ARM_TLS, 0),
    arguments=_GENERAL[:8],
    result="x0",
    preserved=_GENERAL[19:30],
    pushed_by_call=0,
    link="x30",
    signature_note=_NT_ARM_PAC_MASK,
    red_zone=0,
    frame_prologue=None,
    breakpoint=bytes.fromhex("000020d4"),
    trap_signal=signal.SIGTRAP,
    after_indirect_jump=("cpsr", 0xC00),
    decoder=Aarch64Decoder(),
    probing=Probing("%x0", (29, 31), (29, 31)),
    system_call=("x8", *_GENERAL[:6]),
    rewinding=Rewinding(bytes.fromhex("010000d4"), _NT_ARM_SYSTEM_CALL, "x7"),
    call_names=numbered(
        """4 io_getevents 22 epoll_pwait 25 fcntl 32 flock 34 mkdirat 56 openat 57 close 63 read 64 write 65 readv
        66 writev 68 pwrite64 71 sendfile 72 pselect6 73 ppoll 76 splice 79 newfstatat 82 fsync 83 fdatasync
        95 waitid 98 futex 101 nanosleep 107 timer_create 110 timer_settime 115 clock_nanosleep 124 sched_yield
        128 restart_syscall 133 rt_sigsuspend 137 rt_sigtimedwait 183 mq_timedreceive 188 msgrcv 192 semtimedop
        193 semop 198 socket 200 bind 202 accept 203 connect 206 sendto 207 recvfrom 211 sendmsg 212 recvmsg
        209 getsockopt 214 brk 215 munmap 216 mremap 220 clone 222 mmap 226 mprotect 233 madvise 242 accept4
        243 recvmmsg 260 wait4 269 sendmmsg 279 memfd_create 285 copy_file_range 286 preadv2 287 pwritev2 291 statx
        292 io_pgetevents 426 io_uring_enter 435 clone3 178 gettid 241 perf_event_open 441 epoll_pwait2"""
    ),
    socket_calls={},
    ipc_calls={},
    saved_fault=_saved_fault,
    prstatus_pid=32,
    prstatus_registers=112,
    prpsinfo_pid=24,
    prpsinfo_name=40,
    register_notes=(_NT_ARM_TLS, _NT_ARM_PAC_MASK, _NT_ARM_TAGGED_ADDR_CTRL),
    split_note=lambda _, data: (data, None),
    library=LibraryLayout(
        mutex_size=48,
        mutex_kind=16,
        rwlock_size=56,
        rwlock_alignment=8,
        rwlock_writer=24,
        descriptor_tid=0xD0,
        descriptor_state=0x108,
        descriptor_marks={0x310: 0x110},  # its table of keys starts with a block of its own
        thread_data_gap=16,
        arena_tops={96: (10, 16), 88: (10, 16), 8: (0, 16)},
        heap_alignments=(64 << 20, 8 << 20, 128 << 20, 2 << 30, 4 << 30),
        exception_type=80,
    ),
)
