"""What glibc keeps for each thread, read without debug info or libthread_db."""

import contextlib
import struct
from typing import Dict, Iterator, List, NamedTuple, Optional

from gdbext.arch import x86_decoder
from gdbext.base.errors import Unreadable
from gdbext.cdata.memory import INTEGER_FORMATS
from gdbext.cdata.ranges import Range
from gdbext.elf.modules import is_libc
from gdbext.target.debugger import Frame
from gdbext.target.target import Target

DESCRIPTOR_BYTES = 2304  # at most, for glibc's `struct pthread`
_DESCRIPTOR_SEARCH = 8192  # it is this near the top of its stack
_NT_386_TLS = 0x200


class ThreadState(NamedTuple):
    tid: int
    sp: int
    pointer: int  # to its descriptor, which static thread-local data lies below; 0 if unknown
    registers: bytes
    is_in_libc: bool  # and not in a system call, so perhaps halfway through malloc

    def values(self, word: int) -> List[int]:
        return list(struct.unpack(f"<{len(self.registers) // word}{INTEGER_FORMATS[word]}", self.registers))


def states(target: Target) -> List[ThreadState]:
    if target.core:
        return [
            _state(target, thread.tid, thread.registers, b"".join(note.data for note in thread.notes))
            for thread in target.core.threads
        ]
    found = []
    for thread in target.debugger.threads():
        for frame in thread.frames(1):
            registers = {name: frame.register(name) or 0 for name in target.arch.registers}
            found.append(_state(target, thread.tid, registers, b""))
    return found


def _state(target: Target, tid: int, registers: Dict[str, int], vectors: bytes) -> ThreadState:
    arch = target.arch
    data = b"".join(value.to_bytes(arch.word, "little") for value in registers.values())
    is_running = bool(registers[arch.system_call[0]] >> 8 * arch.word - 1)
    module = target.modules.at(registers[arch.pc])
    is_in_libc = is_running and module is not None and is_libc(module.name)
    # No vector register survives a call, so those of a thread in a system call hold only stale copies.
    data += vectors[: len(vectors) // arch.word * arch.word] if is_running else b""
    return ThreadState(tid, registers[arch.sp], registers.get("fs_base", 0), data, is_in_libc)


def descriptor_of(target: Target, tid: int, innermost: Frame) -> Optional[int]:
    """The thread's `pthread_t`. For a 32-bit process only a core has it."""
    core = target.core
    if target.arch.word == 8:
        return innermost.register("fs_base")
    notes = (note for thread in (core.threads if core else ()) if thread.tid == tid for note in thread.notes)
    segments = next((note.data for note in notes if note.type == _NT_386_TLS), b"")
    return int(struct.unpack_from("<I", segments, 4)[0]) if len(segments) >= 8 else None


def descriptors_near_top(target: Target, start: int, end: int) -> Iterator[int]:
    """A descriptor's first and third words point at itself."""
    word, first = target.arch.word, max(start, end - _DESCRIPTOR_SEARCH)
    with contextlib.suppress(Unreadable):
        words = target.memory.words(first, (end - first) // word)
        for index in range(0, len(words) - 2, 16 // word):
            if words[index] == words[index + 2] == first + index * word:
                yield words[index]


def stack_of(target: Target, descriptor: int, start: int, end: int) -> Optional[Range]:
    """Somewhere in it are the base and the size of its stack, guard included."""
    with contextlib.suppress(Unreadable):
        words = target.memory.words(descriptor, min(end - descriptor, DESCRIPTOR_BYTES) // target.arch.word)
        for base, size in zip(words, words[1:]):
            top = base + size
            is_whole_pages = not (base | size) % target.arch.page
            if is_whole_pages and 0 < base < descriptor < top <= min(end, descriptor + _DESCRIPTOR_SEARCH):
                return max(base, start), top
    return None


def errno(target: Target, descriptor: Optional[int]) -> Optional[int]:
    """As `__errno_location` finds it: the thread pointer, plus an offset that it loads from the GOT."""
    function = target.symbol("__errno_location")
    if function is None or not descriptor:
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
                return target.memory.integer(
                    descriptor + target.memory.integer(slot, target.arch.word, True), 4
                )
    return None
