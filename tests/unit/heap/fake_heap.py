"""A main arena of x86-64 glibc, laid out by hand."""

from gdbext.heap.analysis import Heap
from gdbext.heap.glibc import image
from gdbext.heap.naming.hints import HeapHints
from tests.support.fake_debugger import FakeDebugger
from tests.support.fakes import FakeMemory, FakeProcess

LIBC, HEAP, STACK, SIZE = 0x7F0000000000, 0x10000000, 0x7FF000000000, 0x10000
_TOP, _LAST_BIN, _NEXT, _SYSTEM_MEMORY = 96, 2128, 2160, 2184


class _AllPagesUsed:
    def __init__(self, pid):
        self.close = lambda: None

    def used(self, start, end, private_only):
        return [(start, end - start)]


class FakeHeap(FakeProcess):
    def __init__(self, monkeypatch, *types):
        super().__init__(*types)
        monkeypatch.setattr(image, "PageMap", _AllPagesUsed)
        self._top = HEAP
        self.memory = FakeMemory(
            {self.START: bytes(self.SIZE), **dict.fromkeys((HEAP, LIBC, STACK), bytes(SIZE))},
            paths={self.START: "/program", LIBC: "/libc.so.6"},
        )

    def put(self, address, value):
        self.write(address, value.to_bytes(8, "little"))

    def malloc(self, type_, /, **values):
        chunk, size = self._top, max(32, type_.size + 23 & ~15)
        self._top += size
        self.put(chunk + 8, size | 1)
        self.set(type_, chunk + 16, **values)
        return chunk + 16

    def analysed(self):
        self.put(self._top + 8, HEAP + SIZE - self._top | 1)
        for offset, value in {_TOP: self._top, _NEXT: LIBC, _SYSTEM_MEMORY: SIZE}.items():
            self.put(LIBC + offset, value)
        for link in (0, 8):
            self.put(LIBC + _LAST_BIN + link, LIBC + _LAST_BIN - 16)
        return Heap(self.target(FakeDebugger()), HeapHints())
