"""Every fact that depends on the processor. A new architecture is one more entry."""

import struct
from typing import Dict, NamedTuple, Optional, Tuple

from gdbext.base.errors import UsageError


class Arch(NamedTuple):
    name: str
    elf_machine: int
    word: int  # bytes in a pointer
    word_format: str  # for the struct module
    page: int
    red_zone: int  # bytes below the stack pointer that a function may use
    pc: str
    sp: str
    registers: Tuple[str, ...]  # in the order of a core's NT_PRSTATUS note
    prstatus_pid: int  # offsets in that note
    prstatus_registers: int
    prpsinfo_pid: int  # offsets in NT_PRPSINFO
    prpsinfo_name: int
    arguments: Tuple[str, ...]  # the registers of a function's first arguments; the rest are on the stack
    result: str
    system_call: Tuple[str, ...]  # the registers that hold its number and its arguments
    register_notes: Tuple[int, ...]  # the types of notes that only this processor's threads have
    rwlock_writer: int  # the offset of the writer's thread id in glibc's pthread_rwlock_t
    preserved: Tuple[str, ...]  # the registers that keep a caller's values through a call
    call_names: Dict[int, str]  # by number, the system calls whose result a stop may change
    socket_calls: Dict[int, str]  # the same, by the first argument of socketcall
    ipc_calls: Dict[int, str]  # and of ipc
    frame_pointer: str
    # Code that sets the frame pointer up; its one group is the size of the locals, in the bytes of the code.
    frame_prologue: Optional[bytes]

    def unpack_registers(self, data: bytes, offset: int = 0) -> Dict[str, int]:
        values = struct.unpack_from(f"<{len(self.registers)}{self.word_format}", data, offset)
        return dict(zip(self.registers, values))

    def pack_registers(self, known: Dict[str, int]) -> bytes:
        """The others are 0."""
        values = (known.get(name, 0) % (1 << 8 * self.word) for name in self.registers)
        return struct.pack(f"<{len(self.registers)}{self.word_format}", *values)


def _numbered(text: str) -> Dict[int, str]:
    words = text.split()
    return dict(zip(map(int, words[::2]), words[1::2]))


X86_64 = Arch(
    name="x86-64",
    elf_machine=62,
    word=8,
    word_format="Q",
    page=4096,
    red_zone=128,
    pc="rip",
    sp="rsp",
    registers=(
        *("r15", "r14", "r13", "r12", "rbp", "rbx", "r11", "r10", "r9", "r8", "rax", "rcx", "rdx", "rsi"),
        *("rdi", "orig_rax", "rip", "cs", "eflags", "rsp", "ss", "fs_base", "gs_base", "ds", "es", "fs"),
        "gs",
    ),
    prstatus_pid=32,
    prstatus_registers=112,
    prpsinfo_pid=24,
    prpsinfo_name=40,
    arguments=("rdi", "rsi", "rdx", "rcx", "r8", "r9"),
    result="rax",
    system_call=("orig_rax", "rdi", "rsi", "rdx", "r10", "r8", "r9"),
    register_notes=(),
    rwlock_writer=24,
    preserved=("rbx", "rbp", "r12", "r13", "r14", "r15"),
    call_names=_numbered(
        """0 read 1 write 19 readv 20 writev 40 sendfile 42 connect 43 accept 44 sendto 45 recvfrom 46 sendmsg
        47 recvmsg 65 semop 128 rt_sigtimedwait 208 io_getevents 220 semtimedop 232 epoll_wait 275 splice
        281 epoll_pwait 288 accept4 299 recvmmsg 307 sendmmsg 326 copy_file_range 327 preadv2 328 pwritev2
        333 io_pgetevents 426 io_uring_enter 441 epoll_pwait2"""
    ),
    socket_calls={},
    ipc_calls={},
    frame_pointer="rbp",
    # push %rbp; mov %rsp,%rbp; sub $N,%rsp, with whatever the compiler has scheduled between them
    frame_prologue=rb"\x55.{0,16}?\x48\x89\xe5(?:.{0,40}?\x48[\x81\x83]\xec((?<=\x83\xec).|(?<=\x81\xec).{4}))?",
)

I386 = Arch(
    name="i386",
    elf_machine=3,
    word=4,
    word_format="I",
    page=4096,
    red_zone=0,
    pc="eip",
    sp="esp",
    registers=(
        *("ebx", "ecx", "edx", "esi", "edi", "ebp", "eax", "ds", "es", "fs", "gs", "orig_eax", "eip", "cs"),
        *("eflags", "esp", "ss"),
    ),
    prstatus_pid=24,
    prstatus_registers=72,
    prpsinfo_pid=12,
    prpsinfo_name=28,
    arguments=(),
    result="eax",
    system_call=("orig_eax", "ebx", "ecx", "edx", "esi", "edi", "ebp"),
    register_notes=(0x46E62B7F, 0x200),  # NT_PRXFPREG, NT_386_TLS
    rwlock_writer=28,
    preserved=("ebx", "esi", "edi", "ebp"),
    call_names=_numbered(
        """3 read 4 write 102 socketcall 117 ipc 145 readv 146 writev 177 rt_sigtimedwait 187 sendfile
        239 sendfile 247 io_getevents 256 epoll_wait 313 splice 319 epoll_pwait 337 recvmmsg 345 sendmmsg
        362 connect 364 accept4 369 sendto 370 sendmsg 371 recvfrom 372 recvmsg 377 copy_file_range 378 preadv2
        379 pwritev2 385 io_pgetevents 416 io_pgetevents 417 recvmmsg 420 semtimedop 421 rt_sigtimedwait
        426 io_uring_enter 441 epoll_pwait2"""
    ),
    socket_calls=_numbered(
        """3 connect 5 accept 9 send 10 recv 11 sendto 12 recvfrom 16 sendmsg 17 recvmsg 18 accept4 19 recvmmsg
        20 sendmmsg"""
    ),
    ipc_calls=_numbered("1 semop 4 semtimedop"),
    frame_pointer="ebp",
    frame_prologue=None,  # the vDSO saves it on the stack, where gdb finds it
)


def for_elf_machine(machine: int) -> Arch:
    for arch in (X86_64, I386):
        if arch.elf_machine == machine:
            return arch
    raise UsageError(
        f"the target is for another processor (ELF machine {machine})", "gdbext reads x86-64 and i386."
    )
