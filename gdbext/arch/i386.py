"""i386."""

import functools
import signal

from gdbext.arch import x86
from gdbext.arch.base import Arch, LibraryLayout, Probing, numbered
from gdbext.arch.x86_decoder import X86Decoder

_NT_PRXFPREG, _NT_386_TLS = 0x46E62B7F, 0x200

I386 = Arch(
    name="i386",
    elf_machine=3,
    gdb_name="i386",
    word=4,
    word_format="I",
    long_double=x86.long_double,
    page=4096,
    page_sizes=(4096,),
    address_limits=(3 << 30, 4 << 30),  # a 32-bit kernel keeps the top quarter for itself
    address_bits=32,
    registers=(
        *("ebx", "ecx", "edx", "esi", "edi", "ebp", "eax", "ds", "es", "fs", "gs", "orig_eax", "eip", "cs"),
        *("eflags", "esp", "ss"),
    ),
    general=("eax", "ebx", "ecx", "edx", "esi", "edi", "ebp", "esp"),
    pc="eip",
    sp="esp",
    frame_pointer="ebp",
    thread_pointer="",
    thread_pointer_note=(_NT_386_TLS, 4),
    arguments=(),
    result="eax",
    preserved=("ebx", "ebp", "esi", "edi"),
    pushed_by_call=4,
    link="",
    signature_note=None,
    red_zone=0,
    frame_prologue=None,  # the vDSO saves it on the stack, where gdb finds it
    breakpoint=x86.BREAKPOINT,
    trap_signal=signal.SIGILL,
    after_indirect_jump=None,
    decoder=X86Decoder("e", 4),
    probing=Probing("%ax", (6, 7), (5, 4)),
    system_call=("orig_eax", "ebx", "ecx", "edx", "esi", "edi", "ebp"),
    rewinding=None,
    call_names=numbered(
        """0 restart_syscall 3 read 4 write 5 open 6 close 7 wait4 8 creat 29 pause 39 mkdir 45 brk 55 fcntl
        82 select 91 munmap 102 socketcall 114 wait4 117 ipc 118 fsync 120 clone 125 mprotect 142 select
        143 flock 145 readv 146 writev 148 fdatasync 158 sched_yield 162 nanosleep 163 mremap 168 poll
        177 rt_sigtimedwait 179 rt_sigsuspend 181 pwrite64 187 sendfile 190 vfork 192 mmap 195 stat 196 lstat
        219 madvise 221 fcntl 239 sendfile 240 futex 247 io_getevents 256 epoll_wait 259 timer_create
        260 timer_settime 267 clock_nanosleep 280 mq_timedreceive 284 waitid 295 openat 308 pselect6
        309 ppoll 313 splice 319 epoll_pwait 337 recvmmsg 345 sendmmsg 356 memfd_create 359 socket
        361 bind 362 connect 364 accept4 365 getsockopt 369 sendto 370 sendmsg 371 recvfrom 372 recvmsg
        377 copy_file_range 378 preadv2 379 pwritev2 383 statx 385 io_pgetevents 401 msgrcv
        407 clock_nanosleep 413 pselect6 414 ppoll 416 io_pgetevents 417 recvmmsg 420 semtimedop
        421 rt_sigtimedwait 422 futex 426 io_uring_enter 435 clone3 224 gettid 336 perf_event_open 441 epoll_pwait2"""
    ),
    socket_calls=numbered(
        """3 connect 5 accept 9 send 10 recv 11 sendto 12 recvfrom 16 sendmsg 17 recvmsg 18 accept4 19 recvmmsg
        15 getsockopt 20 sendmmsg"""
    ),
    ipc_calls=numbered("1 semop 4 semtimedop"),
    saved_fault=functools.partial(x86.saved_fault, [(15, 13, 22), (54, 52, 61)]),
    prstatus_pid=24,
    prstatus_registers=72,
    prpsinfo_pid=12,
    prpsinfo_name=28,
    register_notes=(_NT_PRXFPREG, _NT_386_TLS, x86.NT_X86_XSTATE),
    split_note=x86.split_note,
    library=LibraryLayout(
        mutex_size=24,
        mutex_kind=12,
        rwlock_size=32,
        rwlock_alignment=4,
        rwlock_writer=28,
        descriptor_tid=0x68,
        descriptor_state=0x80,
        descriptor_marks={0: 0, 8: 0},
        thread_data_gap=None,
        arena_tops={56: (11, 16), 52: (11, 16), 48: (10, 8), 8: (0, 16)},
        heap_alignments=(1 << 20, 8 << 20),
        exception_type=48,
    ),
)
