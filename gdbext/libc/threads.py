"""What glibc keeps for each thread, read without debug info or libthread_db."""

import contextlib
import itertools
import operator
import struct
from typing import Dict, Iterator, List, NamedTuple, Optional

from gdbext.base.errors import Incomplete, Unreadable
from gdbext.cdata.memory import INTEGER_FORMATS
from gdbext.cdata.ranges import Range, round_up
from gdbext.elf.modules import Module, holds_malloc
from gdbext.elf.reader import PT_TLS
from gdbext.linux import syscalls
from gdbext.target.debugger import Frame
from gdbext.target.target import Target

DESCRIPTOR_BYTES = 2304  # at most, for glibc's `struct pthread`
_DESCRIPTOR_SEARCH = 8192  # it is this near the top of its stack, but for thread-local data above it
_MOST_DATA_ABOVE = 1 << 20
_ENDING_SIZES = range(1024, 4096, 16)  # of a descriptor that ends at the thread pointer
_CONTENDED = 2
_MEMORY_CALLS = ("brk", "mmap", "munmap", "mremap", "mprotect", "madvise")


class ThreadState(NamedTuple):
    tid: int
    sp: int
    pointer: int  # to its descriptor; 0 if unknown
    registers: bytes
    is_in_libc: bool  # and not in a system call, so perhaps halfway through malloc
    is_running: bool = False
    may_allocate: bool = False  # it may also sleep inside malloc, for a lock or for the kernel

    def values(self, word: int) -> List[int]:
        return list(struct.unpack(f"<{len(self.registers) // word}{INTEGER_FORMATS[word]}", self.registers))


def states(target: Target) -> List[ThreadState]:
    return target.derived(_states)


def _states(target: Target) -> List[ThreadState]:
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
    """In a static program, the program. None, for any unknown code, if a core tells of neither."""
    libcs: List[Optional[Module]] = [module for module in target.modules if holds_malloc(module.name)]
    return libcs or [target.modules.executable]


def _state(target: Target, tid: int, registers: Dict[str, int], vectors: bytes) -> ThreadState:
    arch = target.arch
    data = struct.pack(f"<{len(registers)}{arch.word_format}", *registers.values())
    number = arch.call_in(registers, target.memory.read)
    is_running = number is None
    module = target.modules.at(registers[arch.pc])
    in_library = module in target.derived(_malloc_homes)
    is_in_libc = is_running and in_library
    call = arch.call_names.get(number or -1, "")
    is_for_lock = call == "futex" and registers[arch.system_call[3]] == _CONTENDED
    may_allocate = is_in_libc or (in_library and (is_for_lock or call in _MEMORY_CALLS))
    # No vector register survives a call, so those of a thread in a system call hold only stale copies.
    data += vectors[: len(vectors) // arch.word * arch.word] if is_running else b""
    return ThreadState(
        tid,
        registers[arch.sp],
        _descriptor(target, tid, registers),
        data,
        is_in_libc,
        is_running,
        may_allocate,
    )


def descriptor_of(target: Target, tid: int, innermost: Frame) -> Optional[int]:
    """The thread's `pthread_t`."""
    if target.arch.thread_pointer:
        return innermost.register(target.arch.thread_pointer)
    return _descriptor(target, tid, {}) or None


def _is_data_above(target: Target) -> bool:
    return target.arch.library.thread_data_gap is not None


def _noted_pointers(target: Target) -> Dict[int, int]:
    """By tid, where the thread pointer is no ordinary register."""
    note_type, offset = target.arch.thread_pointer_note or (0, 0)
    if target.core:
        dumped = target.core.threads
        sets = {each.tid: note.data for each in dumped for note in each.notes if note.type == note_type}
    else:  # gdb is their tracer, but before release 13 does not show it
        sets = {
            each.tid: syscalls.register_set(each.tid, note_type) or b"" for each in target.debugger.threads()
        }
    return {
        tid: int.from_bytes(data[offset : offset + target.arch.word], "little") for tid, data in sets.items()
    }


def _descriptor(target: Target, tid: int, registers: Dict[str, int]) -> int:
    """0 if unknown."""
    if target.arch.thread_pointer:
        return registers.get(target.arch.thread_pointer, 0)
    pointer, offset = target.derived(_noted_pointers).get(tid, 0), target.derived(_pointer_offset)
    return pointer - offset if pointer > offset and (offset or not _is_data_above(target)) else 0


def _pointer_offset(target: Target) -> int:
    """From a descriptor to its thread pointer. That is its size, which differs between releases; 0 if unknown."""
    marks = target.arch.library.descriptor_marks.items()
    for pointer in filter(None, target.derived(_noted_pointers).values()) if _is_data_above(target) else ():
        for size in _ENDING_SIZES:
            with contextlib.suppress(Unreadable):
                if all(target.memory.word(pointer - size + at) == pointer - size + to for at, to in marks):
                    return size
    return 0


def descriptor_end(target: Target, descriptor: int) -> int:
    """With the control block that may follow it, and never short of it."""
    offset = target.derived(_pointer_offset)
    return descriptor + (offset + (target.arch.library.thread_data_gap or 0) if offset else DESCRIPTOR_BYTES)


def _data_bytes(target: Target) -> int:
    sizes = (s.memory_size for module in target.modules for s in module.segments if s.type == PT_TLS)
    return sum(round_up(size, 16) for size in sizes)


def with_data(target: Target, descriptor: int, end: int) -> Range:
    """A descriptor that ends at `end`, and the static thread-local data beside it."""
    size = target.derived(_data_bytes)
    return (descriptor, end + size) if _is_data_above(target) else (descriptor - size, end)


def program_data(target: Target, descriptor: int, size: int, alignment: int) -> int:
    """Where the program's own thread-local variables start, given their segment."""
    gap = target.arch.library.thread_data_gap
    if gap is None:
        return descriptor - round_up(size, alignment)
    return descriptor + target.derived(_pointer_offset) + round_up(gap, alignment)


def _tids(target: Target) -> Dict[int, int]:
    if target.facts:
        return {thread.inner_tid: thread.tid for thread in target.facts.threads}
    tids, arch = {thread.tid: thread.tid for thread in target.debugger.threads()}, target.arch
    for dumped in target.core.threads if target.core else ():
        descriptor = _descriptor(target, dumped.tid, dumped.registers)
        if descriptor:
            with contextlib.suppress(Incomplete):
                tids.setdefault(
                    target.memory.integer(descriptor + arch.library.descriptor_tid, 4), dumped.tid
                )
    return tids


def owning_thread(target: Target, owner: int) -> Optional[int]:
    """Our tid for one that the process wrote into a lock: they differ in a container. None if it has ended."""
    return target.derived(_tids).get(owner) if owner else None


def descriptors_near_top(target: Target, start: int, end: int) -> Iterator[int]:
    """Some words of a descriptor point into it."""
    word, first = target.arch.word, max(start, end - _search_bytes(target))
    (at, to), *others = sorted(target.arch.library.descriptor_marks.items(), reverse=True)
    with contextlib.suppress(Unreadable):
        words = target.memory.words(first, (end - first) // word)
        is_marked = map(operator.eq, words[at // word :: 16 // word], range(first + to, end + to, 16))
        for descriptor in itertools.compress(range(first, end, 16), is_marked):
            if all(
                words[(descriptor - first + other) // word] == descriptor + inner for other, inner in others
            ):
                yield descriptor


def _search_bytes(target: Target) -> int:
    above = min(target.derived(_data_bytes), _MOST_DATA_ABOVE) if _is_data_above(target) else 0
    return _DESCRIPTOR_SEARCH + above


def stack_of(target: Target, descriptor: int, start: int, end: int) -> Optional[Range]:
    """Somewhere in it are the base and the size of its stack, guard included."""
    with contextlib.suppress(Unreadable):
        words = target.memory.words(descriptor, min(end - descriptor, DESCRIPTOR_BYTES) // target.arch.word)
        page, highest = target.arch.page, min(end, descriptor + _search_bytes(target))
        for base, size in itertools.compress(zip(words, words[1:]), words):
            if not (base | size) % page and base < descriptor < base + size <= highest:
                return max(base, start), base + size
    return None


def errno(target: Target, descriptor: Optional[int]) -> Optional[int]:
    """As `__errno_location` finds it: the thread pointer, plus an offset that it loads from the GOT."""
    offset = target.derived(_errno_offset)
    with contextlib.suppress(Unreadable):
        if descriptor and offset is not None:
            return target.memory.integer(descriptor + target.derived(_pointer_offset) + offset, 4)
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
