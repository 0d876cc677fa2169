"""What the kernel knows about a process and a core does not hold. Field names are part of the snapshot format."""

import contextlib
import os
import re
import stat
import time
from typing import Dict, Iterator, List, NamedTuple, Optional

from gdbext.errors import UsageError
from gdbext.target import procfs
from gdbext.target.corefile import DELETED

_TICKS = os.sysconf("SC_CLK_TCK")
_KINDS = {
    stat.S_IFREG: "file",
    stat.S_IFDIR: "directory",
    stat.S_IFIFO: "pipe",
    stat.S_IFSOCK: "socket",
    stat.S_IFCHR: "device",
    stat.S_IFBLK: "device",
}


class FileStatus(NamedTuple):
    device: int
    inode: int
    size_bytes: int
    modified_at: float  # like every `_at`, in seconds since 1970


class OpenFile(NamedTuple):
    descriptor: int
    path: str  # or the kernel's label, as in `pipe:[4711]`
    kind: str  # "file", "directory", "pipe", "socket", "device" or "other"
    device: int
    inode: int
    size_bytes: int
    modified_at: float
    offset: int
    flags: int  # as given to open()
    deleted: bool
    at_path: Optional[FileStatus]  # what `path` names now; another inode after a rotation, None if nothing


class Limit(NamedTuple):
    soft: Optional[int]  # None is unlimited
    hard: Optional[int]


class ThreadFacts(NamedTuple):
    tid: int
    inner_tid: int  # as the process knows it, in mutex owners for one; differs only in a container
    name: str
    state: str  # the kernel's letter: R running, S asleep, D in uninterruptible I/O, T or t stopped
    cpu_seconds: float
    context_switches: int  # voluntary ones: it grows each time the thread goes to sleep
    waits_in: str  # the kernel function it sleeps in, if the kernel tells


class Child(NamedTuple):
    pid: int
    name: str
    state: str


class ProcessFacts(NamedTuple):
    pid: int
    host: str
    boot_id: str
    start_ticks: int  # with the pid and boot id, tells one run of a daemon from any other
    started_at: float
    taken_at: float
    rss_bytes: int
    swap_bytes: int
    virtual_bytes: int
    cpu_seconds: float
    limits: Dict[str, Limit]  # by the names in /proc/PID/limits: "open_files", "address_space", "stack_size"
    threads: List[ThreadFacts]
    children: List[Child]
    open_files: List[OpenFile]

    def is_same_run(self, other: "ProcessFacts") -> bool:
        return (self.pid, self.boot_id, self.start_ticks) == (other.pid, other.boot_id, other.start_ticks)

    def is_running(self) -> bool:
        """Here and now; not another process that has its pid."""
        try:
            same = self.boot_id == _boot_id() and self.start_ticks == procfs.stat(self.pid).start_ticks
            return same and bool(procfs.live_thread(self.pid))
        except UsageError:
            return False


def read(pid: int) -> ProcessFacts:
    thread = procfs.live_thread(pid)
    process, status, now = procfs.stat(pid), procfs.status(thread), time.time()
    with open("/proc/uptime") as uptime:
        booted_at = now - float(uptime.read().split()[0])
    return ProcessFacts(
        pid=pid,
        host=os.uname().nodename,
        boot_id=_boot_id(),
        start_ticks=process.start_ticks,
        started_at=round(booted_at + process.start_ticks / _TICKS, 2),
        taken_at=now,
        rss_bytes=procfs.kilobytes(status.get("VmRSS")),
        swap_bytes=procfs.kilobytes(status.get("VmSwap")),
        virtual_bytes=procfs.kilobytes(status.get("VmSize")),
        cpu_seconds=process.cpu_ticks / _TICKS,
        limits=_limits(thread),
        threads=list(_threads(pid)),
        children=list(_children(pid)),
        open_files=open_files(thread),
    )


def _boot_id() -> str:
    try:
        with open("/proc/sys/kernel/random/boot_id") as file:
            return file.read().strip()
    except OSError:
        return ""


def _limits(pid: int) -> Dict[str, Limit]:
    rows = re.findall(
        r"^Max (.*?) +(\d+|unlimited) +(\d+|unlimited)", procfs.read(pid, "limits").decode(), re.M
    )
    return {
        name.replace(" ", "_"): Limit(*(int(value) if value.isdecimal() else None for value in values))
        for name, *values in rows
    }


def _threads(pid: int) -> Iterator[ThreadFacts]:
    for tid in procfs.thread_ids(pid):
        with contextlib.suppress(UsageError):  # it ended meanwhile
            thread, status = procfs.stat(pid, tid), procfs.status(tid)
            waits_in = ""
            with contextlib.suppress(UsageError):
                waits_in = procfs.read(tid, "wchan").decode().lstrip("0")
            yield ThreadFacts(
                tid=tid,
                inner_tid=int(status.get("NSpid", str(tid)).split()[-1]),
                name=thread.name,
                state=thread.state,
                cpu_seconds=thread.cpu_ticks / _TICKS,
                context_switches=int(status.get("voluntary_ctxt_switches", 0)),
                waits_in=waits_in,
            )


def _children(pid: int) -> Iterator[Child]:
    for other in procfs.process_ids():
        with contextlib.suppress(UsageError):
            process = procfs.stat(other)
            if process.parent == pid:
                yield Child(other, process.name, process.state)


def open_files(pid: int) -> List[OpenFile]:
    found = []
    for descriptor in procfs.numbered(pid, "fd"):
        with contextlib.suppress(OSError, UsageError):  # it was closed meanwhile
            found.append(_open_file(pid, descriptor))
    return found


def _open_file(pid: int, descriptor: int) -> OpenFile:
    link = f"/proc/{pid}/fd/{descriptor}"
    # The offset comes before the size, or a file that grows meanwhile would look truncated.
    path, info, status = os.readlink(link), procfs.fields(pid, f"fdinfo/{descriptor}"), os.stat(link)
    named = _file_status(f"/proc/{pid}/root{path}") if path.startswith("/") else None
    deleted = path.endswith(DELETED) and (named is None or named.inode != status.st_ino)
    if deleted:
        path = path[: -len(DELETED)]
        named = _file_status(f"/proc/{pid}/root{path}")
    return OpenFile(
        descriptor=descriptor,
        path=path,
        kind=_KINDS.get(stat.S_IFMT(status.st_mode), "other"),
        device=status.st_dev,
        inode=status.st_ino,
        size_bytes=status.st_size,
        modified_at=status.st_mtime,
        offset=int(info["pos"]),
        flags=int(info["flags"], 8),
        deleted=deleted,
        at_path=named,
    )


def _file_status(path: str) -> Optional[FileStatus]:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return FileStatus(status.st_dev, status.st_ino, status.st_size, status.st_mtime)
