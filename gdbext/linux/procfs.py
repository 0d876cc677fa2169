"""What /proc says about a live process."""

import functools
import os
import signal
import time
from typing import Dict, List, NamedTuple, Optional

from gdbext.arch.base import Arch
from gdbext.arch.processors import for_elf_machine
from gdbext.base.errors import GdbextError, Unreadable, UsageError
from gdbext.cdata.memory import Memory, Region, decode
from gdbext.elf.core import HUGE_PAGES, undeleted
from gdbext.linux import inner_ids

TICKS = os.sysconf("SC_CLK_TCK")  # in a second
_PAGE = os.sysconf("SC_PAGE_SIZE")
_BLOCK = 1 << 14
_CACHED_BLOCKS = 1 << 13
_PIECE = 1 << 14


def _contents(path: str, limit: int = -1) -> bytes:
    """A file object would double the cost, and a daemon may have ten thousand threads."""
    descriptor, pieces = os.open(path, os.O_RDONLY), []
    try:
        while limit:
            pieces.append(os.read(descriptor, limit if limit > 0 else _PIECE))
            limit = limit - len(pieces[-1]) if pieces[-1] else 0
    finally:
        os.close(descriptor)
    return b"".join(pieces)


def read(pid: int, name: str, limit: int = -1) -> bytes:
    try:
        return _contents(f"/proc/{pid}/{name}", limit)
    except OSError as error:
        raise cannot_open(pid, error) from None


def text_of(path: str) -> str:
    """A small file of the kernel's or the host's; empty if there is none."""
    try:
        return os.fsdecode(_contents(path)).strip()
    except OSError:
        return ""


def cannot_open(pid: int, error: OSError) -> UsageError:
    if isinstance(error, PermissionError):
        advice = f"Run gdbext as root. `gdbext doctor -p {pid}` says what stands in the way."
        return UsageError(f"not allowed to trace process {pid}", advice)
    return UsageError(f"there is no running process {pid}", "If the daemon crashed, open its core with -c.")


def exited(pid: int) -> UsageError:
    return UsageError(f"process {pid} has exited", "If it crashed, open its core with -c.")


def left_stopped(pid: int) -> UsageError:
    advice = f"`kill -CONT {pid}` lets it go on. The commands that only read work as it is."
    return UsageError(f"process {pid} is stopped, and is left so", advice)


def fields(pid: int, name: str) -> Dict[str, str]:
    """Of a file whose lines read `key: value`."""
    lines = os.fsdecode(read(pid, name)).split("\n")
    return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}


def status(pid: int, *keys: str) -> Dict[str, str]:
    """With `keys`, only those of them that it has, which is quicker."""
    if not keys:
        return fields(pid, "status")
    text = b"\n" + read(pid, "status")
    rests = ((key, text.partition(f"\n{key}:".encode())[2]) for key in keys)
    return {key: rest.partition(b"\n")[0].strip().decode() for key, rest in rests if rest}


def kilobytes(field: Optional[str]) -> int:
    """The bytes in a field such as `12 kB`."""
    return int(field.split()[0]) * 1024 if field else 0


class Stat(NamedTuple):
    name: str
    state: str
    parent: int
    cpu_seconds: float
    kernel_seconds: float  # of those
    threads: int
    start_ticks: int
    wait_status: Optional[int]  # once it has ended, until it is collected


def stat(pid: int, tid: Optional[int] = None) -> Stat:
    """Of the whole process, or of one thread."""
    name, _, rest = read(pid, f"task/{tid}/stat" if tid else "stat").partition(b"(")[2].rpartition(b") ")
    if not rest:
        raise exited(pid)
    state, *words = rest.decode().split()
    kernel = int(words[11]) / TICKS
    cpu_seconds = (int(words[10]) + int(words[11])) / TICKS
    ending = int(words[48]) if state == "Z" and len(words) > 48 else None
    return Stat(
        decode(name), state, int(words[0]), cpu_seconds, kernel, int(words[16]), int(words[18]), ending
    )


def system_call(tid: int) -> List[int]:
    """The number and six arguments; empty unless it sleeps in one."""
    return [int(word, 0) for word in text_of(f"/proc/{tid}/syscall").split()[:-2] if word != "-1"]


def call_registers(tid: int, arch: Arch) -> Optional[Dict[str, int]]:
    """Those that the kernel shows of a sleeping thread. None if it runs, or has ended."""
    try:
        *call, sp, pc = (int(word, 0) for word in read(tid, "syscall").split())
    except (GdbextError, ValueError):
        return None
    return {**dict(zip(arch.system_call, call)), arch.sp: sp, arch.pc: pc}


def kernel_function(tid: int) -> str:
    """That it sleeps in, if the kernel tells."""
    return text_of(f"/proc/{tid}/wchan").lstrip("0")


def run_seconds(tid: int) -> float:
    """A thread's CPU time, finer than `stat` has it where the kernel keeps that."""
    nanoseconds = text_of(f"/proc/{tid}/schedstat").partition(" ")[0]
    return int(nanoseconds) / 1e9 if nanoseconds.strip("0") else time.monotonic()


def is_pending(status: Dict[str, str], *signals: int) -> bool:
    pending = int(status["ShdPnd"], 16) | int(status["SigPnd"], 16)
    return any(pending >> number - 1 & 1 for number in signals)


def is_stopped(pid: int) -> bool:
    """By a signal, or about to be."""
    now = status(live_thread(pid))
    return now["State"][0] == "T" or is_pending(now, signal.SIGSTOP)


def numbered(pid: int, folder: str) -> List[int]:
    """In the kernel's order."""
    try:
        return list(map(int, os.listdir(f"/proc/{pid}/{folder}")))
    except OSError as error:
        raise cannot_open(pid, error) from None


def process_ids() -> List[int]:
    return [int(entry) for entry in os.listdir("/proc") if entry.isdecimal()]


def thread_ids(pid: int) -> List[int]:
    """The eldest first. That is not by number, as ids wrap round on a host that has been up for long."""
    return numbered(pid, "task")


def state(tid: int) -> str:
    """The kernel's letter; X for a thread that is gone."""
    try:
        return stat(tid, tid).state
    except UsageError:
        return "X"


def has_ended(tid: int) -> bool:
    return state(tid) in "ZX"


def has_memory(pid: int) -> bool:
    """A process loses it a moment before it is seen to have ended."""
    try:
        return bool(read(live_thread(pid), "maps", 1))
    except UsageError:
        return False


def wait_status(pid: int) -> Optional[int]:
    try:
        return stat(pid).wait_status
    except UsageError:
        return None


def live_thread(pid: int) -> int:
    """The pid, unless the main thread has ended: /proc then shows the memory and files under the others only."""
    for tid in [pid] if not has_ended(pid) else thread_ids(pid):
        if not has_ended(tid):
            return tid
    raise exited(pid)


def inner_id(status: Dict[str, str]) -> int:
    """The pid or tid as the process knows it, which differs in a container."""
    if "NSpid" in status:  # from Linux 4.1
        return int(status["NSpid"].split()[-1])
    return inner_ids.of(int(status["Tgid"]), int(status["Pid"]))


def tracer_of(pid: int) -> int:
    """The thread that traces the process, or 0."""
    return int(status(live_thread(pid))["TracerPid"])


def arch(pid: int) -> Arch:
    return for_elf_machine(int.from_bytes(read(pid, "exe", 20)[18:], "little")).with_page(_PAGE)


@functools.lru_cache(maxsize=None)
def host_arch() -> Arch:
    return arch(os.getpid())


def root(pid: int) -> str:
    """What to put before a path that /proc shows for the process, to reach that file from here."""
    # Within our own mount namespace the paths are ours, even if the process is in a chroot.
    is_inside = os.readlink(f"/proc/{pid}/ns/mnt") != os.readlink("/proc/self/ns/mnt")
    return f"/proc/{pid}/root" if is_inside else ""


class Mapping(NamedTuple):
    start: int
    end: int
    permissions: str  # as in "rw-"
    is_shared: bool
    file_offset: int
    inode: int
    name: str  # a path, a label such as "[heap]", or ""

    def link(self, pid: int) -> str:
        """Opens the mapped file even if it is deleted, but only for root."""
        return f"/proc/{pid}/map_files/{self.start:x}-{self.end:x}"


def mappings(pid: int) -> List[Mapping]:
    return list(map(_mapping, read(pid, "maps").split(b"\n")[:-1]))


@functools.lru_cache(maxsize=1 << 16)  # few change between two looks
def _mapping(line: bytes) -> Mapping:
    span, flags, offset, _, inode, *name = os.fsdecode(line).split(None, 5)
    start, end = span.split("-")
    path = name[0].replace("\\012", "\n") if name else ""
    if undeleted(path) == HUGE_PAGES and flags[3] != "s":
        path, offset, inode = "", "0", "0"
    return Mapping(
        int(start, 16), int(end, 16), flags[:3], flags[3] == "s", int(offset, 16), int(inode), path
    )


def regions(pid: int) -> List[Region]:
    return [
        Region(m.start, m.end, m.permissions, m.name if m.name.startswith("/") else "", m.file_offset)
        for m in mappings(pid)
    ]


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
