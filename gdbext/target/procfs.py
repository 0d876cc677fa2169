"""What /proc says about a live process."""

import os
from typing import Dict, List

from gdbext.errors import Unreadable, UsageError
from gdbext.target.arch import Arch, for_elf_machine
from gdbext.target.memory import Memory, Region

_BLOCK = 1 << 14
_CACHED_BLOCKS = 1 << 13


def read(pid: int, name: str, limit: int = -1) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb") as file:
            return file.read(limit)
    except OSError as error:
        raise cannot_open(pid, error) from None


def cannot_open(pid: int, error: OSError) -> UsageError:
    if isinstance(error, PermissionError):
        advice = f"Run gdbext as root. `gdbext doctor -p {pid}` says what stands in the way."
        return UsageError(f"not allowed to trace process {pid}", advice)
    return UsageError(f"there is no running process {pid}", "If the daemon crashed, open its core with -c.")


def status(pid: int) -> Dict[str, str]:
    lines = os.fsdecode(read(pid, "status")).split("\n")
    return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}


def arch(pid: int) -> Arch:
    return for_elf_machine(int.from_bytes(read(pid, "exe", 20)[18:], "little"))


def regions(pid: int) -> List[Region]:
    found = []
    for line in read(pid, "maps").split(b"\n")[:-1]:
        span, permissions, offset, _, _, *name = os.fsdecode(line).split(None, 5)
        start, end = (int(edge, 16) for edge in span.split("-"))
        path = name[0] if name and name[0].startswith("/") else ""
        found.append(Region(start, end, permissions[:3], path, int(offset, 16)))
    return found


class ProcessMemory(Memory):
    """The memory of a stopped process. It caches, so it must not outlive the stop."""

    def __init__(self, pid: int) -> None:
        super().__init__(arch(pid), regions(pid))
        try:
            self._file = open(f"/proc/{pid}/mem", "rb", buffering=0)  # noqa: SIM115
        except OSError as error:
            raise cannot_open(pid, error) from None
        self._blocks: Dict[int, bytes] = {}

    def _read_some(self, address: int, size: int) -> bytes:
        if size > _BLOCK:
            return self._read_uncached(address, size)
        offset = address % _BLOCK
        block = self._blocks.get(address - offset)
        if block is None:
            if len(self._blocks) >= _CACHED_BLOCKS:
                self._blocks.clear()
            try:
                block = self._read_uncached(address - offset, _BLOCK)
            except Unreadable:
                block = b""
            self._blocks[address - offset] = block
        return block[offset : offset + size] or self._read_uncached(address, size)

    def _read_uncached(self, address: int, size: int) -> bytes:
        # /proc/PID/mem would read through a guard page, where the daemon itself would fault.
        region = self.region_at(address)
        if region is None or region.permissions == "---":
            raise Unreadable(address)
        try:
            data = os.pread(self._file.fileno(), min(size, region.end - address), address)
        except (OSError, OverflowError):
            raise Unreadable(address, "the kernel refuses to read it") from None
        if not data:
            raise UsageError("the process exited while it was being read", "If it crashed, open its core.")
        return data
