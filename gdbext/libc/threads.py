"""What glibc keeps for each thread, read without debug info or libthread_db."""

import contextlib
import struct
from typing import Dict, Iterator, List, NamedTuple, Optional

from gdbext.base.errors import Incomplete, Unreadable
from gdbext.cdata.memory import INTEGER_FORMATS
from gdbext.cdata.ranges import Range
from gdbext.elf.modules import Module, is_libc
from gdbext.target.debugger import Frame
from gdbext.target.target import Target

DESCRIPTOR_BYTES = 2304  # at most, for glibc's `struct pthread`
_DESCRIPTOR_SEARCH = 8192  # it is this near the top of its stack
_CONTENDED = 2
_MEMORY_CALLS = ("brk", "mmap", "munmap", "mremap", "mprotect", "madvise")


class ThreadState(NamedTuple):
    tid: int
    sp: int
    pointer: int  # to its descriptor, which static thread-local data lies below; 0 if unknown
    registers: bytes
    is_in_libc: bool  # and not in a system call, so perhaps halfway through malloc
    is_running: bool = False
    may_allocate: bool = False  # it may also sleep inside malloc, for a lock or for the kernel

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


def _malloc_homes(target: Target) -> List[Optional[Module]]:
    """In a static program, the program."""
    libcs: List[Optional[Module]] = [module for module in target.modules if is_libc(module.name)]
    return libcs or [target.modules.executable]


def _state(target: Target, tid: int, registers: Dict[str, int], vectors: bytes) -> ThreadState:
    arch = target.arch
    data = b"".join(value.to_bytes(arch.word, "little") for value in registers.values())
    is_running = arch.call_in(registers) is None
    module = target.modules.at(registers[arch.pc])
    in_library = module is not None and module in target.derived(_malloc_homes)
    is_in_libc = is_running and in_library
    call = arch.call_names.get(arch.call_in(registers) or -1, "")
    is_for_lock = call == "futex" and registers[arch.system_call[3]] == _CONTENDED
    may_allocate = is_in_libc or (in_library and (is_for_lock or call in _MEMORY_CALLS))
    # No vector register survives a call, so those of a thread in a system call hold only stale copies.
    data += vectors[: len(vectors) // arch.word * arch.word] if is_running else b""
    return ThreadState(
        tid,
        registers[arch.sp],
        registers.get(arch.thread_pointer, 0),
        data,
        is_in_libc,
        is_running,
        may_allocate,
    )


def descriptor_of(target: Target, tid: int, innermost: Frame) -> Optional[int]:
    """The thread's `pthread_t`. If no register holds it, only a core has it."""
    arch, core = target.arch, target.core
    if arch.thread_pointer_note is None:
        return innermost.register(arch.thread_pointer)
    note_type, offset = arch.thread_pointer_note
    notes = (note for thread in (core.threads if core else ()) if thread.tid == tid for note in thread.notes)
    data = next((note.data for note in notes if note.type == note_type), b"")[offset : offset + arch.word]
    return int.from_bytes(data, "little") if len(data) == arch.word else None


def _tids(target: Target) -> Dict[int, int]:
    if target.facts:
        return {thread.inner_tid: thread.tid for thread in target.facts.threads}
    tids, arch = {thread.tid: thread.tid for thread in target.debugger.threads()}, target.arch
    for dumped in target.core.threads if target.core else ():
        if arch.thread_pointer:
            with contextlib.suppress(Incomplete):
                place = dumped.registers[arch.thread_pointer] + arch.library.descriptor_tid
                tids.setdefault(target.memory.integer(place, 4), dumped.tid)
    return tids


def owning_thread(target: Target, owner: int) -> Optional[int]:
    """Our tid for one that the process wrote into a lock: they differ in a container. None if it has ended."""
    return target.derived(_tids).get(owner) if owner else None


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
    offset = target.derived(_errno_offset)
    with contextlib.suppress(Unreadable):
        return target.memory.integer(descriptor + offset, 4) if descriptor and offset is not None else None
    return None


def _errno_offset(target: Target) -> Optional[int]:
    function, decoder = target.symbol("__errno_location"), target.arch.decoder
    if function and decoder:
        slot = decoder.thread_offset_slot(
            target.instructions(function.address, function.address + function.size)
        )
        with contextlib.suppress(Unreadable):
            return slot and target.memory.integer(slot, target.arch.word, True)
    return None
