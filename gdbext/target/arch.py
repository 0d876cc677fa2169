"""Every fact that depends on the processor. A new architecture is one more entry."""

import struct
from typing import Dict, NamedTuple, Tuple

from gdbext.errors import UsageError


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

    def unpack_registers(self, data: bytes, offset: int = 0) -> Dict[str, int]:
        values = struct.unpack_from(f"<{len(self.registers)}{self.word_format}", data, offset)
        return dict(zip(self.registers, values))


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
)


def for_elf_machine(machine: int) -> Arch:
    for arch in (X86_64, I386):
        if arch.elf_machine == machine:
            return arch
    raise UsageError(
        f"the target is for another processor (ELF machine {machine})", "gdbext reads x86-64 and i386."
    )
