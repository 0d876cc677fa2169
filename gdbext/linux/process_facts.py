"""What the kernel knows about a process and a core does not hold. Field names are part of the snapshot format."""

import contextlib
import os
import re
import time
from typing import Dict, Iterator, List, NamedTuple, Optional

from gdbext.base.errors import UsageError
from gdbext.linux import open_files, procfs
from gdbext.linux.open_files import OpenFile, PipeEnd


class Limit(NamedTuple):
    soft: Optional[int]  # None is unlimited
    hard: Optional[int]


class ThreadFacts(NamedTuple):
    tid: int  # as the target's threads have it: `host_tid` when attached, `inner_tid` in a snapshot
    host_tid: int
    inner_tid: int  # as the process knows it, in mutex owners for one; differs only in a container
    name: str
    state: str  # the kernel's letter: R running, S asleep, D in uninterruptible I/O, T or t stopped
    cpu_seconds: float
    context_switches: int  # voluntary ones: it grows each time the thread goes to sleep
    waits_in: str  # the kernel function it sleeps in, if the kernel tells
    system_call: List[int]  # the number and six arguments; empty unless it sleeps in one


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
    pipe_ends: List[PipeEnd]  # who else holds its pipes; on a crowded host some may be missing

    def seen_from_inside(self) -> "ProcessFacts":
        """With thread ids as a core has them."""
        return self._replace(threads=[thread._replace(tid=thread.inner_tid) for thread in self.threads])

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
    threads, children, files = list(_threads(pid)), list(_children(pid)), open_files.read(thread)
    strangers = set(procfs.process_ids()) - {pid, os.getpid()} - {child.pid for child in children}
    with open("/proc/uptime") as uptime:
        booted_at = now - float(uptime.read().split()[0])
    return ProcessFacts(
        pid=pid,
        host=os.uname().nodename,
        boot_id=_boot_id(),
        start_ticks=process.start_ticks,
        started_at=round(booted_at + process.start_ticks / procfs.TICKS, 2),
        taken_at=now,
        rss_bytes=procfs.kilobytes(status.get("VmRSS")),
        swap_bytes=procfs.kilobytes(status.get("VmSwap")),
        virtual_bytes=procfs.kilobytes(status.get("VmSize")),
        cpu_seconds=process.cpu_seconds,
        limits=limits_of(thread),
        threads=threads,
        children=children,
        open_files=files,
        pipe_ends=open_files.pipe_ends(
            files, [child.pid for child in children] + sorted(strangers, reverse=True)
        ),
    )


def _boot_id() -> str:
    return procfs.text_of("/proc/sys/kernel/random/boot_id")


def limits_of(pid: int) -> Dict[str, Limit]:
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
            yield ThreadFacts(
                tid=tid,
                host_tid=tid,
                inner_tid=procfs.inner_id(status),
                name=thread.name,
                state=thread.state,
                cpu_seconds=thread.cpu_seconds,
                context_switches=int(status.get("voluntary_ctxt_switches", 0)),
                waits_in=_if_allowed(tid, "wchan").lstrip("0"),
                system_call=[
                    int(word, 0) for word in _if_allowed(tid, "syscall").split()[:-2] if word != "-1"
                ],
            )


def _if_allowed(tid: int, name: str) -> str:
    try:
        return procfs.read(tid, name).decode()
    except UsageError:
        return ""


def _children(pid: int) -> Iterator[Child]:
    for other in procfs.process_ids():
        with contextlib.suppress(UsageError):
            process = procfs.stat(other)
            if process.parent == pid:
                yield Child(other, process.name, process.state)
