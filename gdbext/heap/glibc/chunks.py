"""Walking the chunks of every heap into the table of blocks, and going on after damage."""

import contextlib
import functools
from typing import Callable, Iterator, List, NamedTuple, Optional, Tuple

from gdbext.base import console, units
from gdbext.base.errors import Incomplete, Unreadable
from gdbext.cdata import ranges
from gdbext.cdata.memory import Memory
from gdbext.cdata.ranges import Range
from gdbext.heap.glibc import arenas
from gdbext.heap.glibc.arenas import Arena, Layout
from gdbext.heap.glibc.image import Image
from gdbext.heap.kernel.tables import BAD_FOOTER, BAD_LINK, DONE, PAUSED, as_words
from gdbext.heap.kernel.twin import Kernel
from gdbext.libc.malloc_sizes import smallest_chunk
from gdbext.libc.threads import ThreadState

BUDGET = 1 << 19  # blocks between two chances to show progress and to notice Ctrl-C
_PREVIOUS_IN_USE, _IS_MMAPPED, _NOT_MAIN_ARENA = 1, 2, 4
_MOST_BLOCKS = 4_000_000_000  # their indices have 32 bits
_MOST_DAMAGE = 100  # in one heap; the rest of it is then left unread
_LONGEST_SEARCH = 1 << 24
_CONVINCING_CHAIN = 24


class Damage(NamedTuple):
    address: int  # as malloc would return it
    problem: str
    resumed_at: Optional[int]
    arena: Optional[Arena]


class Run(NamedTuple):
    """Adjacent chunks."""

    first: int
    end: int  # of the memory that they lie in
    arena: Arena
    is_main: bool


class Plan(NamedTuple):
    runs: List[Run]
    mmapped: List[Range]  # from the payload's start to the end of what is usable
    claimed: List[Range]  # malloc's, so no root
    unlocated_bytes: int  # that the arenas count, and that were not found


def plan(memory: Memory, image: Image, layout: Layout, ring: List[Arena], threads: List[ThreadState]) -> Plan:
    """Where the chunks are. The threads' pointers tell a stack from a mapped block."""
    pointers, is_busy = [thread.pointer for thread in threads], any(thread.may_allocate for thread in threads)
    main, runs, claimed = ring[0], [], []
    for arena in ring[1:]:
        for heap in arenas.thread_heaps(memory, layout, arena):
            runs.append(Run(heap.first_chunk, heap.end, arena, False))
            claimed.append((heap.start, _end_of_reservation(memory, heap)))
    anonymous = ranges.merged([*(region[:2] for region in image.regions if not region.path), *image.sealed])
    extent = _contiguous_extent(memory, layout, main, anonymous, is_busy) if main.is_contiguous else None
    if extent:
        runs.append(Run(layout.first_chunk(extent[0]), extent[1], main, True))
        claimed.append(extent)
    mmapped = []
    for start, end in ranges.without(anonymous, claimed):
        done = start
        for page, first_word, field in _chunk_like_pages(memory, image, layout, start, end):
            if page < done:
                continue
            if field & 7 == _IS_MMAPPED:
                block = _mmapped(memory, layout, page, first_word, field & ~7, end)
                if block and not any(page <= pointer < block[1] for pointer in pointers):
                    done = ranges.round_up(block[1], memory.arch.page)
                    mmapped.append(block)
                    claimed.append((page, done))
            elif not extent:
                run_end = _end_of_run(memory, layout, main, layout.first_chunk(page), end)
                if run_end:
                    runs.append(Run(layout.first_chunk(page), run_end, main, True))
                    claimed.append((page, run_end))
                    done = run_end
    located = sum(ranges.round_up(run.end - run.first, memory.arch.page) for run in runs)
    unlocated = max(0, sum(arena.system_memory for arena in ring) - located)
    # A heap grows or shrinks a moment before its arena counts that. An arena lies at the start of its first heap.
    firsts = {run.first // memory.arch.page for run in runs}
    if is_busy and extent and all(arena.address // memory.arch.page in firsts for arena in ring[1:]):
        unlocated = 0
    return Plan(
        sorted(runs), mmapped, ranges.merged(claimed), unlocated if unlocated > memory.arch.page else 0
    )


def _end_of_reservation(memory: Memory, heap: arenas.ThreadHeap) -> int:
    """Past its end lies what it has given back, and then inaccessible room to grow, which gcore stores too."""
    own = memory.region_at(heap.start)
    room = memory.region_at(own.end) if own else None
    last = room if room and "w" not in room.permissions and not room.path else own
    return min(heap.reserved_end, max(heap.end, last.end if last else 0))


def _contiguous_extent(
    memory: Memory, layout: Layout, main: Arena, anonymous: List[Range], is_busy: bool
) -> Optional[Range]:
    mapping = ranges.holding(anonymous, main.top)
    if mapping is None:
        return None
    end = mapping[1]  # serves when the size of the top chunk is overwritten
    with contextlib.suppress(Unreadable):
        stated = main.top + (memory.word(main.top + layout.word) & ~7)
        if (
            not stated % memory.arch.page
            and main.top < stated <= end
            and stated - main.system_memory >= mapping[0]
        ):
            end = stated
        elif is_busy and stated > end and stated - main.system_memory == mapping[0]:
            return mapping  # free has given the top back, and has yet to note that
    start = end - main.system_memory
    return (start, end) if mapping[0] <= start <= main.top else None


def _chunk_like_pages(
    memory: Memory, image: Image, layout: Layout, start: int, end: int
) -> Iterator[Tuple[int, int, int]]:
    page_size, lead = memory.arch.page, layout.first_chunk(0)
    for low, high in ranges.within(image.populated, start, end):
        for span in image.spans_within(low, high):
            first = ranges.round_up(max(low, span.start), page_size)
            last = min(high, span.end) // page_size * page_size
            if first >= last:
                continue
            words = as_words(span.data[first - span.start + lead : last - span.start], layout.word)
            step = page_size // layout.word
            for page, first_word, field in zip(range(first, last, page_size), words[::step], words[1::step]):
                if field & 7 in (_IS_MMAPPED, _PREVIOUS_IN_USE) and first_word & ~1 in (0, lead):
                    yield page, first_word, field


def _mmapped(memory: Memory, layout: Layout, page: int, offset: int, size: int, end: int) -> Optional[Range]:
    word, chunk = layout.word, layout.first_chunk(page)
    # From 2.43 a mapping ends with two words to spare, and the first of them is usable.
    for spare, usable in ((0, size - 2 * word), (2 * word, size - word)):
        last = chunk + size + spare
        if offset & ~1 == chunk - page and size and not last % memory.arch.page and last <= end:
            return _aligned_payload(memory, layout, page, chunk, size), chunk + 2 * word + usable
    return None


def _aligned_payload(memory: Memory, layout: Layout, page: int, chunk: int, size: int) -> int:
    """memalign leaves the first header in place, and writes a second one before the address that it returns."""
    word, alignment = layout.word, 2 * layout.alignment
    with contextlib.suppress(Unreadable):
        while alignment < size:
            nearest = ranges.round_up(chunk + 2 * word + 1, alignment) - 2 * word
            for inner in (nearest, nearest + alignment):  # the second, if the first leaves too small a gap
                rest = chunk + size - inner
                if rest > 0 and memory.words(inner, 2) == (inner - page, rest | _IS_MMAPPED):
                    return inner + 2 * word
            alignment *= 2
    return chunk + 2 * word


def _end_of_run(memory: Memory, layout: Layout, main: Arena, chunk: int, end: int) -> int:
    """When sbrk fails, the main arena goes on in mappings that nothing lists. Each ends in fenceposts or top."""
    word = layout.word
    with contextlib.suppress(Unreadable):
        while chunk + 2 * word <= end:
            field = memory.word(chunk + word)
            size = field & ~7
            if chunk == main.top:
                return min(end, chunk + size)
            if size == 2 * word and -chunk % memory.arch.page <= 8 * word:
                return ranges.round_up(chunk, memory.arch.page)
            if (
                size < smallest_chunk(word)
                or size % layout.alignment
                or field & (_IS_MMAPPED | _NOT_MAIN_ARENA)
            ):
                break
            chunk += size
    return 0


class Walker:
    def __init__(self, kernel: Kernel, layout: Layout) -> None:
        self._kernel = kernel
        self._tables = kernel.tables
        self._layout = layout
        self.damage: List[Damage] = []
        self.unread: List[Range] = []  # lost to damage
        self.foreign: List[Range] = []  # what other code took with sbrk
        self.absent: List[Range] = []  # not in the core
        self.free_bytes = 0
        self.top_bytes = 0

    def walk(self, plan: Plan) -> None:
        steps: List[Tuple[int, Callable[[], None]]] = [
            *((run.first, functools.partial(self._walk_run, run)) for run in plan.runs),
            *(
                (start, functools.partial(self._tables.append, start, end - start))
                for start, end in plan.mmapped
            ),
        ]
        for _, step in sorted(steps, key=lambda step: step[0]):
            step()
        self.free_bytes += self._tables.found_bytes + self.top_bytes

    def _field(self, chunk: int) -> int:
        return self._kernel.read_word(chunk + self._layout.word)

    def _walk_run(self, run: Run) -> None:
        tables, word, top = self._tables, self._layout.word, run.arena.top
        has_top = run.first <= top < run.end
        # Without a top chunk, it ends in one last header.
        last = top if has_top else self._layout.first_chunk(run.end - 2 * word - self._layout.alignment + 1)
        if self._kernel.bytes_at(run.first, last + 2 * word - run.first) is None:
            self.absent.append((run.first, run.end))
            return
        tables.address, most_damage = run.first, len(self.damage) + _MOST_DAMAGE
        while True:
            if tables.count > _MOST_BLOCKS:
                raise Incomplete(f"the heap has more than the {_MOST_BLOCKS:,} blocks that gdbext can hold")
            outcome = self._kernel.walk(last, 0 if run.is_main else _NOT_MAIN_ARENA, BUDGET)
            if outcome == DONE:
                break
            if outcome == PAUSED:
                console.progress(f"walking the heap: {units.plural(tables.count, 'block')}")
            elif len(self.damage) < most_damage:
                tables.address = self._after_stop(run, outcome, tables.address, last, has_top)
            else:
                self.unread.append((tables.address, last + word))
                break
        if has_top:
            self.top_bytes += run.end - top
            if not 0 <= run.end - top - (self._field(top) & ~7) < self._layout.alignment:
                problem = f"the top chunk claims a size of {self._field(top):#x}, not {run.end - top:#x}"
                self.damage.append(Damage(top + 2 * word, problem, None, run.arena))

    def _after_stop(self, run: Run, outcome: int, chunk: int, last: int, has_top: bool) -> int:
        """Where to go on."""
        word, field = self._layout.word, self._field(chunk)
        size, block = field & ~7, chunk + 2 * word
        if outcome == BAD_LINK:
            self.free_bytes += size
            problem = "the links of a free chunk are overwritten, as by a write after free"
            self.damage.append(Damage(block, problem, chunk + size + 2 * word, run.arena))
            return chunk + size
        if outcome == BAD_FOOTER:
            # If the next header is at fault, the walk stops there too, and says so.
            self._tables.append(block, size - word)
            if chunk + size == last or self._chain_holds(run, chunk + size, last, 1):
                problem = "it is marked free, but its neighbour records another size for it"
                self.damage.append(Damage(block, problem, chunk + size + 2 * word, run.arena))
            return chunk + size
        is_fencepost = 2 * word <= size < 8 * word and not field & (_IS_MMAPPED | _NOT_MAIN_ARENA)
        if is_fencepost and not has_top and last - chunk <= 8 * word:
            return last
        resumed = self._next_chain(run, chunk + self._layout.alignment, last)
        if run.is_main and size == 2 * word and self._field(chunk + size) == size | _PREVIOUS_IN_USE:
            self.foreign.append((chunk + 2 * size, resumed + word))
        else:
            self.unread.append((chunk + word, resumed + word))
            problem = f"its size field reads {field:#x}, as after an overflow of the block before it"
            self.damage.append(
                Damage(block, problem, resumed + 2 * word if resumed < last else None, run.arena)
            )
        return resumed

    def _next_chain(self, run: Run, start: int, last: int) -> int:
        word, alignment = self._layout.word, self._layout.alignment
        end = min(last, start + _LONGEST_SEARCH)
        data = self._kernel.bytes_at(start + word, end - start) if start < end else None
        fields = as_words(data, word)[:: alignment // word] if data else ()
        least = smallest_chunk(word)
        for chunk, field in zip(range(start, end, alignment), fields):
            if least <= field <= last - chunk + 7 and self._chain_holds(run, chunk, last, _CONVINCING_CHAIN):
                return chunk
        return last

    def _chain_holds(self, run: Run, chunk: int, last: int, length: int) -> bool:
        word = self._layout.word
        for _ in range(length):
            field = self._field(chunk)
            size = field & ~7
            if chunk == last or (size == 2 * word and last - chunk <= 8 * word):
                break
            wrong_bits = field & (_IS_MMAPPED | (_NOT_MAIN_ARENA if run.is_main else 0))
            if (
                size < smallest_chunk(word)
                or size % self._layout.alignment
                or size > last - chunk
                or wrong_bits
            ):
                return False
            chunk += size
            if (
                length > 1
                and not self._field(chunk) & _PREVIOUS_IN_USE
                and self._kernel.read_word(chunk) != size
            ):
                return False
        return True
