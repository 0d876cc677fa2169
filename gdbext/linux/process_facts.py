"""What the kernel knows about a process and a core does not hold. Field names are part of the snapshot format."""

import contextlib
import os
import re
import stat
import time
from typing import Dict, Iterator, List, NamedTuple, Optional, Tuple

from gdbext.base.errors import UsageError
from gdbext.cdata.memory import Memory
from gdbext.elf.core import DELETED
from gdbext.linux import ceilings, open_files, peers, procfs, sleeps
from gdbext.linux.ceilings import Ceiling
from gdbext.linux.channels import LOCKED_FILE, Channel, Host
from gdbext.linux.open_files import OpenFile, PipeEnd
from gdbext.linux.peers import Peer
from gdbext.linux.sleeps import Sleep

_MANY_THREADS = 200
_OF_STATUS = ("Tgid", "Pid", "NSpid", "voluntary_ctxt_switches")
_COUNT = re.compile(r"(syscr|[rw]char): (\d+)")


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
    sleep: Optional[Sleep] = None
    read_calls: int = 0  # these three count read() and write(), but not recv() and send()
    read_bytes: int = 0
    written_bytes: int = 0
    start_ticks: int = 0


# By tid, a sleeper's time on a CPU and its facts, which hold for as long as that stays the same.
Unmoved = Dict[int, Tuple[str, ThreadFacts]]


class Child(NamedTuple):
    pid: int
    name: str
    state: str


class Surroundings(NamedTuple):
    channels: List[Channel]
    peers: List[Peer]
    is_searched: bool  # every process was, so a pipe or socket with no other end has none
    socket_failure: str  # why the kernel did not describe the sockets
    caught_signals: List[int]
    pending_signals: List[int]
    ceilings: List[Ceiling]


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
    surroundings: Optional[Surroundings] = None  # None in a snapshot of 1.0.0

    @property
    def peers(self) -> List[Peer]:
        return self.surroundings.peers if self.surroundings else []

    @property
    def main_state(self) -> str:
        """The kernel's letter for the main thread."""
        return next((each.state for each in self.threads if each.host_tid == self.pid), "?")

    def seen_from_inside(self) -> "ProcessFacts":
        """With thread ids as a core has them."""
        return self._replace(threads=[thread._replace(tid=thread.inner_tid) for thread in self.threads])

    def age_of(self, start_ticks: int) -> Optional[float]:
        """Of one of its threads or peers. None in a snapshot that did not record it."""
        age = self.taken_at - self.started_at - (start_ticks - self.start_ticks) / procfs.TICKS
        return max(age, 0.0) if start_ticks else None

    def is_same_run(self, other: "ProcessFacts") -> bool:
        return (self.pid, self.boot_id, self.start_ticks) == (other.pid, other.boot_id, other.start_ticks)

    def is_running(self) -> bool:
        """Here and now; not another process that has its pid."""
        try:
            same = self.boot_id == _boot_id() and self.start_ticks == procfs.stat(self.pid).start_ticks
            return same and bool(procfs.live_thread(self.pid))
        except UsageError:
            return False


def read(pid: int, unmoved: Optional[Unmoved] = None) -> ProcessFacts:
    """`unmoved` is kept from one look to the next."""
    thread = procfs.live_thread(pid)
    process, status, now = procfs.stat(pid), procfs.status(thread), time.time()
    families, files, limits = _families(), open_files.read(thread), limits_of(thread)
    children = families.get(pid, [])
    host = Host(thread, [child.pid for child in children])
    found = (
        host.channel(
            thread, each.descriptor, each.path + DELETED * each.deleted, each.kind == "pipe", each.inode
        )
        for each in files
    )
    channels = {each.descriptor: each for each in found if each}
    memory = procfs.ProcessMemory(thread)
    threads = list(_threads(pid, memory, channels, unmoved))
    first = [
        *peers.lock_owners(memory, (each.system_call for each in threads if each.system_call)),
        *_likely_peers(threads, channels, children),
    ]
    descendants = {parent: [child.pid for child in family] for parent, family in families.items()}
    most_processes = limits["processes"].soft if "processes" in limits else None
    surroundings = Surroundings(
        list(channels.values()),
        peers.read(host, pid, first, descendants),
        host.is_searched,
        host.socket_failure,
        _signals(status["SigCgt"]),
        _signals(status["ShdPnd"]),
        ceilings.read(thread, most_processes),
    )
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
        limits=limits,
        threads=threads,
        children=children,
        open_files=files,
        pipe_ends=sorted(set(_pipe_ends(host, thread, files))),
        surroundings=surroundings,
    )


def with_peers(facts: ProcessFacts, pids: List[int]) -> ProcessFacts:
    """With a look, now, at processes that the daemon depends on without holding anything of theirs."""
    around, known = facts.surroundings, {peer.pid for peer in facts.peers}
    if around is None:
        return facts
    descendants = {parent: [child.pid for child in family] for parent, family in _families().items()}
    more = [
        peer
        for peer in peers.read(Host(facts.pid, pids), facts.pid, pids, descendants)
        if peer.pid not in known
    ]
    return facts._replace(surroundings=around._replace(peers=around.peers + more))


def _signals(mask: str) -> List[int]:
    return [number for number in range(1, 65) if int(mask, 16) >> number - 1 & 1]


def _likely_peers(
    threads: List[ThreadFacts], channels: Dict[int, Channel], children: List[Child]
) -> List[int]:
    """A client that sends its next request when it likes is no suspect, so it comes last."""
    awaited = set(peers.awaited([thread.sleep for thread in threads]))
    clients, others = [], []
    for channel in channels.values():
        socket, pids = channel.socket, [end.pid for end in channel.ends]
        if socket and (socket.unread or socket.unsent or socket.is_outgoing):
            others += pids + channel.sharers
        elif channel.descriptor in awaited and socket and socket.is_accepted:
            clients += pids
        elif channel.descriptor in awaited or channel.kind == LOCKED_FILE:
            others += pids
    return [*others, *(child.pid for child in children), *clients]


def _pipe_ends(host: Host, pid: int, files: List[OpenFile]) -> Iterator[PipeEnd]:
    for file in (file for file in files if file.path.startswith("pipe:")):
        for end, mode in host.pipe_ends(file.path):
            with contextlib.suppress(UsageError):
                if end.pid != pid:
                    yield PipeEnd(file.inode, end.pid, procfs.stat(end.pid).name, bool(mode & stat.S_IWUSR))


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


def _threads(
    pid: int, memory: Memory, channels: Dict[int, Channel], unmoved: Optional[Unmoved]
) -> Iterator[ThreadFacts]:
    tids = procfs.thread_ids(pid)
    unmoved = unmoved if len(tids) >= _MANY_THREADS else None
    for tid in tids:
        turns = "" if unmoved is None else procfs.text_of(f"/proc/{tid}/schedstat")
        if unmoved and unmoved.get(tid, ("",))[0] == turns != "":
            yield unmoved[tid][1]
            continue
        with contextlib.suppress(UsageError):  # it ended meanwhile
            thread, status, call = (
                procfs.stat(pid, tid),
                procfs.status(tid, *_OF_STATUS),
                procfs.system_call(tid),
            )
            counts = dict(_COUNT.findall(procfs.text_of(f"/proc/{pid}/task/{tid}/io")))
            found = ThreadFacts(
                tid=tid,
                host_tid=tid,
                inner_tid=procfs.inner_id(status),
                name=thread.name,
                state=thread.state,
                cpu_seconds=thread.cpu_seconds,
                context_switches=int(status.get("voluntary_ctxt_switches", 0)),
                waits_in=procfs.kernel_function(tid),
                system_call=call,
                sleep=sleeps.decode(call[0], call[1:], memory, channels) if call else None,
                read_calls=int(counts.get("syscr", 0)),
                read_bytes=int(counts.get("rchar", 0)),
                written_bytes=int(counts.get("wchar", 0)),
                start_ticks=thread.start_ticks,
            )
            # A kernel that keeps no such counts gives zeros.
            if unmoved is not None and found.sleep and found.sleep.kind == sleeps.FUTEX and turns[:1] != "0":
                unmoved[tid] = turns, found
            yield found


def _families() -> Dict[int, List[Child]]:
    """By parent."""
    found: Dict[int, List[Child]] = {}
    for pid in procfs.process_ids():
        with contextlib.suppress(UsageError):
            process = procfs.stat(pid)
            found.setdefault(process.parent, []).append(Child(pid, process.name, process.state))
    return found
