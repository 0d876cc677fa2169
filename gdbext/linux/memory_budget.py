"""How much memory we may use: the least that the host and every cgroup above us have left."""

import contextlib
import re
from typing import Dict, Iterator, List, NamedTuple, Tuple, Union

from gdbext.base import units
from gdbext.base.errors import UsageError
from gdbext.linux import cgroups
from gdbext.linux.procfs import text_of

_STRICT_OVERCOMMIT = "2"


class Room(NamedTuple):
    bytes: int  # what the kernel can hand out without waiting for a disk, swapping or killing
    unwritten_bytes: int  # more that it can once they are written out
    where: str

    @property
    def once_written(self) -> int:
        return self.bytes + self.unwritten_bytes


class _Version(NamedTuple):
    limits: Tuple[Tuple[str, str], ...]  # the file of a limit, and that of the use which it limits
    cached: Tuple[str, ...]  # in memory.stat
    unwritten: Tuple[str, ...]


_V1 = _Version(
    (
        ("memory.limit_in_bytes", "memory.usage_in_bytes"),
        ("memory.memsw.limit_in_bytes", "memory.memsw.usage_in_bytes"),
    ),
    ("total_active_file", "total_inactive_file"),
    ("total_dirty", "total_writeback"),
)
_V2 = _Version(
    (("memory.max", "memory.current"), ("memory.high", "memory.current")),
    ("active_file", "inactive_file"),
    ("file_dirty", "file_writeback"),
)
_UNLIMITED = 1 << 62


def _numbers(path: str) -> Dict[str, int]:
    return {name: int(value) for name, value in re.findall(r"^([^\s:]+):? +(\d+)", text_of(path), re.M)}


class OomKills:
    """Those in a process's own cgroup."""

    def __init__(self, pid: int) -> None:
        names = {True: "memory.oom_control", False: "memory.events"}
        files = (f"{folder}/{names[is_v1]}" for folder, is_v1 in cgroups.above(pid, "memory"))
        self._file = next((file for file in files if "oom_kill" in _numbers(file)), "")

    def count(self) -> int:
        """0 once the cgroup is gone, and before Linux 4.13."""
        return _numbers(self._file).get("oom_kill", 0)


def host_room() -> Room:
    kilobytes = _numbers("/proc/meminfo")
    # Before Linux 3.14 the kernel makes no estimate of its own.
    free = kilobytes.get("MemAvailable", kilobytes["MemFree"] + kilobytes["Inactive(file)"])
    unwritten = min(free, kilobytes["Dirty"] + kilobytes["Writeback"])
    room = Room((free - unwritten) * 1024, unwritten * 1024, "on this host")
    if text_of("/proc/sys/vm/overcommit_memory") == _STRICT_OVERCOMMIT:  # then the daemon's malloc fails
        unpromised = (kilobytes["CommitLimit"] - kilobytes["Committed_AS"]) * 1024
        return min(room, Room(max(0, unpromised), 0, "below this host's commit limit"))
    return room


class Cgroups:
    """Those above a process that limit its memory."""

    def __init__(self, pid: Union[int, str] = "self") -> None:
        above = ((folder, _V1 if is_v1 else _V2) for folder, is_v1 in cgroups.above(pid, "memory"))
        self._limited = [each for each in above if any(_rooms_of(*each))]

    def rooms(self) -> List[Room]:
        return [room for each in self._limited for room in _rooms_of(*each)]

    def tightest(self) -> Room:
        return min([host_room(), *self.rooms()])


def _rooms_of(folder: str, version: _Version) -> Iterator[Room]:
    stat = _numbers(f"{folder}/memory.stat")
    cached = sum(stat.get(name, 0) for name in version.cached)
    unwritten = min(cached, sum(stat.get(name, 0) for name in version.unwritten))
    for limit_file, use_file in version.limits:
        with contextlib.suppress(ValueError):  # no such limit here
            # Version 1 also tells of the limits above a container, which it cannot see.
            inherited = stat.get("hierarchical_memory_limit") if version.limits[0][0] == limit_file else None
            limit = min(int(text_of(f"{folder}/{limit_file}")), inherited or _UNLIMITED)
            if limit < _UNLIMITED:
                free = max(0, limit - int(text_of(f"{folder}/{use_file}")) + cached - unwritten)
                yield Room(free, unwritten, f"below {folder}/{limit_file}")


def room() -> Room:
    return Cgroups().tightest()


def fits(size: int) -> bool:
    """Half is left to the daemon, and to the work that follows."""
    return size <= room().bytes // 2


def require(size: int, purpose: str, advice: str) -> None:
    left = room()
    if left.once_written < size:
        raise UsageError(
            f"there is too little memory {purpose}: that needs {units.size(size)}, and "
            f"{units.size(left.once_written)} is left {left.where}",
            advice,
        )
