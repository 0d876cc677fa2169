"""Moving pages from the process to the core file: through RAM that was touched beforehand, or streamed."""

import abc
import contextlib
import ctypes
import mmap
import os
import threading
import time
from typing import Callable, Iterator, List, NamedTuple, Sequence, Tuple

from gdbext.target import scratch, syscalls
from gdbext.target.snapshot.pages import PAGE
from gdbext.target.syscalls import Span

Piece = Tuple[int, int, int]  # an address, a length, and its offset in the core file

_HUGE_PAGE = 1 << 21
_BATCH_BYTES = 1 << 22
_MOST_WORKERS = 4  # more do not help, as memory bandwidth runs out
_PROBES = 4


class Batch(NamedTuple):
    """What one system call reads."""

    position: int  # the bytes in all batches before it
    size: int
    pieces: List[Piece]


def batches(pieces: Sequence[Piece]) -> Iterator[Batch]:
    position, size = 0, 0
    batch: List[Piece] = []
    for address, length, offset in pieces:
        while length:
            part = min(length, _BATCH_BYTES - size)
            batch.append((address, part, offset))
            address, length, offset, size = address + part, length - part, offset + part, size + part
            if size == _BATCH_BYTES or len(batch) == syscalls.MOST_SPANS:
                yield Batch(position, size, batch)
                position, size, batch = position + size, 0, []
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

    def write(self, position: int, file: int, batch: Batch) -> None:
        for _, length, offset in batch.pieces:
            scratch.write_sparse(file, self.view[position : position + length], offset)
            position += length


class Copier(abc.ABC):
    name: str
    _buffer: _Buffer

    def __init__(self, file: int) -> None:
        self._file = file

    @abc.abstractmethod
    def copy(self, pid: int, pieces: Sequence[Piece]) -> None:
        """The part that needs the process stopped."""

    @abc.abstractmethod
    def finish(self) -> None:
        """The part that does not."""

    @abc.abstractmethod
    def _rehearse(self, pid: int, batch: Batch) -> float:
        """Copy a batch of the running process, to no effect. Returns how many could be copied at once."""

    def swap_in(self, pid: int, pieces: Sequence[Piece]) -> None:
        """Reading a page that is in swap waits for the disk, so that is done while the process still runs."""
        for batch in batches(pieces):
            self._buffer.fill(0, pid, batch)

    def least_seconds(self, pid: int, pieces: Sequence[Piece]) -> float:
        """How long `copy` would take if all went as fast as the best of a few trials."""
        everything = list(batches(pieces))
        rates = []
        for batch in everything[:: max(1, len(everything) // _PROBES)]:
            started = time.perf_counter()
            at_once = self._rehearse(pid, batch)
            rates.append(at_once * batch.size / (time.perf_counter() - started))
        return sum(batch.size for batch in everything) / max(rates, default=1)


class ThroughRam(Copier):
    name = "ram"

    def __init__(self, file: int, expected_bytes: int) -> None:
        super().__init__(file)
        self._buffer = _Buffer(expected_bytes + expected_bytes // 4 + 8 * _BATCH_BYTES)
        self._buffer.touch(expected_bytes + _HUGE_PAGE)
        self._batches: List[Batch] = []
        self._workers = min(
            _MOST_WORKERS, len(os.sched_getaffinity(0)), 1 + expected_bytes // (4 * _BATCH_BYTES)
        )

    def _rehearse(self, pid: int, batch: Batch) -> float:
        self._buffer.fill(0, pid, batch)
        return self._workers

    def copy(self, pid: int, pieces: Sequence[Piece]) -> None:
        self._batches = list(batches(pieces))
        size = sum(batch.size for batch in self._batches)
        if size > self._buffer.size:  # it grew by much since we looked
            self._buffer = _Buffer(size)
        waiting = iter(self._batches)

        def work() -> None:
            for batch in waiting:
                self._buffer.fill(batch.position, pid, batch)

        _in_parallel(work, self._workers)

    def finish(self) -> None:
        for batch in self._batches:
            self._buffer.write(batch.position, self._file, batch)
            # The file may be in RAM too, and there must be room for one copy only.
            syscalls.advise(self._buffer.address + batch.position, batch.size, syscalls.MADV_DONTNEED)


class Streamed(Copier):
    name = "stream"

    def __init__(self, file: int) -> None:
        super().__init__(file)
        self._buffer = _Buffer(_BATCH_BYTES)

    def _rehearse(self, pid: int, batch: Batch) -> float:
        self._buffer.fill(0, pid, batch)
        scratch.write_sparse(self._file, self._buffer.view[: batch.size], 0)
        os.ftruncate(self._file, 0)
        return 1

    def copy(self, pid: int, pieces: Sequence[Piece]) -> None:
        for batch in batches(pieces):
            self._buffer.fill(0, pid, batch)
            self._buffer.write(0, self._file, batch)

    def finish(self) -> None:
        pass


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
