"""How glibc's malloc rounds a request. A chunk is one word for its size, and then the usable bytes."""

from gdbext.cdata.ranges import round_up

ALIGNMENT = 16  # but 8 in a 32-bit glibc before 2.26, which only a walk of the heap can tell


def smallest_chunk(word: int) -> int:
    return 4 * word


def chunk_size(requested: int, word: int, alignment: int = ALIGNMENT) -> int:
    """What `malloc(requested)` takes from the heap."""
    return max(smallest_chunk(word), round_up(requested + word, alignment))


def usable_size(requested: int, word: int, alignment: int = ALIGNMENT) -> int:
    return chunk_size(requested, word, alignment) - word


def most_padding(usable: int, word: int) -> int:
    """How far below `usable` a request may lie and still be rounded up to it."""
    return ALIGNMENT - 1 if usable > usable_size(0, word) else usable
