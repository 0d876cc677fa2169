"""A target's address space, read as bytes."""

import abc
import bisect
import struct
from typing import Any, List, NamedTuple, Optional, Sequence, Tuple

from gdbext.arch.base import Arch
from gdbext.base.errors import Unreadable

INTEGER_FORMATS = {1: "B", 2: "H", 4: "I", 8: "Q"}
LARGEST_READ = 1 << 30
_TEXT_START = struct.Struct("32s")


class Region(NamedTuple):
    start: int
    end: int
    permissions: str  # as in "rw-"
    path: str = ""  # the mapped file; "" for anonymous memory
    file_offset: int = 0

    @property
    def size(self) -> int:
        return self.end - self.start


class Memory(abc.ABC):
    def __init__(self, arch: Arch, regions: Sequence[Region]) -> None:
        self.arch = arch
        self.regions: List[Region] = sorted(regions)
        self._starts = [region.start for region in self.regions]

    @abc.abstractmethod
    def _read_some(self, address: int, size: int) -> bytes:
        """From 1 to `size` bytes at `address`, or Unreadable."""

    def read(self, address: int, size: int) -> bytes:
        if not 0 < size <= LARGEST_READ:
            if size == 0:
                return b""
            raise Unreadable(address, f"a length of {size:,} bytes is not plausible")
        data = self._read_some(address, size)
        if len(data) == size:
            return data
        pieces, done = [data], len(data)
        while done < size:
            pieces.append(self._read_some(address + done, size - done))
            done += len(pieces[-1])
        return b"".join(pieces)

    def region_at(self, address: int) -> Optional[Region]:
        index = bisect.bisect_right(self._starts, address) - 1
        return self.regions[index] if index >= 0 and address < self.regions[index].end else None

    def is_readable(self, address: int, size: int = 1) -> bool:
        try:
            self.read(address, size)
        except Unreadable:
            return False
        return True

    def integer(self, address: int, size: int, signed: bool = False) -> int:
        return int.from_bytes(self.read(address, size), "little", signed=signed)

    def integers(self, address: int, size: int, count: int) -> Tuple[int, ...]:
        """`count` unsigned integers of `size` bytes each."""
        data = self.read(address, size * count)
        return struct.unpack(f"<{count}{INTEGER_FORMATS[size]}", data)

    def word(self, address: int) -> int:
        return int.from_bytes(self.read(address, self.arch.word), "little")

    def words(self, address: int, count: int) -> Tuple[int, ...]:
        return self.integers(address, self.arch.word, count)

    def unpack_each(self, layout: struct.Struct, addresses: Sequence[int]) -> List[Tuple[Any, ...]]:
        """For very many records. Unreadable if any is."""
        return [layout.unpack(self.read(address, layout.size)) for address in addresses]

    def texts(self, addresses: Sequence[int], limit: int = 4096) -> List[str]:
        """As `text`, for very many, of which most are short and alike."""
        wanted = list(filter(None, addresses))
        try:
            starts = [row[0].partition(b"\0")[0] for row in self.unpack_each(_TEXT_START, wanted)]
        except Unreadable:  # one may end just before its mapping does
            return [self.text(address, limit) for address in addresses]
        short = {start: decode(start) for start in set(starts) if len(start) < _TEXT_START.size}
        found = iter(
            [short[start] if start in short else self.text(at, limit) for start, at in zip(starts, wanted)]
        )
        return (
            list(found) if len(wanted) == len(addresses) else [next(found) if at else "" for at in addresses]
        )

    def c_string(self, address: int, limit: int = 4096) -> bytes:
        """The bytes before the first NUL, or the first `limit` of them."""
        found, step = b"", 64
        while len(found) < limit:
            piece = self._read_some(address + len(found), min(step, limit - len(found)))
            end = piece.find(b"\0")
            if end >= 0:
                return found + piece[:end]
            found += piece
            step *= 4
        return found

    def text(self, address: int, limit: int = 4096) -> str:
        """A C string as text; "" for NULL."""
        return decode(self.c_string(address, limit)) if address else ""


def decode(data: bytes) -> str:
    """Target bytes as text. Invalid UTF-8 stays visible as escapes; renderers deal with control codes."""
    return data.decode("utf-8", "backslashreplace")
