"""libglobus_common's callback queues and handle table, found by their shape, as the library is stripped."""

import contextlib
import struct
from typing import Dict, Iterator, List, NamedTuple, Optional, Set, Tuple

from gdbext.arch.x86_64 import X86_64
from gdbext.base.errors import UnknownLayout, Unreadable
from gdbext.cdata.memory import Memory
from gdbext.cdata.scan import nonzero_words
from gdbext.cdata.types import unknown_layout
from gdbext.elf.modules import Module
from gdbext.target.target import Target

RECORD_BYTES = 104
RECORDS_IN_A_POOL = 32
# A record, a table entry with its chunk header, and a slot of the table.
BYTES_PER_HANDLE = RECORD_BYTES + 32 + 8
TIMED, READY = 1, 2  # the queue that a record is in; 0 is none

_GLOBAL_SPACE_HANDLE = -2
_TABLE_STEP = 100
_MOST_QUEUED = 100000
_SPACE = struct.Struct("<i4xQi4xQ8xQQQ")  # handle, heap, next_slot, max_len, cmp_func, ready head and tail
_TABLE = struct.Struct("<QiiQQ")  # table, next_slot, table_size, inactive, destructor
_ENTRY = struct.Struct("<iiQQ")  # index, ref, value, pnext
_RECORD = struct.Struct("<i4xQQqq16xiii4x16xQQ")


class Callback(NamedTuple):
    address: int
    handle: int
    function: int
    argument: int
    due_seconds: int
    due_nanoseconds: int
    periodic: int
    queue: int
    running: int
    space: int
    next: int

    @property
    def due_at(self) -> float:
        return self.due_seconds + self.due_nanoseconds / 1e9


class HandleTable(NamedTuple):
    holder: int  # the static that points at it
    address: int
    slots: int
    next_slot: int
    size: int
    inactive: int


class Handles(NamedTuple):
    total: int
    running: List[Callback]
    # Those neither queued nor running: for each function, how many and the last. The most come first.
    spent: List[Tuple[int, Callback]]


def read_callback(memory: Memory, address: int) -> Callback:
    return Callback(address, *_RECORD.unpack(memory.read(address, RECORD_BYTES)))


def queued(memory: Memory, space: int) -> List[Callback]:
    """The timed queue, then the ready one."""
    _, heap, next_slot, _, _, address, _ = _SPACE.unpack(memory.read(space, _SPACE.size))
    entries = memory.words(heap + 8, min(max(next_slot - 1, 0), _MOST_QUEUED))
    found = [read_callback(memory, memory.word(entry + 8)) for entry in entries]
    seen: Set[int] = set()
    while address and address not in seen and len(seen) < _MOST_QUEUED:
        seen.add(address)
        found.append(read_callback(memory, address))
        address = found[-1].next
    return found


class Callbacks:
    def __init__(self, target: Target) -> None:
        self.memory = target.memory
        if target.arch is not X86_64:
            raise unknown_layout(f"the callback records of an {target.arch.name} SEG are not known")
        self._library = next(iter(target.modules.named("libglobus_common")), target.modules.executable)
        statics = list(_statics(self.memory, self._library)) if self._library else []
        self.space = next((address for address, word in statics if self._is_space(address, word)), 0)
        if not self.space:
            raise UnknownLayout(
                "nothing in libglobus_common's data has the shape of the global callback space",
                "The SEG was starting or exiting, or this is a release that gdbext does not know.",
            )
        tables = filter(None, (self._table_at(address, word) for address, word in statics))
        # Other tables have the same shape. One that was never used is told from them by nothing.
        self.table = next(filter(self._holds_callbacks, tables), None)
        self.queued = queued(self.memory, self.space)
        self.handles = self._count_handles()

    def _is_space(self, address: int, word: int) -> bool:
        if word & 0xFFFFFFFF != _GLOBAL_SPACE_HANDLE & 0xFFFFFFFF:
            return False
        with contextlib.suppress(Unreadable):
            _, heap, next_slot, room, compare, _, tail = _SPACE.unpack(self.memory.read(address, _SPACE.size))
            pointers = self.memory.is_readable(heap) and self.memory.is_readable(tail)
            return bool(pointers and 1 <= next_slot <= room and self._library and compare in self._library)
        return False

    def _table_at(self, holder: int, address: int) -> Optional[HandleTable]:
        if not self.memory.region_at(address):
            return None
        with contextlib.suppress(Unreadable):
            slots, next_slot, size, inactive, destructor = _TABLE.unpack(
                self.memory.read(address, _TABLE.size)
            )
            if (
                1 <= next_slot <= size
                and size % _TABLE_STEP == 0
                and self._library
                and destructor in self._library
            ):
                return HandleTable(holder, address, slots, next_slot, size, inactive)
        return None

    def _holds_callbacks(self, table: HandleTable) -> bool:
        with contextlib.suppress(Unreadable):
            first = self.memory.words(table.slots + 8, min(table.next_slot - 1, _TABLE_STEP))
            for entry in filter(None, (*first, table.inactive)):
                if read_callback(self.memory, self.memory.word(entry + 8)).space == self.space:
                    return True
        return False

    def records(self) -> Iterator[int]:
        """The address of the record of each handle."""
        if self.table:
            windows = _Windows(self.memory, _ENTRY)
            for first in range(1, self.table.next_slot, 1 << 16):
                count = min(1 << 16, self.table.next_slot - first)
                for entry in filter(None, self.memory.words(self.table.slots + 8 * first, count)):
                    yield windows.unpack(entry)[2]

    def _count_handles(self) -> Handles:
        windows = _Windows(self.memory, _RECORD)
        total, running = 0, []
        counts: Dict[int, int] = {}
        last = {}
        for address in self.records():
            total += 1
            _, function, _, _, _, _, queue, is_running, _, _ = windows.unpack(address)
            if is_running:
                running.append(read_callback(self.memory, address))
            elif not queue:
                counts[function] = counts.get(function, 0) + 1
                last[function] = address
        spent = [
            (counts[function], read_callback(self.memory, address)) for function, address in last.items()
        ]
        return Handles(total, running, sorted(spent, reverse=True))

    def registered(self) -> List[Callback]:
        """With one for all the spent handles of a function."""
        return [*self.queued, *self.handles.running, *(callback for _, callback in self.handles.spent)]

    def released(self) -> Iterator[Callback]:
        """Records whose handles are gone, which keep their function and argument until they are used again."""
        entry = self.table.inactive if self.table else 0
        for _ in range(_TABLE_STEP):
            if not entry:
                return
            _, _, address, entry = _ENTRY.unpack(self.memory.read(entry, _ENTRY.size))
            yield read_callback(self.memory, address)


def _statics(memory: Memory, module: Module) -> Iterator[Tuple[int, int]]:
    for region in memory.regions:
        if region.start in module and "w" in region.permissions:
            yield from nonzero_words(memory, region.start, min(region.end, module.end))


class _Windows:
    """Reads neighbouring structs from one large read, as a leaking SEG has millions."""

    def __init__(self, memory: Memory, layout: struct.Struct) -> None:
        self._memory = memory
        self._layout = layout
        self._start, self._last, self._data = 0, -1, b""

    def unpack(self, address: int) -> Tuple[int, ...]:
        if not self._start <= address <= self._last:
            region, size = self._memory.region_at(address), self._layout.size
            try:
                self._start = address & ~0xFFF
                self._data = self._memory.read(
                    self._start, min(1 << 16, region.end - self._start if region else 0)
                )
            except Unreadable:
                self._data = b""
            if address + size > self._start + len(self._data):
                self._start, self._data = address, self._memory.read(address, size)
            self._last = self._start + len(self._data) - size
        return self._layout.unpack_from(self._data, address - self._start)
