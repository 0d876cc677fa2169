"""What glibc keeps for each thread, read without debug info or libthread_db."""

import contextlib
import struct
from typing import Optional

from gdbext.arch import x86_decoder
from gdbext.base.errors import Unreadable
from gdbext.stacks.frames import Stack

_NT_386_TLS = 0x200


def descriptor(stack: Stack) -> Optional[int]:
    """The thread's `pthread_t`. For a 32-bit process only a core has it."""
    core = stack.target.core
    if stack.target.arch.word == 8:
        return stack.frames[0].register("fs_base") if stack.frames else None
    notes = (
        note for thread in (core.threads if core else ()) if thread.tid == stack.tid for note in thread.notes
    )
    segments = next((note.data for note in notes if note.type == _NT_386_TLS), b"")
    return int(struct.unpack_from("<I", segments, 4)[0]) if len(segments) >= 8 else None


def errno(stack: Stack) -> Optional[int]:
    """As `__errno_location` finds it: the thread pointer, plus an offset that it loads from the GOT."""
    target, base = stack.target, descriptor(stack)
    function = target.symbol("__errno_location")
    if function is None or not base:
        return None
    got = 0  # 32-bit code first works out where it is
    for row in target.debugger.disassemble(function.address, function.address + function.size):
        instruction = x86_decoder.parse(*row)
        source = instruction.operands[0] if instruction.operands else x86_decoder.Operand("other")
        if instruction.is_a("call") or (instruction.is_a("mov") and source.kind == "immediate"):
            got = instruction.end
        elif instruction.is_a("add") and source.kind == "immediate":
            got += source.number
        elif source.kind == "memory":
            with contextlib.suppress(Unreadable):
                slot = (got + source.number) % (1 << 8 * target.arch.word)
                return target.memory.integer(base + target.memory.integer(slot, target.arch.word, True), 4)
    return None
