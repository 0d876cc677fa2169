"""Which pages of a process hold data, so that the rest need not be copied."""

import contextlib
import ctypes
import fcntl
import os
import re
import stat
import struct
from typing import Iterator, List, NamedTuple, Optional, Set

from gdbext.elf.core import DELETED
from gdbext.linux import procfs
from gdbext.linux.procfs import Mapping
from gdbext.linux.syscalls import SEEK_DATA, SEEK_HOLE, Span

PAGE = os.sysconf("SC_PAGE_SIZE")
# A file mapping above this size is left to its file, unless the process has private changes in it.
_LARGEST_FILE_COPY = 1 << 26

_PAGEMAP_SCAN = 0xC0606610  # Linux 6.7
_IS_FILE, _IS_PRESENT, _IS_SWAPPED, _IS_ZERO_PAGE = 4, 8, 16, 32
_RUNS_PER_SCAN = 4096
_PAGES_PER_READ = 1 << 17
# The top byte of a pagemap entry: 0x80 present, 0x40 swapped, 0x20 belongs to a file or is shared.
_PRIVATE = bytes(bool(byte & 0xC0) and not byte & 0x20 for byte in range(256))
_ANY = bytes(bool(byte & 0xC0) for byte in range(256))


class Planned(NamedTuple):
    mapping: Mapping
    stored_bytes: int  # from its start, that the core stands for; what `spans` omit of them is zero
    spans: List[Span]


class PageMap:
    def __init__(self, pid: int) -> None:
        try:
            self._file: Optional[int] = os.open(f"/proc/{pid}/pagemap", os.O_RDONLY)
        except FileNotFoundError:  # a kernel without it: every page may hold data
            self._file = None
        except OSError as error:
            raise procfs.cannot_open(pid, error) from None
        self.can_scan = True
        self._runs = (ctypes.c_uint64 * (3 * _RUNS_PER_SCAN))()

    def close(self) -> None:
        if self._file is not None:
            os.close(self._file)

    def used(self, start: int, end: int, private_only: bool = True) -> List[Span]:
        """The pages in RAM or swap."""
        if self._file is None:
            return [(start, end - start)]
        if self.can_scan:
            try:
                return list(self._scan(self._file, start, end, private_only))
            except OSError:
                self.can_scan = False
        return list(self._read(self._file, start, end, private_only))

    def _scan(self, file: int, start: int, end: int, private_only: bool) -> Iterator[Span]:
        unwanted = _IS_ZERO_PAGE | (_IS_FILE if private_only else 0)
        masks = (unwanted, unwanted, _IS_PRESENT | _IS_SWAPPED, 0)
        while start < end:
            results = (ctypes.addressof(self._runs), _RUNS_PER_SCAN)
            request = bytearray(struct.pack("12Q", 96, 0, start, end, 0, *results, 0, *masks))
            count = fcntl.ioctl(file, _PAGEMAP_SCAN, request)
            runs = self._runs[: 3 * count]
            yield from ((first, last - first) for first, last in zip(runs[::3], runs[1::3]))
            start = runs[-2] if count == _RUNS_PER_SCAN else end

    def _read(self, file: int, start: int, end: int, private_only: bool) -> Iterator[Span]:
        for first in range(start // PAGE, end // PAGE, _PAGES_PER_READ):
            entries = os.pread(file, 8 * min(_PAGES_PER_READ, end // PAGE - first), 8 * first)
            for run in re.finditer(b"\1\1*", entries[7::8].translate(_PRIVATE if private_only else _ANY)):
                yield (first + run.start()) * PAGE, (run.end() - run.start()) * PAGE


def plan(pid: int, withheld: Set[int]) -> List[Planned]:
    """Every mapping, with what to copy of it. `withheld` holds the starts of those to copy nothing of."""
    with contextlib.closing(PageMap(pid)) as pagemap:
        return [
            Planned(mapping, 0, []) if mapping.start in withheld else _plan_one(pid, mapping, pagemap)
            for mapping in procfs.mappings(pid)
            if mapping.name != "[vsyscall]"
        ]


def _plan_one(pid: int, mapping: Mapping, pagemap: PageMap) -> Planned:
    start, size = mapping.start, mapping.end - mapping.start
    nothing, everything = Planned(mapping, 0, []), Planned(mapping, size, [(start, size)])
    if mapping.permissions[0] != "r" or mapping.name.startswith("[vvar"):
        return nothing
    if mapping.name == "[vdso]":
        return everything
    if not mapping.inode or (mapping.name == "/dev/zero" and not mapping.is_shared):
        return Planned(mapping, size, pagemap.used(start, mapping.end))
    is_writable = "w" in mapping.permissions
    if mapping.is_shared:
        if is_writable and (mapping.name.endswith(DELETED) or size <= _LARGEST_FILE_COPY):
            spans = _shared_data(pid, mapping)
            return Planned(mapping, size, pagemap.used(start, mapping.end, False) if spans is None else spans)
        return nothing
    if (is_writable and size <= _LARGEST_FILE_COPY) or pagemap.used(start, mapping.end):
        return everything
    # The first page of a program or library says which build it is.
    return nothing if mapping.file_offset else Planned(mapping, PAGE, [(start, PAGE)])


def _shared_data(pid: int, mapping: Mapping) -> Optional[List[Span]]:
    """Another process may have filled pages that this one never touched, and reading a hole would allocate it."""
    spans = []
    end = mapping.file_offset + mapping.end - mapping.start
    try:
        if not stat.S_ISREG(os.stat(mapping.link(pid)).st_mode):
            return None
        with open(mapping.link(pid), "rb", buffering=0) as file, contextlib.suppress(OSError):
            position = mapping.file_offset
            while position < end:
                first = file.seek(position, SEEK_DATA)  # fails after the last data
                position = min(end, -(-file.seek(first, SEEK_HOLE) // PAGE) * PAGE)
                first -= first % PAGE
                if first < end:
                    spans.append((mapping.start + first - mapping.file_offset, position - first))
    except OSError:  # only root may open it
        return None
    return spans


def not_to_be_dumped(pid: int) -> Set[int]:
    """The starts of the mappings that the process keeps out of cores, with MADV_DONTDUMP."""
    entries = re.findall(rb"^([0-9a-f]+)-.*?^VmFlags:([^\n]*)", procfs.read(pid, "smaps"), re.M | re.S)
    return {int(start, 16) for start, flags in entries if b"dd" in flags.split()}


def data_bytes(planned: List[Planned]) -> int:
    return sum(length for entry in planned for _, length in entry.spans)
