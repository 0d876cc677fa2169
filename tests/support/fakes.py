"""Memory made of byte strings, for tests that need no process."""

from gdbext.arch.base import X86_64
from gdbext.base.errors import Unreadable
from gdbext.cdata.memory import Memory, Region


class FakeMemory(Memory):
    def __init__(self, segments, arch=X86_64):
        """`segments` maps start addresses to contents."""
        self.segments = {start: bytearray(data) for start, data in segments.items()}
        super().__init__(arch, [Region(start, start + len(data), "rw-") for start, data in segments.items()])

    def _read_some(self, address, size):
        region = self.region_at(address)
        if region is None:
            raise Unreadable(address)
        offset = address - region.start
        return bytes(self.segments[region.start][offset : offset + size])
