"""x86-64."""

import functools
import signal

from gdbext.arch import x86
from gdbext.arch.base import Arch, LibraryLayout, Probing, numbered
from gdbext.arch.x86_decoder import X86Decoder

X86_64 = Arch(
    name="x86-64",
    elf_machine=62,
    gdb_name="i386:x86-64",
    word=8,
    word_format="Q",
    long_double=x86.long_double,
    page=4096,
    page_sizes=(4096,),
    address_limits=(),
    address_bits=64,
    registers=(
        *("r15", "r14", "r13", "r12", "rbp", "rbx", "r11", "r10", "r9", "r8", "rax", "rcx", "rdx", "rsi"),
        *("rdi", "orig_rax", "rip", "cs", "eflags", "rsp", "ss", "fs_base", "gs_base", "ds", "es", "fs"),
        "gs",
    ),
    general=("rax", "rbx", "rcx", "rdx", "rsi", "rdi", "rbp", "rsp", *(f"r{n}" for n in range(8, 16))),
    pc="rip",
    sp="rsp",
    frame_pointer="rbp",
    thread_pointer="fs_base",
    thread_pointer_note=None,
    arguments=("rdi", "rsi", "rdx", "rcx", "r8", "r9"),
    result="rax",
    preserved=("rbx", "rbp", "r12", "r13", "r14", "r15"),
    pushed_by_call=8,
    link="",
    signature_note=None,
    red_zone=128,
    # push %rbp; mov %rsp,%rbp; sub $N,%rsp, with whatever the compiler has scheduled between them
    frame_prologue=rb"\x55.{0,16}?\x48\x89\xe5(?:.{0,40}?\x48[\x81\x83]\xec((?<=\x83\xec).|(?<=\x81\xec).{4}))?",
    breakpoint=x86.BREAKPOINT,
    trap_signal=signal.SIGILL,
    after_indirect_jump=None,
    decoder=X86Decoder("r", 8),
    probing=Probing("%ax", (6, 7), (6, 7)),
    system_call=("orig_rax", "rdi", "rsi", "rdx", "r10", "r8", "r9"),
    rewinding=None,
    call_names=numbered(
        """0 read 1 write 2 open 3 close 4 stat 6 lstat 7 poll 9 mmap 10 mprotect 11 munmap 12 brk 18 pwrite64
        19 readv 20 writev 23 select 24 sched_yield 25 mremap 28 madvise 34 pause 35 nanosleep
        40 sendfile 41 socket 42 connect 43 accept 44 sendto 45 recvfrom 46 sendmsg 47 recvmsg 49 bind
        56 clone 58 vfork 61 wait4 65 semop 70 msgrcv 72 fcntl 73 flock 74 fsync 75 fdatasync 83 mkdir 85 creat
        128 rt_sigtimedwait 130 rt_sigsuspend 186 gettid 202 futex 208 io_getevents 219 restart_syscall
        220 semtimedop 222 timer_create 223 timer_settime 230 clock_nanosleep 232 epoll_wait
        243 mq_timedreceive 247 waitid 257 openat 262 newfstatat 270 pselect6 271 ppoll 275 splice
        281 epoll_pwait 288 accept4 299 recvmmsg 307 sendmmsg 319 memfd_create 326 copy_file_range
        327 preadv2 328 pwritev2 332 statx 333 io_pgetevents 426 io_uring_enter 435 clone3
        55 getsockopt 298 perf_event_open 441 epoll_pwait2"""
    ),
    socket_calls={},
    ipc_calls={},
    saved_fault=functools.partial(x86.saved_fault, [(21, 25, 27)]),
    prstatus_pid=32,
    prstatus_registers=112,
    prpsinfo_pid=24,
    prpsinfo_name=40,
    register_notes=(x86.NT_X86_XSTATE,),
    split_note=x86.split_note,
    library=LibraryLayout(
        mutex_size=40,
        mutex_kind=16,
        rwlock_size=56,
        rwlock_alignment=8,
        rwlock_writer=24,
        descriptor_tid=0x2D0,
        descriptor_state=0x308,
        descriptor_marks={0: 0, 16: 0},
        thread_data_gap=None,
        arena_tops={96: (10, 16), 88: (10, 16), 8: (0, 16)},
        heap_alignments=(64 << 20, 8 << 20, 4 << 30),
        exception_type=80,
    ),
)
