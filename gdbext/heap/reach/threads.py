"""Threads as the heap analysis sees them: registers, and which parts of their stacks are alive."""

import contextlib
from typing import Dict, Iterator, List, NamedTuple, Optional

from gdbext.base.errors import Unreadable
from gdbext.cdata import ranges
from gdbext.cdata.ranges import Range
from gdbext.elf.modules import is_libc
from gdbext.heap.kernel.tables import as_words
from gdbext.target.target import Target

_DESCRIPTOR_BYTES = 2304  # at most, for glibc's `struct pthread`
_DESCRIPTOR_SEARCH = 8192  # it is this near the top of its stack


class ThreadState(NamedTuple):
    tid: int
    sp: int
    pointer: int  # to its descriptor, which static thread-local data lies below; 0 if unknown
    registers: bytes
    is_in_libc: bool  # and not in a system call, so perhaps halfway through malloc

    def values(self, word: int) -> List[int]:
        return as_words(memoryview(self.registers), word).tolist()


class Stacks(NamedTuple):
    alive: List[Range]
    stale: List[Range]  # below a stack pointer, or kept for reuse after the thread has ended
    descriptors: List[Range]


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


def find_stacks(target: Target, threads: List[ThreadState], anonymous: List[Range]) -> Stacks:
    """`anonymous` is what the heap leaves of the anonymous memory. In doubt, a stack is alive."""
    stacks = Stacks([], [], [])
    extents: Dict[Range, int] = {}
    pointers = ranges.merged((thread.pointer, thread.pointer + 1) for thread in threads if thread.pointer)
    for start, end in anonymous:
        pending = {pointer for pointer, _ in ranges.within(pointers, start, end)}
        pending.update(_descriptors_near_top(target, start, end))
        while pending:
            descriptor = pending.pop()
            stacks.descriptors.append((descriptor, min(end, descriptor + _DESCRIPTOR_BYTES)))
            extent = _stack_of(target, descriptor, start, end)
            if extent:
                extents[extent] = descriptor
                # From 2.42 guards are no mappings of their own, so several stacks may share one.
                pending.update(set(_descriptors_near_top(target, start, extent[0])) - set(extents.values()))
    main_stack = anonymous[-1:]
    every_stack = sorted({*extents, *main_stack})
    lowest: Dict[Range, int] = {}
    for thread in threads:
        extent = ranges.holding(every_stack, thread.sp)
        if extent:
            lowest[extent] = min(thread.sp, lowest.get(extent, thread.sp))
    # A thread on a signal stack or in a coroutine has live frames on a stack that no pointer marks.
    all_at_home = len(lowest) == len(threads)
    for extent in every_stack:
        start, end = extent
        if extent in lowest:
            edge = max(start, lowest[extent] - target.arch.red_zone) // target.arch.word * target.arch.word
        else:
            edge = extents.get(extent, start) if all_at_home else start
        stacks.stale.append((start, edge))
        stacks.alive.append((edge, end))
    return stacks


def _descriptors_near_top(target: Target, start: int, end: int) -> Iterator[int]:
    """A descriptor's first and third words point at itself."""
    word, first = target.arch.word, max(start, end - _DESCRIPTOR_SEARCH)
    with contextlib.suppress(Unreadable):
        words = target.memory.words(first, (end - first) // word)
        for index in range(0, len(words) - 2, 16 // word):
            if words[index] == words[index + 2] == first + index * word:
                yield words[index]


def _stack_of(target: Target, descriptor: int, start: int, end: int) -> Optional[Range]:
    """Somewhere in it are the base and the size of its stack, guard included."""
    with contextlib.suppress(Unreadable):
        words = target.memory.words(descriptor, min(end - descriptor, _DESCRIPTOR_BYTES) // target.arch.word)
        for base, size in zip(words, words[1:]):
            top = base + size
            is_whole_pages = not (base | size) % target.arch.page
            if is_whole_pages and 0 < base < descriptor < top <= min(end, descriptor + _DESCRIPTOR_SEARCH):
                return max(base, start), top
    return None
