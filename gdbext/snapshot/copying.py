"""Moving pages from the process to the core file: through RAM that was touched beforehand, or streamed."""

import abc
import contextlib
import ctypes
import mmap
import os
import threading
import time
from typing import Callable, Dict, Iterator, List, NamedTuple, Sequence, Tuple

from gdbext.cdata import ranges
from gdbext.cdata.ranges import Range
from gdbext.linux import memory_budget, syscalls
from gdbext.linux.scratch import Writer
from gdbext.linux.syscalls import Span
from gdbext.snapshot.pages import PAGE

Piece = Tuple[int, int, int]  # an address, a length, and its offset in the core file

_HUGE_PAGE = 1 << 21
_BATCH_BYTES = 1 << 22
_STREAMED_BYTES, _COMPARED_BYTES = 1 << 19, 1 << 17
_MOST_WORKERS = 4  # more do not help, as memory bandwidth runs out
_PROBES = 4


class Batch(NamedTuple):
    """What one system call reads."""

    position: int  # the bytes in all batches before it
    size: int
    pieces: List[Piece]


def batches(pieces: Sequence[Piece], limit: int = _BATCH_BYTES, grain: int = _BATCH_BYTES) -> Iterator[Batch]:
    """Pieces are cut where their offset is a multiple of `grain`, whatever comes before them."""
    position, size = 0, 0
    batch: List[Piece] = []
    for address, length, offset in pieces:
        while length:
            part = min(length, grain - offset % grain)
            if size + part > limit or len(batch) == syscalls.MOST_SPANS:
                yield Batch(position, size, batch)
                position, size, batch = position + size, 0, []
            batch.append((address, part, offset))
            address, length, offset, size = address + part, length - part, offset + part, size + part
    if batch:
        yield Batch(position, size, batch)


class _Buffer:
    def __init__(self, size: int) -> None:
        self.size = size
        self._map = mmap.mmap(-1, size + _HUGE_PAGE, mmap.MAP_PRIVATE)
        start = ctypes.addressof(ctypes.c_char.from_buffer(self._map))
        self.address = start + -start % _HUGE_PAGE
        self.view = memoryview(self._map)[self.address - start :]
        with contextlib.suppress(OSError):
            syscalls.advise(self.address, size, syscalls.MADV_HUGEPAGE)

    def touch(self, size: int) -> None:
        """Page faults would otherwise triple the pause."""
        self.view[:size:PAGE] = bytes(len(range(0, size, PAGE)))

    def fill(self, position: int, pid: int, batch: Batch) -> None:
        """Pages that cannot be read, such as a device's or those past the end of a file, become zeros."""
        spans: List[Span] = [(address, length) for address, length, _ in batch.pieces]
        destination, first = self.address + position, 0
        end = destination + batch.size
        while destination < end:
            done = syscalls.read_spans(pid, spans[first:], destination)
            if not done:
                done = PAGE
                ctypes.memset(destination, 0, PAGE)
            destination += done
            while destination < end and done >= spans[first][1]:
                done, first = done - spans[first][1], first + 1
            spans[first] = (spans[first][0] + done, spans[first][1] - done)

    def parts(self, position: int, batch: Batch) -> Iterator[Tuple[memoryview, int]]:
        """What was read of each piece, and its offset in the file."""
        for _, length, offset in batch.pieces:
            yield self.view[position : position + length], offset
            position += length


class Copier(abc.ABC):
    name: str
    _buffer: _Buffer

    def __init__(self, writer: Writer) -> None:
        self._writer = writer

    @abc.abstractmethod
    def prepare(self, pid: int, pieces: Sequence[Piece]) -> None:
        """What shortens the pause, while the process still runs."""

    @abc.abstractmethod
    def copy(self, pid: int, pieces: Sequence[Piece]) -> None:
        """The part that needs the process stopped. If called again, only the last counts."""

    @abc.abstractmethod
    def finish(self) -> None:
        """The part that does not."""

    @abc.abstractmethod
    def _batches(self, pieces: Sequence[Piece]) -> Iterator[Batch]: ...

    @abc.abstractmethod
    def _rehearse(self, pid: int, batch: Batch) -> float:
        """Copy a batch of the running process, to no effect. Returns how many could be copied at once."""

    def least_seconds(self, pid: int, pieces: Sequence[Piece]) -> float:
        """How long `copy` would take if all went as fast as the best of a few trials."""
        size, rates, next_trial = sum(length for _, length, _ in pieces), [], 0
        for batch in self._batches(pieces):
            if batch.position >= next_trial:
                started, next_trial = time.perf_counter(), next_trial + size // _PROBES
                at_once = self._rehearse(pid, batch)
                rates.append(at_once * batch.size / (time.perf_counter() - started))
        return size / max(rates, default=1)


class ThroughRam(Copier):
    name = "ram"

    def __init__(self, writer: Writer, expected_bytes: int, swaps_in: bool) -> None:
        super().__init__(writer)
        self._buffer = _Buffer(expected_bytes + expected_bytes // 4 + 8 * _BATCH_BYTES)
        self._buffer.touch(expected_bytes + _HUGE_PAGE)
        self._swaps_in = swaps_in
        self._copied: List[Batch] = []
        self._workers = min(
            _MOST_WORKERS, len(os.sched_getaffinity(0)), 1 + expected_bytes // (4 * _BATCH_BYTES)
        )

    def _batches(self, pieces: Sequence[Piece]) -> Iterator[Batch]:
        return batches(pieces)

    def _rehearse(self, pid: int, batch: Batch) -> float:
        self._buffer.fill(0, pid, batch)
        return self._workers

    def prepare(self, pid: int, pieces: Sequence[Piece]) -> None:
        """Reading a page that is in swap waits for the disk."""
        for batch in self._batches(pieces) if self._swaps_in else ():
            self._buffer.fill(0, pid, batch)

    def copy(self, pid: int, pieces: Sequence[Piece]) -> None:
        self._copied = list(self._batches(pieces))
        size = sum(batch.size for batch in self._copied)
        if size > self._buffer.size:  # it grew by much since we looked
            if not memory_budget.fits(size):
                raise MemoryError
            self._buffer = _Buffer(size)
        waiting = iter(self._copied)

        def work() -> None:
            for batch in waiting:
                self._buffer.fill(batch.position, pid, batch)

        _in_parallel(work, self._workers)

    def finish(self) -> None:
        for batch in self._copied:
            for data, offset in self._buffer.parts(batch.position, batch):
                self._writer.write_sparse(data, offset)
            # The file may be in RAM too, and there must be room for one copy only.
            syscalls.advise(self._buffer.address + batch.position, batch.size, syscalls.MADV_DONTNEED)


class Streamed(Copier):
    """Writes everything while the process runs, and in the pause only what has changed: a disk may be slow."""

    name = "stream"

    def __init__(self, writer: Writer) -> None:
        super().__init__(writer)
        self._buffer = _Buffer(_STREAMED_BYTES)
        self._digests: Dict[int, Tuple[int, int]] = {}  # by offset, the length and hash of what the file has
        self._written: List[Range] = []
        self._wanted: List[Range] = []

    def _batches(self, pieces: Sequence[Piece]) -> Iterator[Batch]:
        return batches(pieces, _STREAMED_BYTES, _COMPARED_BYTES)

    def _read(self, pid: int, batch: Batch) -> Iterator[Tuple[memoryview, int, Tuple[int, int]]]:
        self._buffer.fill(0, pid, batch)
        for data, offset in self._buffer.parts(0, batch):
            yield data, offset, (len(data), hash(data.tobytes()))

    def _rehearse(self, pid: int, batch: Batch) -> float:
        list(self._read(pid, batch))
        return 1

    def prepare(self, pid: int, pieces: Sequence[Piece]) -> None:
        self._pass(pid, pieces, self._writer.write_sparse)
        self._writer.flush()

    def copy(self, pid: int, pieces: Sequence[Piece]) -> None:
        self._pass(pid, pieces, self._writer.write)

    def _pass(self, pid: int, pieces: Sequence[Piece], write: Callable[[memoryview, int], None]) -> None:
        earlier, self._digests = self._digests, {}
        self._wanted = ranges.merged((offset, offset + length) for _, length, offset in pieces)
        self._written += self._wanted
        for batch in self._batches(pieces):
            for data, offset, digest in self._read(pid, batch):
                if earlier.pop(offset, None) != digest:
                    write(data, offset)
                self._digests[offset] = digest

    def finish(self) -> None:
        for start, end in ranges.without(ranges.merged(self._written), self._wanted):
            self._writer.erase(start, end)


def _in_parallel(work: Callable[[], None], workers: int) -> None:
    failures: List[Exception] = []

    def guarded() -> None:
        try:
            work()
        except Exception as failure:
            failures.append(failure)

    helpers = []
    with contextlib.suppress(RuntimeError):  # no more threads are to be had, so fewer do the work
        for _ in range(workers - 1):
            helper = threading.Thread(target=guarded)
            helper.start()
            helpers.append(helper)
    guarded()
    for helper in helpers:
        helper.join()
    if failures:
        raise failures[0]
