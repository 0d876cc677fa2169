"""The chunks that look used, but wait in a thread's cache or in a fastbin."""

import struct
from typing import Iterable, Iterator, List, NamedTuple, Optional, Sequence

from gdbext.cdata.memory import INTEGER_FORMATS
from gdbext.heap.glibc.arenas import Arena, Layout
from gdbext.heap.glibc.chunks import Damage
from gdbext.heap.kernel.tables import DONE, IDLE, NONE
from gdbext.heap.kernel.twin import Kernel
from gdbext.libc import malloc_sizes

_SMALL_BINS = 64
_LARGEST_FAST_WORDS = 23
_MOST_SPARE_BYTES = 32


class _Form(NamedTuple):
    bins: int
    count_format: str
    counts_free_slots: bool


# To 2.29, to 2.41, and since.
_FORMS = (_Form(64, "B", False), _Form(64, "H", False), _Form(76, "H", True))


class _Bin(NamedTuple):
    head: int
    offset: int  # from what the links point at to the block
    words: int  # of each block; 0 for mixed sizes
    what: str
    arena: Optional[Arena]


class Caches:
    def __init__(self, kernel: Kernel, layout: Layout) -> None:
        self._kernel = kernel
        self._tables = kernel.tables
        self._layout = layout
        self.damage: List[Damage] = []

    def release(self, ring: List[Arena], in_hand: Iterable[int]) -> None:
        """Mark their chunks as free. The tables' `found` and `found_bytes` then count them."""
        word, tables = self._layout.word, self._tables
        bins = list(self._tcache_bins())
        for arena in ring:
            heads = enumerate(arena.fastbins)
            bins += [_Bin(head, 2 * word, 2 * index + 3, "a fastbin", arena) for index, head in heads if head]
        in_hand = set(in_hand)
        masked = self._links_are_masked(bins, in_hand)
        tables.found = tables.found_bytes = 0
        for head, offset, words, what, owner in bins:
            tables.address, tables.target = head, 0
            if self._kernel.release(offset, words, masked) != DONE:
                self.damage.append(self._explain(tables.address + offset, tables.target, what, owner))
        for head in sorted({value for value in in_hand if self._is_detached_fastbin(value, masked)}):
            tables.address, index = head, self._kernel.find(head + 2 * word)
            self._kernel.release(2 * word, tables.words[index], masked)

    def _is_detached_fastbin(self, chunk: int, masked: bool) -> bool:
        """malloc_consolidate takes a fastbin out of its arena, and keeps the rest of it in a register.

        No program links its blocks by their headers.
        """
        kernel, tables, offset = self._kernel, self._tables, 2 * self._layout.word
        if chunk % self._layout.word or not self._is_block(chunk + offset, 0):
            return False
        index = kernel.find(chunk + offset)
        following = (kernel.read_word(chunk + offset) ^ (chunk + offset >> 12) * masked) + offset
        if tables.words[index] > _LARGEST_FAST_WORDS or not self._is_block(following, tables.words[index]):
            return False
        return not (tables.labels[index] | tables.labels[kernel.find(following)]) & IDLE

    def _explain(self, bad: int, last_good: int, what: str, arena: Optional[Arena]) -> Damage:
        if self._is_block(bad, 0) and self._tables.labels[self._kernel.find(bad)] & IDLE:
            return Damage(bad, f"it is in {what} twice, as after a double free", None, arena)
        if last_good:
            problem = f"its link in {what} leads to {bad & NONE:#x}, as after a write after free"
            return Damage(last_good, problem, None, arena)
        return Damage(bad & NONE, f"{what} starts here, but this is no chunk of its size", None, arena)

    def _is_block(self, address: int, words: int) -> bool:
        index = self._kernel.find(address & NONE)
        return (
            index != NONE
            and self._tables.starts[index] == address
            and words in (0, self._tables.words[index])
        )

    def _links_are_masked(self, bins: List[_Bin], in_hand: Iterable[int]) -> bool:
        """Safe-linking came with 2.32. Each list's first link has a vote."""
        votes = 0
        for head, offset, words, _, _ in bins:
            link = self._kernel.read_word(head + offset & NONE)
            for value, vote in ((link, -1), (link ^ head + offset >> 12, 1)):
                votes += vote if not value or self._is_block(value + offset, words) else 0
        return votes > 0 or (
            not votes and not any(self._is_detached_fastbin(value, False) for value in in_hand)
        )

    def _tcache_bins(self) -> Iterator[_Bin]:
        """A cache is known by its contents, as nothing says where a thread keeps the pointer to it."""
        word, alignment = self._layout.word, self._layout.alignment
        smallest = malloc_sizes.usable_size(0, word)
        sizes = [(smallest + index * alignment) // word for index in range(_SMALL_BINS)]
        for form in _FORMS:
            record = struct.Struct(f"<{form.bins}{form.count_format}{form.bins}{INTEGER_FORMATS[word]}")
            words = malloc_sizes.usable_size(record.size, word, alignment) // word
            # malloc hands out a chunk whole if the rest would be too small for another.
            most = words + _MOST_SPARE_BYTES // word
            for index in self._tables.queue[: self._kernel.select(words, most, NONE, 0)].tolist():
                address = self._tables.starts[index]
                fields = record.unpack(self._kernel.bytes_at(address, record.size) or bytes(record.size))
                counts, heads = fields[: form.bins], fields[form.bins :]
                if not any(heads) or not any(counts):
                    continue
                bins = [
                    _Bin(head, 0, size, "a thread's cache", None)
                    for head, size in zip(heads, sizes + [0] * 12)
                ]
                if self._is_tcache(form, counts, bins):
                    yield from (each for each in bins if each.head)

    def _is_tcache(self, form: _Form, counts: Sequence[int], bins: List[_Bin]) -> bool:
        """One bin may be halfway through a change, or damaged, if another is sound."""
        empty = 0
        if form.counts_free_slots:
            empty = max(counts) if counts.count(max(counts)) > 1 else counts[-1]
        sound = odd = 0
        for count, each in zip(counts, bins):
            if not each.head:
                # An ending thread empties its bins in order, and leaves their counts.
                odd += count != empty and sound + odd > 0
            elif count != empty and self._is_block(each.head, each.words):
                sound += 1
            else:
                odd += 1
            if odd > 1:
                return False
        return sound > odd
