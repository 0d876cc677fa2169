"""Finding glibc's arenas, with no symbols and no version: every layout is inferred from the bytes."""

import contextlib
from typing import Iterator, List, NamedTuple, Optional, Tuple

from gdbext.base.errors import Incomplete, Unreadable
from gdbext.cdata import ranges, scan
from gdbext.cdata.memory import Memory
from gdbext.cdata.ranges import Range
from gdbext.elf.modules import Module, holds_malloc, is_libc
from gdbext.elf.reader import PF_W, PT_LOAD
from gdbext.target.target import Target

_MOST_ARENAS = 1 << 16
_LARGEST_DATA = 1 << 24
_LONGEST_SEARCH = 1 << 25  # bytes, where nothing says which data is libc's
_NOT_CONTIGUOUS = 2

_OTHER_ALLOCATORS = {
    "jemalloc": ("libjemalloc", "mallctl"),
    "tcmalloc": ("libtcmalloc", "tc_malloc"),
    "mimalloc": ("libmimalloc", "mi_malloc"),
    "TBB's malloc": ("libtbbmalloc_proxy", "scalable_malloc"),
    "AddressSanitizer": ("libasan", "__asan_get_current_fake_stack"),
    "musl": ("ld-musl", "__malloc_replaced"),
}


class NoHeap(Incomplete):
    code = "no-heap"


class OtherAllocator(Incomplete):
    code = "other-allocator"

    def __init__(self, name: str) -> None:
        super().__init__(
            f"this process allocates with {name}, and gdbext reads only glibc's malloc",
            f"Use the heap profiler of {name}, or run the daemon without it (see LD_PRELOAD in its unit file).",
        )


class Layout(NamedTuple):
    word: int
    alignment: int
    top: int  # offsets in an arena
    next: int
    system_memory: int
    size: int
    fastbins: int  # how many

    def first_chunk(self, address: int) -> int:
        """The first at or after `address`. It is the payload that is aligned."""
        return ranges.round_up(address + 2 * self.word, self.alignment) - 2 * self.word


class Arena(NamedTuple):
    address: int
    top: int
    system_memory: int
    is_locked: bool
    is_contiguous: bool
    fastbins: Tuple[int, ...]


class ThreadHeap(NamedTuple):
    start: int
    first_chunk: int
    end: int
    reserved_end: int


def other_allocator(target: Target) -> Optional[str]:
    program = target.modules.executable
    for name, (library, symbol) in _OTHER_ALLOCATORS.items():
        if target.modules.named(library) or (program and program.symbol(symbol) and program.symbol("malloc")):
            return name
    return None


def writable_data(module: Module) -> List[Range]:
    loads = [segment for segment in module.segments if segment.type == PT_LOAD and segment.flags & PF_W]
    return [(module.bias + load.address, module.bias + load.address + load.memory_size) for load in loads]


def find(target: Target) -> Tuple[Layout, List[Arena]]:
    """The main arena comes first."""
    memory, word, unused = target.memory, target.arch.word, None
    for start, end in _homes(target):
        with contextlib.suppress(Unreadable):
            # The last bin is never used, and an empty bin points twice at two words before itself.
            for address, value in scan.nonzero_words(memory, start, min(end, start + _LARGEST_DATA) - word):
                if value == address - 2 * word and memory.word(address + word) == value:
                    found = _ring(memory, value - 252 * word)
                    # With its checks off, the debugging malloc sets an arena up and leaves it unused.
                    if found and any(arena.system_memory for arena in found[1]):
                        return found
                    unused = unused or found
    if unused:
        return unused
    if target.core and target.core.missing_bytes:
        raise NoHeap("malloc's own records are in the missing part of the core", "Take a complete core.")
    raise NoHeap(
        "no glibc heap was found",
        "The process has not allocated yet, has an allocator of its own, or has overwritten malloc's records.",
    )


def _homes(target: Target) -> Iterator[Range]:
    """libc's data; a static program's; or, if a core does not say where those are, whatever is small."""
    libcs = [module for module in target.modules if holds_malloc(module.name)]
    libcs.sort(key=lambda module: is_libc(module.name))
    homes = [
        part
        for module in libcs or filter(None, [target.modules.executable])
        for part in writable_data(module)
    ]
    yield from homes
    writable = [region for region in target.memory.regions if "w" in region.permissions]
    yield from (region[:2] for region in writable if is_libc(region.path.rpartition("/")[2]))
    if target.core and not (libcs and homes):
        left = _LONGEST_SEARCH
        for region in sorted(writable, key=lambda region: (not region.path, region.size)):
            if region.size <= left:
                left -= region.size
                yield region.start, region.end


def _ring(memory: Memory, top_field: int) -> Optional[Tuple[Layout, List[Arena]]]:
    word = memory.arch.word
    for top, (fastbins, alignment) in memory.arch.library.arena_tops.items():
        following = top + 256 * word + 16
        with contextlib.suppress(Unreadable):
            addresses = [top_field - top]
            while len(addresses) < _MOST_ARENAS:
                address = memory.word(addresses[-1] + following)
                if address == addresses[0]:
                    counter = following + word * _words_to_system_memory(memory, addresses, following)
                    layout = Layout(word, alignment, top, following, counter, counter + 2 * word, fastbins)
                    return layout, [_arena(memory, layout, address) for address in addresses]
                if memory.word(address // memory.arch.page * memory.arch.page) != address:
                    break
                addresses.append(address)
    return None


def _words_to_system_memory(memory: Memory, ring: List[int], following: int) -> int:
    """From `next`. Between them came `next_free` in 2.15, and `attached_threads`, a small number, in 2.23.

    RHEL 6's 2.12 has the former, and its later updates both.
    """
    _, second, third = memory.words(ring[0] + following, 3)
    if second and second not in ring and second <= third:  # `system_mem` and its maximum
        return 1
    return 3 if third < memory.arch.page else 2


def _arena(memory: Memory, layout: Layout, address: int) -> Arena:
    mutex, flags = memory.integers(address, 4, 2)
    return Arena(
        address,
        memory.word(address + layout.top),
        memory.word(address + layout.system_memory),
        bool(mutex),
        not flags & _NOT_CONTIGUOUS,
        memory.words(address + layout.top - layout.fastbins * layout.word, layout.fastbins),
    )


def thread_heaps(memory: Memory, layout: Layout, arena: Arena) -> Iterator[ThreadHeap]:
    """Newest first. It stops at a header that is damaged; the sizes then fall short of `system_memory`."""
    header = arena.address % memory.arch.page
    for alignment in memory.arch.library.heap_alignments:
        start, seen = arena.top // alignment * alignment, set()
        while start not in seen and not start % alignment and memory.is_readable(start, header):
            owner, previous, size = memory.words(start, 3)
            if owner != arena.address or not header < size <= alignment:
                break
            seen.add(start)
            first = layout.first_chunk(start + header + (layout.size if start + header == owner else 0))
            yield ThreadHeap(start, first, start + size, start + alignment)
            start = previous
        if seen:
            return
