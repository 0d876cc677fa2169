"""An ELF core, from the kernel, gcore or our snapshot: its notes and its memory."""

import bisect
import itertools
import operator
import os
import struct
from typing import Any, Callable, Dict, List, NamedTuple, Optional, Sequence, Tuple

from gdbext.arch.base import Arch
from gdbext.arch.processors import for_elf_machine
from gdbext.base.errors import NotCaptured, Unreadable, UsageError
from gdbext.base.lazy import lazy
from gdbext.cdata import ranges
from gdbext.cdata.memory import Memory, Region, decode
from gdbext.elf import link_map, reader

NT_PRSTATUS, NT_PRPSINFO, NT_AUXV = 1, 3, 6
NT_SIGINFO, NT_FILE = 0x53494749, 0x46494C45
AT_PHDR = 3
AT_PAGESZ = 6
DELETED = " (deleted)"
HUGE_PAGES = "/anon_hugepage"  # what the kernel calls anonymous memory from its pool of them


def undeleted(path: str) -> str:
    """Without the kernel's mark for a file that was removed or replaced."""
    return path[: -len(DELETED)] if path.endswith(DELETED) else path


class CoreThread(NamedTuple):
    tid: int
    signal: int
    registers: Dict[str, int]
    notes: List[reader.Note]  # those that follow its NT_PRSTATUS: vector registers, siginfo, TLS


class Extent(NamedTuple):
    """Addresses whose bytes are in the core file."""

    start: int
    end: int
    offset: int


class CoreFile:
    def __init__(self, path: str, name: str = "") -> None:
        self.path = path
        self.name = name or path  # for messages: the user's name for a core that we unpacked
        self.elf = reader.Elf.open(path)
        if self.elf.type != reader.ET_CORE:
            raise UsageError(f"{self.name} is a program or library, not a core", "Give a program with -e.")
        self.arch = for_elf_machine(self.elf.machine)
        self.notes = list(self.elf.notes())
        self._loads = [s for s in self.elf.segments if s.type == reader.PT_LOAD and s.memory_size]
        promised = max((s.offset + s.file_size for s in self.elf.segments if s.file_size), default=0)
        self.missing_bytes = max(0, promised - len(self.elf.data))
        self.advice_if_cut = (
            "Raise the core size limit (LimitCORE=infinity, or coredump.conf) and free some disk."
        )
        self.auxv = parse_auxv(self.note(NT_AUXV), self.arch)
        self.arch = self.arch.with_page(self.auxv.get(AT_PAGESZ, 0))
        self.threads = self._read_threads()

    def note(self, note_type: int, owner: bytes = b"CORE") -> bytes:
        return next((note.data for note in self.notes if (note.owner, note.type) == (owner, note_type)), b"")

    @property
    def pid(self) -> int:
        offset = self.arch.prpsinfo_pid
        return int.from_bytes(self.note(NT_PRPSINFO)[offset : offset + 4], "little")

    @property
    def process_name(self) -> str:
        offset = self.arch.prpsinfo_name
        return decode(self.note(NT_PRPSINFO)[offset : offset + 16].partition(b"\0")[0])

    @property
    def executable(self) -> Optional[str]:
        """The path of the program, as the process knew it."""
        headers = self.auxv.get(AT_PHDR, 0)
        return next((r.path for r in self.mapped_files if r.start <= headers < r.end), None)

    def _read_threads(self) -> List[CoreThread]:
        arch = self.arch
        threads: List[CoreThread] = []
        for note in self.notes:
            is_status = (note.owner, note.type) == (b"CORE", NT_PRSTATUS)
            if is_status and len(note.data) >= arch.prstatus_registers + len(arch.registers) * arch.word:
                (signal,) = struct.unpack_from("<h", note.data, 12)
                (tid,) = struct.unpack_from("<i", note.data, arch.prstatus_pid)
                registers = arch.unpack_registers(note.data, arch.prstatus_registers)
                threads.append(CoreThread(tid, signal, registers, []))
            elif threads and note.type not in (NT_PRPSINFO, NT_AUXV, NT_FILE):
                threads[-1].notes.append(note)
        return threads

    @lazy
    def mapped_files(self) -> List[Region]:
        noted = [each for each in self._noted_files() if undeleted(each.path) != HUGE_PAGES]
        memory = CoreMemory(self, noted)
        if noted:
            return noted + link_map.omitted_code(memory, self.auxv)
        return link_map.mapped_files(memory, self.auxv, self.process_name)

    def _noted_files(self) -> List[Region]:
        data, word, letter = self.note(NT_FILE), self.arch.word, self.arch.word_format
        if len(data) < 2 * word:
            return []
        count, page = struct.unpack_from(f"<2{letter}", data)
        names_start = (2 + 3 * count) * word
        if names_start > len(data):
            return []
        spans = struct.iter_unpack(f"<3{letter}", data[2 * word : names_start])
        return [
            Region(start, end, "r--", os.fsdecode(name), pages * page)
            for (start, end, pages), name in zip(spans, data[names_start:].split(b"\0"))
            if start < end
        ]

    def regions(self, files: List[Region]) -> List[Region]:
        """Every mapping, including those of `files` for which gcore writes no segment."""
        files = sorted(files)
        file_starts = [file.start for file in files]
        regions = []
        for load in self._loads:
            flags = zip("rwx", (reader.PF_R, reader.PF_W, reader.PF_X))
            permissions = "".join(letter if load.flags & bit else "-" for letter, bit in flags)
            region = Region(load.address, load.address + load.memory_size, permissions)
            index = bisect.bisect_right(file_starts, load.address) - 1
            if index >= 0 and load.address < files[index].end:
                file = files[index]
                region = region._replace(
                    path=file.path, file_offset=file.file_offset + load.address - file.start
                )
            regions.append(region)
        dumped = ranges.merged(region[:2] for region in regions)
        return regions + [
            file._replace(start=start, end=end, file_offset=file.file_offset + start - file.start)
            for file in files
            for start, end in ranges.without([file[:2]], ranges.within(dumped, file.start, file.end))
        ]

    def zero_tails(self, mapped: List[Region]) -> List[Tuple[int, int]]:
        """The starts and ends of anonymous memory past the stored part of a segment, which ELF says is zero."""
        files = {file.start for file in mapped}
        return [
            (s.address + s.file_size, s.address + s.memory_size)
            for s in self._loads
            if 0 < s.file_size < s.memory_size and s.flags & reader.PF_W and s.address not in files
        ]

    def extents(self) -> List[Extent]:
        available = len(self.elf.data)
        sizes = ((s, min(s.file_size, s.memory_size, available - s.offset)) for s in self._loads)
        return sorted(Extent(s.address, s.address + size, s.offset) for s, size in sizes if size > 0)


def parse_auxv(data: bytes, arch: Arch) -> Dict[int, int]:
    pairs = struct.iter_unpack(f"<2{arch.word_format}", data[: len(data) - len(data) % (2 * arch.word)])
    return dict(pairs)


class CoreMemory(Memory):
    """The core is mapped, never copied. Read-only data that it omits comes from the mapped files."""

    def __init__(self, core: CoreFile, files: Optional[List[Region]] = None) -> None:
        files = core.mapped_files if files is None else files
        super().__init__(core.arch, core.regions(files))
        self.core = core
        self.extents = core.extents()
        self.file_contents: Callable[[Region], Optional[reader.Buffer]] = lambda region: None
        self._extent_starts = [extent.start for extent in self.extents]
        self._zero_tails = core.zero_tails(files)
        self._data = core.elf.data
        self._recent: Tuple[int, int, int] = (0, 0, 0)

    def read(self, address: int, size: int) -> bytes:
        start, end, offset = self._recent
        if start <= address <= address + size <= end:
            offset += address - start
            return self._data[offset : offset + size]
        return super().read(address, size)

    def unpack_each(self, layout: struct.Struct, addresses: Sequence[int]) -> List[Tuple[Any, ...]]:
        """With no step in Python for each."""
        if addresses:  # most often they are all in one arena
            lowest = min(addresses)
            index = bisect.bisect_right(self._extent_starts, lowest) - 1
            if index >= 0 and max(addresses) + layout.size <= self.extents[index].end:
                shifted = map((self.extents[index].offset - self.extents[index].start).__add__, addresses)
                return list(map(layout.unpack_from, itertools.repeat(self._data), shifted))
        limits = [-1, *(end - layout.size for _, end, _ in self.extents)]
        shifts = [0, *(offset - start for start, _, offset in self.extents)]
        places = list(map(bisect.bisect_right, itertools.repeat(self._extent_starts), addresses))
        if any(map(operator.gt, addresses, map(limits.__getitem__, places))):
            return super().unpack_each(layout, addresses)
        offsets = map(operator.add, addresses, map(shifts.__getitem__, places))
        return list(map(layout.unpack_from, itertools.repeat(self._data), offsets))

    def text(self, address: int, limit: int = 4096) -> str:
        start, end, offset = self._recent
        if start <= address < end - limit:
            offset += address - start
            terminator = self._data.find(b"\0", offset, offset + limit)
            if terminator >= 0:
                return self._data[offset:terminator].decode("utf-8", "backslashreplace")
        return super().text(address, limit)

    def _read_some(self, address: int, size: int) -> bytes:
        index = bisect.bisect_right(self._extent_starts, address) - 1
        if index >= 0 and address < self.extents[index].end:
            start, end, offset = self._recent = self.extents[index]
            offset += address - start
            return self._data[offset : offset + min(size, end - address)]
        return self._read_omitted(address, size)

    def _read_omitted(self, address: int, size: int) -> bytes:
        region = self.region_at(address)
        if region is None or region.permissions == "---":
            raise Unreadable(address)
        for start, end in self._zero_tails:
            if start <= address < end:
                return bytes(min(size, end - address))
        contents = self.file_contents(region) if "w" not in region.permissions else None
        offset = region.file_offset + address - region.start
        if contents is not None and offset < len(contents):
            return contents[offset : offset + min(size, region.end - address)]
        if self.core.missing_bytes:
            raise NotCaptured(address, "the core is truncated", self.core.advice_if_cut)
        if region.path:
            advice = "Run gdbext on the daemon's host, or give a copy of its files with --sysroot."
            raise NotCaptured(address, f"the core leaves it to {region.path}, which is not here", advice)
        if "w" not in region.permissions:
            raise Unreadable(address)
        raise NotCaptured(
            address, "the core omits it", "Set /proc/PID/coredump_filter to 0x37 for the next core."
        )
