"""A stretch of time in which every allocation of some sizes is seen, and which ends with a snapshot.

A block that is in use in that snapshot is then the last one seen at its address: to make another there, of the same
size, malloc would have had to pass a probe. So `free` needs none, and nothing is written into the block.
"""

import contextlib
import math
import struct
import threading
import time
from typing import Dict, Iterator, List, Optional, Tuple, Union

from gdbext.arch.base import Arch
from gdbext.cdata import ranges
from gdbext.cdata.ranges import Range
from gdbext.linux import perf_events, procfs
from gdbext.linux.perf_events import Events
from gdbext.tracing.call_stacks import Sample, Stack
from gdbext.tracing.probes.children import Family
from gdbext.tracing.probes.unwinding import CHAIN_AT, Unwinder

DRAIN_SECONDS = 0.004
_HEADER = struct.Struct("IHH")
_START = struct.Struct(
    "8xIIQQQ8xQ"
)  # pid, tid, time, the event's id, the chain's length, and its first address
_ALL_UNWOUND, _THINNING = 2000, 64
_MOST_RECORDS, _MOST_BLOCKS = 10_000, 500_000
_SETTLING_SECONDS = 0.01

# A time, an address, a size field and the record.
_Event = Tuple[int, int, int, bytes]


class Window:
    def __init__(
        self,
        events: Events,
        pid: int,
        arch: Arch,
        unwinder: Unwinder,
        nested: List[Range],
        room: Optional[int],
    ) -> None:
        """`room` is how many samples may be taken. `nested` is the code whose own calls do not count."""
        self._events, self._unwinder, self._nested, self._room = events, unwinder, nested, room
        self._word, self._births = arch.word, events.wanted.births
        self._family = Family({pid, procfs.inner_id(procfs.status(pid))})
        self._strangers: List[
            Tuple[int, _Event]
        ] = []  # of other processes, whose birth another CPU may yet report
        self._values = struct.Struct(
            f"<4xH6xQ8x2{arch.word_format}"
        )  # the tracepoint, the function, the block and its size field
        self._is_nested: Dict[int, bool] = {}
        # By address, the latest. Its record is unwound only when that is needed, and None stands for no sample.
        self._blocks: Dict[int, Tuple[int, int, Union[bytes, Stack, None]]] = {}
        self._records = self._received = self._freed = 0
        self._lost_until = 0.0
        self._sampling_until = math.inf
        self.matching_calls = self.taken = self.new_threads = self.lost_events = 0

    @property
    def is_full(self) -> bool:
        return len(self._blocks) >= _MOST_BLOCKS

    def end_sampling(self) -> None:
        self._sampling_until = min(self._sampling_until, time.monotonic() * 1e9)

    def has_seen(self, address: int) -> bool:
        return address in self._blocks

    def drain(self) -> None:
        self._take(self._read())

    def _read(self) -> List[bytes]:
        rings = list(self._events.drain())
        if any(has_overflowed for _, has_overflowed in rings):
            self._lost_until = time.monotonic() * 1e9
        return [data for data, _ in rings]

    def _take(self, rings: List[bytes]) -> None:
        decoded, pids = [each for data in rings for each in self._decoded(data)], self._family.pids
        found = sorted(event for pid, event in self._strangers + decoded if pid in pids)
        self._strangers = [each for each in decoded if each[0] not in pids] if self._events.births else []
        blocks = self._blocks
        for at, address, chunk, record in found:
            earlier = blocks.get(address)
            if earlier and earlier[0] > at:  # it came late, from another CPU
                continue
            if earlier and earlier[2]:
                self._count_freed(earlier[2])
            is_taken = at < self._sampling_until and self.taken != self._room
            self.taken += is_taken
            self._records += is_taken
            blocks[address] = at, chunk, record if is_taken else None
        self.matching_calls += len(found)
        if self._records > _MOST_RECORDS:
            self._unwind_all()

    def _decoded(self, data: bytes) -> Iterator[Tuple[int, _Event]]:
        at, last, last_source = 0, (0, 0, 0), (0, 0)
        while at < len(data):
            kind, _, size = _HEADER.unpack_from(data, at)
            start, at = at, at + size
            if kind != perf_events.SAMPLE:
                if kind == perf_events.FORK:
                    self.new_threads += 1
                    self._family.note_birth(data, start)
                continue
            self._received += 1
            pid, tid, time_, event, frames, pc = _START.unpack_from(data, start)
            tracepoint, function, address, chunk = self._values.unpack_from(
                data, start + CHAIN_AT + 8 * frames
            )
            if tracepoint == self._births:
                if self._events.births:
                    self._family.note_sharing(pid, tid)
                continue
            if pc not in self._is_nested:
                self._is_nested[pc] = bool(ranges.holding(self._nested, pc))
            # One allocator may jump to another, and a thread may have two events for one probe.
            is_repeated = (tid, address, pc) == last and (event, function) != last_source
            if address and not (is_repeated or self._is_nested[pc]):
                last, last_source = (tid, address, pc), (event, function)
                yield pid, (time_, address, chunk & ~7, data[start:at])

    def _unwound(self, record: bytes, calls: int = 1) -> Stack:
        stack = self._unwinder.of(record)
        stack.calls += calls
        stack.samples += 1
        return stack

    def _count_freed(self, sample: Union[bytes, Stack]) -> None:
        """Those that last are all unwound. Of the rest, a few say enough."""
        if isinstance(sample, bytes):
            self._records -= 1
            self._freed += 1
            if self._freed <= _ALL_UNWOUND or self._room is not None:
                self._unwound(sample)
            elif not self._freed % _THINNING:
                self._unwound(sample, _THINNING)

    def _unwind_all(self) -> None:
        for address, (at, chunk, sample) in self._blocks.items():
            if isinstance(sample, bytes):
                self._blocks[address] = at, chunk, self._unwound(sample)
        self._records = 0

    @contextlib.contextmanager
    def drained_meanwhile(self) -> Iterator[None]:
        """For the snapshot. Later blocks are no samples, but still show which earlier ones were freed."""
        self.end_sampling()
        is_over = threading.Event()

        def keep_draining() -> None:
            while not is_over.wait(DRAIN_SECONDS):
                self.drain()

        thread = threading.Thread(target=keep_draining)
        thread.start()
        try:
            yield
            time.sleep(_SETTLING_SECONDS)  # a thread that was paused inside malloc has yet to reach the probe
        finally:
            is_over.set()
            thread.join()

    def close(self) -> None:
        """The rings are gone afterwards."""
        count, last = self._events.stop(), self._read()
        self._events.close()
        self._take(last)
        self.lost_events = max(count - self._received, 0)
        if self.lost_events and not self._lost_until:
            self._lost_until = time.monotonic() * 1e9

    def samples(self) -> Tuple[List[Sample], List[Sample]]:
        """Those whose fate a snapshot settles, and those that a lost event may have replaced."""
        self._unwind_all()
        sure: List[Sample] = []
        unsure: List[Sample] = []
        for address, (at, chunk, stack) in self._blocks.items():
            if isinstance(stack, Stack):
                sample = Sample(stack, address, chunk - 2 * self._word, 0, chunk, b"")
                (unsure if self.lost_events and at < self._lost_until else sure).append(sample)
        return sure, unsure
