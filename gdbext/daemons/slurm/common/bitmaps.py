"""Slurm's bitmaps."""

import re
import struct
from typing import Iterable, List, NamedTuple, Optional

from gdbext.base import units
from gdbext.base.problems import Damaged
from gdbext.cdata.memory import INTEGER_FORMATS, Memory

MAGICS = (0x42434445, 0x42434446)  # on the heap; on a stack
MOST_BITS = 1 << 26
_ONES = re.compile("1+")


class Bitmap(NamedTuple):
    size: int
    bits: int  # bit n of this number is bit n of the bitmap

    def indices(self) -> List[int]:
        return indices(self.bits)

    def ones(self) -> int:
        return ones(self.bits)

    def __str__(self) -> str:
        return ranges(self.bits)


def indices(bits: int) -> List[int]:
    if not bits:
        return []
    lowest = (bits & -bits).bit_length() - 1
    found: List[int] = []
    for run in _ONES.finditer(bin(bits >> lowest)[:1:-1]):
        found += range(lowest + run.start(), lowest + run.end())
    return found


def ranges(bits: int) -> str:
    return units.ranges(indices(bits))


def ones(bits: int) -> int:
    return bin(bits).count("1")


def from_indices(numbers: Iterable[int]) -> int:
    return sum(1 << number for number in set(numbers))


class Bitmaps:
    def __init__(self, memory: Memory, word: int) -> None:
        self._memory = memory
        self._header = struct.Struct(f"<2{INTEGER_FORMATS[word]}")

    def read(self, address: int) -> Optional[Bitmap]:
        """None for NULL."""
        if not address:
            return None
        magic, size = self._header.unpack(self._memory.read(address, self._header.size))
        if magic not in MAGICS:
            raise Damaged(
                "bitmap-dangling", address, f"the bitmap at {address:#x} was freed, or is no bitmap"
            )
        if size > MOST_BITS:
            raise Damaged("absurd-count", address, f"the bitmap at {address:#x} claims {size:,} bits")
        data = self._memory.read(address + self._header.size, (size + 7) // 8)
        bits = int.from_bytes(data, "little")
        return Bitmap(size, bits & (1 << size) - 1 if bits.bit_length() > size else bits)

    def is_live(self, address: int) -> bool:
        """Freeing clears the magic, and so does the cache of freed bitmaps."""
        return self._header.unpack(self._memory.read(address, self._header.size))[0] in MAGICS

    def bits(self, address: int) -> int:
        """NULL counts as empty."""
        bitmap = self.read(address)
        return bitmap.bits if bitmap else 0
