"""Searching memory by its bytes, which needs neither types nor a heap that can be walked."""

from typing import Callable, Iterator, Tuple

from gdbext.base.errors import NotCaptured, Unreadable
from gdbext.cdata.memory import Memory
from gdbext.cdata.ranges import round_up

_PIECE = 1 << 22
_OVERLAP = 16  # so that a needle this long is whole in one piece


def anonymous_pieces(
    memory: Memory, on_absent: Callable[[NotCaptured], None] = lambda _: None
) -> Iterator[Tuple[int, bytes]]:
    """The address and bytes of the writable anonymous memory that is not all zeros, in overlapping pieces.

    A region ends where it cannot be read. `on_absent` is told if that is because the core lacks it.
    """
    zeros = bytes(_PIECE + _OVERLAP)
    for region in memory.regions:
        if "w" not in region.permissions or region.path:
            continue
        for start in range(region.start, region.end, _PIECE):
            try:
                data = memory.read(start, min(_PIECE + _OVERLAP, region.end - start))
            except Unreadable as failure:
                if isinstance(failure, NotCaptured):
                    on_absent(failure)
                break
            if not zeros.startswith(data):
                yield start, data


def positions(data: bytes, needle: bytes) -> Iterator[int]:
    position = data.find(needle)
    while position >= 0:
        yield position
        position = data.find(needle, position + 1)


def nonzero_words(memory: Memory, start: int, end: int) -> Iterator[Tuple[int, int]]:
    """The address and value of each aligned word from `start` up to `end`."""
    word = memory.arch.word
    start = round_up(start, word)
    values = memory.words(start, (end - start) // word)
    return ((start + word * index, value) for index, value in enumerate(values) if value)
