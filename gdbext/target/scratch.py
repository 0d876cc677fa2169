"""Large files with no name, which the kernel removes however we end, and whether there is room for them."""

import contextlib
import os
import re
import tempfile
from typing import BinaryIO, Iterator, Optional, Union

from gdbext import units
from gdbext.errors import UsageError
from gdbext.target import syscalls
from gdbext.target.procfs import text_of

_BLOCK = 1 << 16
_ZEROS = bytes(_BLOCK)
_CGROUPS = "/sys/fs/cgroup"
# The folder, the limit, the use, and the part of the use that the kernel can take back.
_CGROUP_V1 = ("/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_(?:in)?active_file")
_CGROUP_V2 = ("", "memory.max", "memory.current", "(?:in)?active_file")


def available_memory() -> int:
    """What we may still use without swapping: the least that the host and our cgroups allow."""
    return max(0, min([host_room(), *cgroup_room("self")]))


def host_room() -> int:
    available = re.search(r"^MemAvailable: +(\d+)", text_of("/proc/meminfo"), re.M)
    return int(available.group(1)) * 1024 if available else 0


def cgroup_room(pid: Union[int, str]) -> Iterator[int]:
    """What each of a process's cgroups that has a limit still allows."""
    for controllers, path in re.findall(r"^\d+:([^:]*):(/.*)", text_of(f"/proc/{pid}/cgroup"), re.M):
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, limit_file, use_file, cache = _CGROUP_V1 if controllers else _CGROUP_V2
        names = path.rstrip("/").split("/")
        for depth in range(len(names), 0, -1):
            folder = _CGROUPS + mount + "/".join(names[:depth])
            with contextlib.suppress(ValueError):  # no limit at this level
                room = int(text_of(f"{folder}/{limit_file}")) - int(text_of(f"{folder}/{use_file}"))
                yield room + sum(
                    map(int, re.findall(rf"^{cache} (\d+)", text_of(f"{folder}/memory.stat"), re.M))
                )


def fits_in_memory(size: int) -> bool:
    """Half is left to the daemon, and to the analysis that follows."""
    return size <= available_memory() // 2


def free_space(file: int) -> Optional[int]:
    """None where the file system does not say."""
    if syscalls.is_in_ram(file):
        in_ram = available_memory() // 2
        status = os.fstatvfs(file)
        return min(in_ram, status.f_bavail * status.f_frsize) if status.f_blocks else in_ram
    status = os.fstatvfs(file)
    return status.f_bavail * status.f_frsize if status.f_blocks else None


def unnamed_file(data_bytes: int, apparent_bytes: int) -> BinaryIO:
    """In RAM if that is safe even with its holes filled, which reading them does there. Else on a disk."""
    if fits_in_memory(apparent_bytes):
        with contextlib.suppress(OSError):
            # Its name must be its own, as files are told apart by what their links in /proc say.
            return open(syscalls.memory_file(f"gdbext-{os.urandom(6).hex()}"), "r+b", buffering=0)
    chosen = os.environ.get("TMPDIR")
    folders = [chosen] if chosen else ["/var/tmp", "/tmp"]
    for folder in folders:
        with contextlib.suppress(OSError), tempfile.TemporaryFile(dir=folder, prefix="gdbext-") as file:
            room = free_space(file.fileno())
            if room is None or room > data_bytes:
                return open(os.dup(file.fileno()), "r+b", buffering=0)
    raise UsageError(
        f"there is no room for a temporary copy of {units.size(data_bytes)}, in memory or in {' or '.join(folders)}",
        "Set TMPDIR to a folder on a disk with room.",
    )


def path_of(file: BinaryIO) -> str:
    """By which gdb can open it while we hold it."""
    return f"/proc/{os.readlink('/proc/self')}/fd/{file.fileno()}"


def write_all(file: int, data: Union[bytes, memoryview], offset: int) -> None:
    rest = memoryview(data)
    while rest:
        written = os.pwrite(file, rest, offset)
        rest, offset = rest[written:], offset + written


def write_sparse(file: int, data: memoryview, offset: int) -> None:
    """Blocks of zeros stay holes."""
    start = 0
    for block in range(0, len(data), _BLOCK):
        if _ZEROS.startswith(data[block : block + _BLOCK]):
            write_all(file, data[start:block], offset + start)
            start = block + _BLOCK
    write_all(file, data[start:], offset + start)
