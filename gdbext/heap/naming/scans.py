"""How the kernel is to scan a block of a given type."""

from typing import Iterator, Optional, Tuple

from gdbext.cdata import layouts
from gdbext.cdata.types import Type
from gdbext.heap.kernel.tables import MOST_SLOTS, Scan

ARRAY_OF_WORDS = Scan(fold_end=MOST_SLOTS << 4, stride=1, span=1)
_WORTH_FOLDING = 512
_LARGEST_UNTYPED_RECORD = 256  # bigger blocks of no known type are taken for arrays
_LONGEST_TAIL = 32  # words past the end of a type that still get a step of their own


def scan_for(type_: Optional[Type], is_array: bool, size: int, word: int) -> Scan:
    """How positions reduce to slots, so that all elements of an array share their paths."""
    if type_ is None or not type_.size:
        if size > (_LARGEST_UNTYPED_RECORD if type_ is None else 16 * _LARGEST_UNTYPED_RECORD):
            return ARRAY_OF_WORDS
        return Scan(span=size // word)
    if is_array:
        if type_.size % word or type_.kind in ("integer", "float"):
            return Scan()
        stride = min(type_.size // word, MOST_SLOTS)
        return Scan(fold_end=MOST_SLOTS << 4, stride=stride, span=stride)
    span = min(type_.size // word + _LONGEST_TAIL, MOST_SLOTS)
    start, length, stride = max(_arrays(type_, 0, word, 0), key=lambda found: found[1], default=(0, 0, 0))
    if layouts.is_open_ended(type_) and length < _WORTH_FOLDING:
        tail = type_.fields[-1]
        start, length, stride = tail.offset, MOST_SLOTS * word << 3, max(tail.type.target.size, word)
    if not length or (start | stride) % word or start + stride > span * word:
        return Scan(span=span)
    end = min((start + length) // word, MOST_SLOTS << 4)
    return Scan(fold_start=start // word, fold_end=end, stride=stride // word, span=span)


def _arrays(type_: Type, offset: int, word: int, depth: int) -> Iterator[Tuple[int, int, int]]:
    """The offset, length and stride of each large array in it."""
    if type_.size < _WORTH_FOLDING or depth > layouts.DEEPEST:
        return
    if type_.kind == "array":
        element = type_.target
        while element.kind == "array":
            element = element.target
        yield offset, type_.size, max(element.size, word)
    elif type_.kind == "struct":
        for field in type_.fields:
            yield from _arrays(field.type, offset + field.offset, word, depth + 1)
