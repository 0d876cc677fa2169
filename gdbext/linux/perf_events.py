"""Tracepoints of one process, as perf events. The probes leave its code when these close, however that happens."""

import contextlib
import errno
import fcntl
import mmap
import os
import re
import resource
import struct
from typing import Dict, Iterator, List, NamedTuple, Sequence, Set, Tuple

from gdbext.base.errors import UsageError
from gdbext.linux import procfs, syscalls

FORK, SAMPLE = 7, 9  # kinds of record
# A sample has: pid and tid, time, id, call chain, the probe's values, registers, and the top of the stack.
_SAMPLE_TYPE = 0x2 | 0x4 | 0x40 | 0x20 | 0x400 | 0x1000 | 0x2000
_TRACEPOINT, _MONOTONIC = 2, 1
_DISABLED, _INHERIT, _TASK, _NO_KERNEL_CHAIN, _USE_CLOCK, _ONLY_THREADS, _UNTIL_EXEC = (
    1 << n for n in (0, 1, 13, 21, 25, 35, 36)
)
_SHARES_MEMORY = "clone_flags & 256 && !(clone_flags & 65536)"  # CLONE_VM without CLONE_THREAD
_ENABLE, _DISABLE, _SET_OUTPUT, _SET_FILTER = 0x2400, 0x2401, 0x2405, 0x40082406
_ATTRIBUTES = struct.Struct("IIQQQQQIIQQQQIi")
_HEAD, _TAIL = 1024, 1032
_ALL_RINGS, _SMALLEST_RING = 1 << 25, 1 << 18
_ROOM_FOR_A_RECORD = 1 << 13
_ROUNDS = 3
_OTHER_FILES = 256


class Wanted(NamedTuple):
    events: Sequence[int]  # tracefs's ids
    filter: str
    registers: Sequence[int]  # by perf's numbers
    stack_bytes: int
    births: int = 0  # the id of task_newtask, if children that share the process's memory are to be followed


def cpus() -> List[int]:
    """All that are online, as a thread may be moved to any."""
    spans = re.findall(r"(\d+)(?:-(\d+))?", procfs.text_of("/sys/devices/system/cpu/online"))
    return [cpu for first, last in spans for cpu in range(int(first), int(last or first) + 1)]


def allow_descriptors(count: int) -> bool:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = count + _OTHER_FILES
    try:
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, needed), max(hard, needed)))
    except (ValueError, OSError):
        return False
    return True


class Events:
    """One for each tracepoint, thread and CPU, which later threads inherit; and one ring for each CPU.

    Never the `uprobe` PMU: inheriting from that makes the daemon's pthread_create fail.
    """

    def __init__(self, wanted: Wanted) -> None:
        self.wanted, self._cpus = wanted, cpus()
        self._descriptors: Dict[int, int] = {}  # the tracepoint of each
        self._rings: Dict[int, Tuple[int, mmap.mmap]] = {}
        self._ring_bytes = max(_SMALLEST_RING, _ALL_RINGS >> (len(self._cpus) - 1).bit_length())
        self._flags = _DISABLED | _INHERIT | _NO_KERNEL_CHAIN | _USE_CLOCK
        self._flags |= _UNTIL_EXEC if wanted.births else _ONLY_THREADS
        self._events = [*wanted.events, *filter(None, [wanted.births])]

    @property
    def births(self) -> int:
        """As wanted, where the kernel can let go of a child when it runs another program."""
        return self.wanted.births if self._flags & _UNTIL_EXEC else 0

    def follow(self, pid: int) -> None:
        """A thread that starts meanwhile inherits only some, so it gets its own too, and may report twice."""
        covered: Set[int] = set()
        for _ in range(_ROUNDS):
            with contextlib.suppress(UsageError):  # it has ended
                new = set(procfs.thread_ids(pid)) - covered
                allow_descriptors(len(self._descriptors) + len(new) * len(self._cpus) * len(self._events))
                for tid in new:
                    self.add_thread(tid)
                covered |= new
        self.start()

    def add_thread(self, tid: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            for cpu in self._cpus:
                for event in self._events:
                    self._add(tid, cpu, event)

    def _add(self, tid: int, cpu: int, event: int) -> None:
        descriptor = self._open(tid, cpu, event)
        self._descriptors[descriptor] = event
        condition = _SHARES_MEMORY if event == self.wanted.births else self.wanted.filter
        fcntl.ioctl(descriptor, _SET_FILTER, condition.encode() + b"\0")
        if cpu in self._rings:
            fcntl.ioctl(descriptor, _SET_OUTPUT, self._rings[cpu][0])
        else:
            self._rings[cpu] = descriptor, mmap.mmap(descriptor, mmap.PAGESIZE + self._ring_bytes)

    def _open(self, tid: int, cpu: int, event: int) -> int:
        wanted = self.wanted
        flags = self._flags | _TASK * (event == wanted.events[0])
        attributes = _ATTRIBUTES.pack(
            *(_TRACEPOINT, _ATTRIBUTES.size, event, 1, _SAMPLE_TYPE, 0, flags, 0, 0, 0, 0, 0),
            *(sum(1 << number for number in wanted.registers), wanted.stack_bytes, _MONOTONIC),
        )
        try:
            return syscalls.open_perf_event(attributes, tid, cpu)
        except OSError as error:
            if error.errno != errno.EINVAL or not self._flags & (_ONLY_THREADS | _UNTIL_EXEC):
                raise
        self._flags &= ~(_ONLY_THREADS | _UNTIL_EXEC)  # before Linux 5.13, children inherit for good
        return self._open(tid, cpu, event)

    def start(self) -> None:
        for descriptor in self._descriptors:
            fcntl.ioctl(descriptor, _ENABLE)

    def stop(self) -> int:
        """How many samples there have been, lost or not. The probes go on costing until `close`."""
        for descriptor in self._descriptors:
            fcntl.ioctl(descriptor, _DISABLE)
        return sum(struct.unpack("Q", os.read(descriptor, 8))[0] for descriptor in self._descriptors)

    def drain(self) -> Iterator[Tuple[bytes, bool]]:
        """The new records of each ring, and whether it was so full that others may have been lost."""
        start, size = mmap.PAGESIZE, self._ring_bytes
        for _, ring in self._rings.values():
            head, tail = struct.unpack_from("QQ", ring, _HEAD)
            if head != tail:
                first = start + tail % size
                data = ring[first : first + head - tail]
                data += ring[start : start + head - tail - len(data)]
                struct.pack_into("Q", ring, _TAIL, head)
                yield data, struct.unpack_from("Q", ring, _HEAD)[0] - tail > size - _ROOM_FOR_A_RECORD

    def close(self) -> None:
        """Each probe takes the kernel a while to remove, so they go in the order given: the most called first."""
        while self._rings:
            self._rings.popitem()[1][1].close()
        for event in self._events:
            for descriptor in [each for each, own in self._descriptors.items() if own == event]:
                del self._descriptors[descriptor]
                os.close(descriptor)
