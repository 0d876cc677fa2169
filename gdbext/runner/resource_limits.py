"""Keeping gdb within the memory and the disk that the host can spare."""

import contextlib
import os
import resource
import stat
from typing import BinaryIO, Iterator, Optional

from gdbext.base import disk_reserve, units
from gdbext.base.errors import UsageError
from gdbext.elf.core import DELETED
from gdbext.linux import memory_budget, procfs, scratch

MB = 10**6
ELSEWHERE = (
    "Stream a snapshot with `gdbext snapshot --stream -p PID -o FILE`, and read it on another host with -c."
)
_LEAST_PAGED = 20 * MB  # gdb's start, and enough cache to work in
_LEAST_CONTROLLING = 150 * MB  # a gdb that waits for the disk would hold up the daemon's threads
_LAST_RESERVE = 3 * MB
_GDB_ITSELF = 250 * MB
_LARGEST_PAGING_FILE = 1 << 36
_FASTEST_GROWTH = 2000 * MB  # in a second
_SHORTEST_INTERVAL, _LONGEST_INTERVAL = 0.01, 0.2
_WORTH_WATCHING = MB


def _working_bytes(data_bytes: int) -> int:
    """For gdb and the tables of a target that holds this much, if it is all in the smallest of blocks."""
    return _GDB_ITSELF + data_bytes * 3 // 4


def needs_paging(data_bytes: int) -> bool:
    return not memory_budget.fits(_working_bytes(data_bytes))


def require_room(data_bytes: int, copied_bytes: int, controls: bool, advice: str) -> None:
    """Before the daemon is touched."""
    memory_budget.require(_LEAST_CONTROLLING if controls else _LEAST_PAGED, "to run gdb here", advice)
    if not controls and needs_paging(data_bytes):
        scratch.disk_file(
            copied_bytes + _working_bytes(data_bytes), "what does not fit in memory", advice
        ).close()


def paging_file() -> BinaryIO:
    file = scratch.disk_file(_GDB_ITSELF, "what does not fit in memory")
    limits = [resource.getrlimit(kind)[0] // 4 for kind in (resource.RLIMIT_AS, resource.RLIMIT_FSIZE)]
    room = scratch.free_space(file.fileno()) or _LARGEST_PAGING_FILE
    file.truncate(min(_LARGEST_PAGING_FILE, room, *(limit for limit in limits if limit > 0)))
    return file


class Shortage(UsageError):
    pass


class MemoryShortage(Shortage):
    pass


class Watch:
    """Nothing inside gdb can bound what it takes, so the launcher looks on and ends it in time."""

    def __init__(self, is_paged: bool) -> None:
        self._cgroups = memory_budget.Cgroups()
        self._floor = max(
            _LAST_RESERVE, 0 if is_paged else min(self._cgroups.tightest().bytes // 8, 1000 * MB)
        )
        self.interval = _SHORTEST_INTERVAL

    def look(self, gdb: int) -> Optional[Shortage]:
        room = self._cgroups.tightest()
        for path in _own_files(gdb):
            with contextlib.suppress(OSError), open(path, "rb") as file:
                if (disk_reserve.room_above(file.fileno()) or 0) < 0:
                    return Shortage(
                        "gdbext stopped its work so as not to fill the disk that holds its temporary files",
                        f"Set TMPDIR to a folder on a disk with room. {ELSEWHERE}",
                    )
                if room.unwritten_bytes > room.bytes:
                    os.fdatasync(file.fileno())
        spare = room.bytes - self._floor
        self.interval = min(max(spare / _FASTEST_GROWTH, _SHORTEST_INTERVAL), _LONGEST_INTERVAL)
        # The kernel's counts lag, so one low reading proves nothing.
        rooms = (room, self._cgroups.tightest()) if spare < 0 else (room,)
        left = max(each.once_written for each in rooms)
        if left >= self._floor:
            return None
        return MemoryShortage(
            f"gdbext stopped its work so as not to take the last {units.size(left)} of memory {room.where}",
            ELSEWHERE,
        )


def _own_files(pid: int) -> Iterator[str]:
    """The large ones with no name that it writes to."""
    with contextlib.suppress(UsageError):
        for path in (f"/proc/{pid}/fd/{number}" for number in procfs.numbered(pid, "fd")):
            with contextlib.suppress(OSError):
                is_ours = os.readlink(path).endswith(DELETED) and os.lstat(path).st_mode & stat.S_IWUSR
                if is_ours and os.stat(path).st_blocks * 512 > _WORTH_WATCHING:
                    yield path
