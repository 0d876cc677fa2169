"""Every block of the heap, found by walking it once."""

import array
import functools
import os
from typing import Dict, Iterable, Iterator, List, NamedTuple, Optional, Tuple

from gdbext.base import console, units
from gdbext.base.errors import Incomplete
from gdbext.base.problems import Gap
from gdbext.cdata import ranges
from gdbext.cdata.ranges import Range
from gdbext.heap.glibc import arenas, chunks, image
from gdbext.heap.glibc.caches import Caches
from gdbext.heap.glibc.chunks import BUDGET, Damage
from gdbext.heap.glibc.pools import Pool
from gdbext.heap.kernel import compiling
from gdbext.heap.kernel.tables import IDLE, MOST_WORDS, NONE, Tables, as_words
from gdbext.heap.kernel.twin import Kernel
from gdbext.libc import malloc_sizes
from gdbext.libc.threads import ThreadState
from gdbext.target.target import Target

USED, FREE = "used", "free"
MOST_ROOTS = 1 << 22
_SMALLEST_REAL_HEAP = 1 << 20  # beside another allocator, glibc's may hold only what start-up code asked for
_LARGEST_BLANK_FRAME = 1 << 23
_MALLOC_STACK = 1 << 14
_SLOW_FROM_BYTES = 20_000_000


class Block(NamedTuple):
    address: int  # as malloc returned it
    size: int  # usable, so a little more than was asked for
    state: str


class Holder(NamedTuple):
    block: Block
    address: int
    value: int


class Totals(NamedTuple):
    used_blocks: int
    used_bytes: int
    free_bytes: int  # the cached included
    overhead_bytes: int
    heap_bytes: int  # the three above, and what damage hides
    cached_blocks: int
    cached_bytes: int
    mmapped_blocks: int  # of the used
    mmapped_bytes: int
    arenas: int


def _load_kernel(tables: Tables) -> Kernel:
    if os.environ.get("GDBEXT_KERNEL") != "python":
        try:
            from gdbext.heap.kernel.native import NativeKernel

            return NativeKernel(tables)
        except (ImportError, OSError, AttributeError):
            pass
    return Kernel(tables)


class Blocks:
    def __init__(self, target: Target, threads: List[ThreadState]) -> None:
        self.target, self._threads = target, threads
        self.gaps: List[Gap] = []
        other = arenas.other_allocator(target)
        try:
            self.layout, self.arenas = arenas.find(target)
        except arenas.NoHeap:
            if other:
                raise arenas.OtherAllocator(other) from None
            raise
        if other:
            failure = arenas.OtherAllocator(other)
            if sum(arena.system_memory for arena in self.arenas) < _SMALLEST_REAL_HEAP:
                raise failure
            self.gaps.append(Gap(failure.code, failure.message, failure.advice))
        self.image = image.take(target)
        self.plan = chunks.plan(target.memory, self.image, self.layout, self.arenas, threads)
        self.areas = sorted([(run.first, run.end) for run in self.plan.runs] + self.plan.mmapped)
        # Room for pools of two-word slots. Only what is used costs memory.
        capacity = ranges.total(run[:2] for run in self.plan.runs) // (2 * self.layout.word)
        capacity = min(capacity + len(self.plan.mmapped) + MOST_ROOTS, MOST_WORDS)
        self.tables = Tables(self.layout.word, self.layout.alignment, capacity)
        self.tables.spans = list(self.image.spans)
        self.kernel = _load_kernel(self.tables)
        self.kernel.attach()
        self._walk()

    def _walk(self) -> None:
        tables, word = self.tables, self.layout.word
        heap_bytes = ranges.total(self.areas) + 2 * word * len(self.plan.mmapped)
        if self.kernel.name == Kernel.name and heap_bytes > _SLOW_FROM_BYTES:
            console.tell(
                "using the Python heap walker, which is many times slower than the compiled one. "
                f"To build that: {compiling.command()}"
            )
        walker = chunks.Walker(self.kernel, self.layout)
        walker.walk(self.plan)
        if walker.absent and not tables.count:
            raise Incomplete("the heap is not in the core", _advice_on_absence(self.target))
        self._index()
        caches = Caches(self.kernel, self.layout)
        caches.release(self.arenas, self._values_in_hand())
        self.damage: List[Damage] = walker.damage + caches.damage
        self.unread, self.foreign, self.absent = walker.unread, walker.foreign, walker.absent
        cached_blocks, cached_bytes = tables.found, tables.found_bytes + tables.found * word
        used_blocks = tables.count - cached_blocks
        used_bytes = self.kernel.used_words() * word
        free_bytes = walker.free_bytes + cached_bytes
        heap_bytes -= ranges.total(self.foreign)
        overhead = heap_bytes - used_bytes - free_bytes - ranges.total(self.unread + self.absent)
        self.totals = Totals(
            *(used_blocks, used_bytes, free_bytes, max(0, overhead), heap_bytes, cached_blocks, cached_bytes),
            *(len(self.plan.mmapped), ranges.total(self.plan.mmapped), len(self.arenas)),
        )
        if self.absent:
            message = f"{units.size(ranges.total(self.absent))} of the heap are not in the core"
            self.gaps.append(Gap("heap-not-captured", message, _advice_on_absence(self.target)))
        if self.plan.unlocated_bytes:
            message = f"malloc counts {units.size(self.plan.unlocated_bytes)} of heap that could not be found"
            advice = "Its records may be damaged. If the daemon is healthy, please report its glibc version."
            self.gaps.append(Gap("heap-not-found", message, advice))

    def _values_in_hand(self) -> Iterator[int]:
        """Of the threads that may be inside malloc, or in a signal handler on top of it."""
        word = self.layout.word
        for thread in (each for each in self._threads if each.is_running or each.may_allocate):
            yield from thread.values(word)
            for start, end in self.image.parts(
                thread.sp // word * word, thread.sp // word * word + _MALLOC_STACK
            ):
                yield from as_words(memoryview(self.kernel.bytes_at(start, end - start) or b""), word)

    def _index(self) -> None:
        self.tables.lay_out_areas(self.areas)
        self.kernel.attach()
        self.kernel.index()

    def lacks_stack(self, sp: int) -> bool:
        """No live stack is all zeros. One that has overflowed is judged by no writable memory."""
        region = self.target.memory.region_at(sp)
        if region is None or "w" not in region.permissions:
            return False
        parts = self.image.parts(sp, min(region.end, sp + _LARGEST_BLANK_FRAME))
        return not any(any(self.kernel.bytes_at(start, end - start) or b"") for start, end in parts)

    def block(self, index: int) -> Block:
        tables = self.tables
        state = FREE if tables.labels[index] & IDLE else USED
        return Block(tables.starts[index], tables.words[index] * self.layout.word, state)

    def index_of(self, address: int) -> Optional[int]:
        index = self.kernel.find(address) if 0 <= address < NONE else NONE
        return None if index == NONE else index

    def at(self, address: int) -> Optional[Block]:
        """The block or free chunk that holds `address`. None outside the heap, and in a chunk's size field."""
        index = self.index_of(address)
        if index is not None:
            return self.block(index)
        run = ranges.holding(self.areas, address)
        if run is None or any(
            start <= address < end for start, end in self.unread + self.foreign + self.absent
        ):
            return None
        # Free chunks never touch, so the gap between two blocks is one chunk.
        word, after = self.layout.word, self.tables.after(address)
        start, end = run[0] + 2 * word, run[1]
        if after and self.tables.starts[after - 1] >= run[0]:
            start = sum(self.block(after - 1)[:2]) + word
        if after < self.tables.count:
            end = min(end, self.tables.starts[after] - word)
        is_chunk = end - start >= malloc_sizes.usable_size(0, word)
        return Block(start, end - start, FREE) if start <= address < end and is_chunk else None

    def neighbours(self, address: int) -> List[Optional[Block]]:
        """The blocks before and after the one that starts at `address`, in the same heap."""
        start, end = ranges.holding(self.areas, address) or (0, 0)
        indices = (self.tables.after(address - 1) - 1, self.tables.after(address))
        found = [self.block(index) if 0 <= index < self.tables.count else None for index in indices]
        return [block if block and start <= block.address < end else None for block in found]

    def select(
        self, least: int = 0, most: int = NONE, first_word: int = NONE, by_cell: bool = False
    ) -> memoryview:
        """The indices of the used blocks whose usable size is in this range. Valid until the next search."""
        word = self.layout.word
        return self.tables.queue[: self.kernel.select(-(-least // word), most // word, first_word, by_cell)]

    def fitting(self, requested: int) -> List[Block]:
        """Those that `malloc(requested)` could have returned. It keeps a remainder too small for a chunk."""
        word, page = self.layout.word, self.target.arch.page
        slack = self.layout.alignment + malloc_sizes.smallest_chunk(word) - 1
        found = [self.block(index) for index in self.select(requested, requested + page + slack)]
        mapped = self.plan.mmapped
        return [b for b in found if b.size - requested < slack or ranges.holding(mapped, b.address)]

    def starting_with(self, word: int) -> List[Block]:
        return [self.block(index) for index in self.select(first_word=word)]

    def holders(self, start: int, end: int) -> List[Holder]:
        """The words in used blocks whose values are from `start` up to `end`."""
        return list(self.each_holder(start, end, 0, self.tables.count))

    def each_holder(self, start: int, end: int, first: int, last: int) -> Iterator[Holder]:
        """As `holders`, among the blocks with these indices."""
        tables = self.tables
        tables.sweep, tables.position = first, 0
        try:
            for stop in [*range(first + BUDGET, last, BUDGET), last]:
                for address in iter(functools.partial(self.kernel.next_holder, stop, start, end), NONE):
                    yield Holder(self.block(tables.sweep), address, self.kernel.read_word(address))
        finally:
            tables.position = 0

    def holders_in(self, memory: Iterable[Range], start: int, end: int) -> Iterator[Tuple[int, int]]:
        """The address and value of each word of `memory` whose value is from `start` up to `end`."""
        for part in (part for stretch in memory for part in self.image.parts(*stretch)):
            index = self.stand_in(*part)
            yield from [holder[1:] for holder in self.each_holder(start, end, index, index + 1)]

    def stand_in(self, start: int, end: int) -> int:
        """An index under which the kernel scans this memory like a block, until the next call."""
        tables, start = self.tables, ranges.round_up(start, self.layout.word)
        words = min(max(0, end - start) // self.layout.word, MOST_WORDS)
        tables.starts[tables.total], tables.words[tables.total], tables.labels[tables.total] = start, words, 0
        return tables.total

    def split(self, pools: List[Pool]) -> Dict[int, int]:
        """Replace the blocks of pools with their slots. Returns the bytes left over, by pool number."""
        tables, word, carved = self.tables, self.layout.word, {}
        left_over = dict.fromkeys(range(1, len(pools) + 1), 0)
        for number, pool in enumerate(pools, 1):
            for first in pool.first_slots:
                index, length = self.index_of(first), pool.slots * pool.slot_size
                if index is not None and index not in carved and pool.slot_size >= 2 * word:
                    address, size, state = self.block(index)
                    if (
                        state == USED
                        and first + length <= address + size
                        and not (first | pool.slot_size) % word
                    ):
                        carved[index] = number, pool, first
                        left_over[number] += size - length
        end = tables.count
        tables.count = to = end + sum(pool.slots - 1 for _, pool, _ in carved.values())
        rows = tables.blocks.cast("Q")
        for index in sorted(carved, reverse=True):
            number, pool, first = carved[index]
            to -= end - index - 1
            rows[2 * to : 2 * (to + end - index - 1)] = rows[2 * (index + 1) : 2 * end]
            to, end = to - pool.slots, index
            slots = array.array("Q", [pool.slot_size // word | number << 32]) * (2 * pool.slots)
            slots[::2] = array.array("Q", range(first, first + pool.slots * pool.slot_size, pool.slot_size))
            rows[2 * to : 2 * (to + pool.slots)] = slots
        if carved:
            self._index()
        return left_over


def _advice_on_absence(target: Target) -> str:
    if target.core and target.core.missing_bytes:
        return target.core.advice_if_cut
    return "Set /proc/PID/coredump_filter to 0x37 for the next core."
