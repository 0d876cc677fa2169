"""One look at a daemon through /proc, for what may be the start of trouble. Most signs pass, and mean nothing."""

import contextlib
import signal
import time
from typing import Callable, Dict, Iterable, Iterator, List, NamedTuple, Optional, Set, Tuple

from gdbext.base import units
from gdbext.base.errors import UsageError
from gdbext.linux import ceilings, memory_budget, proc_net, process_facts, procfs

BACKLOG, BLOCKED, SPINNING, STOPPED, GROWTH, LIMIT = (
    "backlog",
    "blocked",
    "spinning",
    "stopped",
    "growth",
    "limit",
)
MEMORY, DESCRIPTORS, THREADS = "memory", "descriptors", "threads"
_GROWTH, _LEAST_GROWTH = 1.5, {MEMORY: 64 << 20, DESCRIPTORS: 64, THREADS: 64}
_NEARLY_FULL = 0.9
_THREADS_A_TURN = 64
_NAPS_A_SECOND = 100
_STARTING = 1.0  # seconds
ORDERS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_FUTEX_WAITS, _FUTEX_LOCKS = (0, 9), (6, 13)
_LOCKED = (2, 3)  # the word of a mutex or an rwlock that has waiters
_NAPS = ("nanosleep", "clock_nanosleep", "sched_yield")
_SHOULD_RETURN = (
    *("write", "writev", "pwrite64", "sendto", "sendmsg", "sendfile", "connect"),
    *("flock", "fcntl", "open", "openat", "fsync", "fdatasync"),
)

Key = Tuple[str, str]


class Sign(NamedTuple):
    kind: str
    subject: str  # with the kind, it tells one suspicion from another
    text: str
    of: int = 0  # the thread or socket that shows it
    level: int = 0  # it falls when there is progress

    @property
    def is_usual(self) -> bool:
        """It comes and goes in a healthy daemon, as a long cycle of a scheduler does."""
        return self.kind == SPINNING or self.subject == "child S"

    @property
    def key(self) -> Key:
        return self.kind, self.subject


class _Probe:
    """It is left out of as many turns as it takes to keep it to its share of a core, in a daemon of any size."""

    def __init__(self, look: Callable[[], Iterable[Sign]], share: float) -> None:
        self._look, self._share = look, share
        self._due_at = self._at = 0.0
        self._signs: List[Sign] = []

    def signs(self, now: float) -> Iterator[Tuple[Sign, float]]:
        if now >= self._due_at:
            started = time.process_time()
            self._signs, self._at = list(self._look()), now
            self._due_at = now + (time.process_time() - started) / self._share
        return ((sign, self._at) for sign in self._signs)


class Lookout:
    def __init__(self, pid: int) -> None:
        self._pid = self._thread = pid
        self._arch = procfs.arch(procfs.live_thread(pid))
        self.amounts: Dict[str, int] = {}
        self.limits: Dict[str, int] = {}
        self.resident_bytes = self.waiting_connections = 0
        self._usual: Dict[str, int] = {}
        self._sockets: Set[int] = set()
        self._suspects: List[int] = []
        self._nappers: Dict[int, Tuple[int, float]] = {}
        self._next_thread = 0
        self._since_ticks = (float(procfs.text_of("/proc/uptime").split()[0]) + _STARTING) * procfs.TICKS
        self._probes = [
            _Probe(self._connections, 0.0008),
            _Probe(self._listeners, 0.0006),
            _Probe(self._threads, 0.0014),
            _Probe(self._children, 0.0003),
            _Probe(self._limits, 0.0003),
        ]

    def look(self, now: float) -> List[Tuple[Sign, float]]:
        """Each with the time when it was last seen. Raises UsageError if the process has gone."""
        self._thread = procfs.live_thread(self._pid)
        found = [(sign, now) for sign in self._process()]
        return found + [each for probe in self._probes for each in probe.signs(now)]

    def accept_growth(self) -> None:
        self._usual = dict(self.amounts)

    def _process(self) -> Iterator[Sign]:
        status = procfs.status(self._thread)
        self.resident_bytes = procfs.kilobytes(status.get("VmRSS"))
        own = procfs.kilobytes(status.get("RssAnon") or status.get("VmRSS"))
        self.amounts.update(
            {MEMORY: own + procfs.kilobytes(status.get("VmSwap")), THREADS: int(status["Threads"])}
        )
        if status["State"][0] == "T":
            yield Sign(STOPPED, "", "it is stopped by a signal")
        elif procfs.is_pending(status, *ORDERS):
            yield Sign(BACKLOG, "signal", "a signal waits to be taken")
        for name, amount in self.amounts.items():
            usual = self._usual.setdefault(name, amount)
            if amount >= max(_GROWTH * usual, usual + _LEAST_GROWTH[name]):
                figure = units.size if name == MEMORY else "{:,}".format
                yield Sign(GROWTH, name, f"its {name} grew from {figure(usual)} to {figure(amount)}")

    def _listeners(self) -> Iterator[Sign]:
        found = list(proc_net.tcp(self._thread, self._sockets, listeners=True)) if self._sockets else []
        self.waiting_connections = sum(each.unread for each in found)
        return _backlogs(found)

    def _connections(self) -> Iterator[Sign]:
        self._sockets = proc_net.inodes(self._thread)
        if not self._sockets:
            return
        yield from _backlogs(proc_net.unix_listeners(self._thread, self._sockets))
        for inode, name, unread, unsent in proc_net.tcp(self._thread, self._sockets, listeners=False):
            if unsent:
                yield Sign(
                    BACKLOG, "unsent", f"the peer on {name} does not take what it is sent", inode, unsent
                )
            elif unread:
                yield Sign(BACKLOG, "unread", f"bytes wait to be read on {name}", inode, unread)

    def _in_turn(self, tids: List[int]) -> List[int]:
        """Of many threads, a part at each turn."""
        first = self._next_thread if self._next_thread < len(tids) else 0
        self._next_thread = first + _THREADS_A_TURN
        return sorted({*self._suspects[:_THREADS_A_TURN], *tids[first : first + _THREADS_A_TURN]})

    def _threads(self) -> Iterator[Sign]:
        tids, earlier = procfs.thread_ids(self._pid), self._nappers
        signs, self._nappers, endless = [], {}, []
        for tid in self._in_turn(tids):
            with contextlib.suppress(UsageError, KeyError):  # it has ended
                status = procfs.status(tid, "Name", "State", "voluntary_ctxt_switches")
                sleeps, call = int(status["voluntary_ctxt_switches"]), procfs.system_call(tid)
                name = self._arch.call_names.get(call[0], "") if call else ""
                sign = _of_thread(tid, status["Name"], status["State"][0], name, call[1:])
                signs += [sign._replace(of=tid, level=-sleeps)] if sign else []
                endless += [sleeps] * (name == "futex" and not call[4])
                if name in _NAPS or (tid in earlier and not call):
                    now = self._nappers[tid] = sleeps, time.monotonic()
                    before = earlier.get(tid, now)
                    if now[0] - before[0] > _NAPS_A_SECOND * (now[1] - before[1]):
                        signs.append(Sign(SPINNING, "naps", f"thread {tid} naps and tries again", tid))
        self._suspects = [sign.of for sign in signs] + list(self._nappers.keys() - earlier.keys())
        yield from signs
        if len(endless) == len(tids):
            yield Sign(BLOCKED, "all", "every thread waits for another", level=-sum(endless))

    def _children(self) -> Iterator[Sign]:
        """A script that hangs on a dead mount leaves the daemon's own thread in an ordinary wait."""
        pending = [self._pid]
        for pid in pending:
            with contextlib.suppress(UsageError):
                child = procfs.stat(pid)
                # Helpers that were there before us may sleep for good, as slurmscriptd does.
                is_idle = child.state == "S" and child.start_ticks > self._since_ticks
                if pid != self._pid and (child.state in "DT" or is_idle):
                    text = f"process {pid} ({child.name}), which it started, stays in state {child.state}"
                    yield Sign(BLOCKED, f"child {child.state}", text, pid, -int(100 * child.cpu_seconds))
                lists = (
                    f"/proc/{pid}/task/{tid}/children" for tid in procfs.thread_ids(pid)[-_THREADS_A_TURN:]
                )
                children = " ".join(map(procfs.text_of, lists)).split()
                pending += map(int, children[: _THREADS_A_TURN - len(pending)])

    def _limits(self) -> Iterator[Sign]:
        pid = self._thread
        limits = {name: limit.soft for name, limit in process_facts.limits_of(pid).items()}
        self.amounts[DESCRIPTORS] = len(procfs.numbered(pid, "fd"))
        self.limits[DESCRIPTORS] = limits["open_files"] or 0
        mapped = procfs.kilobytes(procfs.status(pid, "VmSize").get("VmSize"))
        uses = [(each.resource, each.used, each.limit) for each in ceilings.read(pid, limits["processes"])]
        uses.append((DESCRIPTORS, self.amounts[DESCRIPTORS], self.limits[DESCRIPTORS]))
        uses.append(("address space", mapped, limits["address_space"] or 0))
        for name, used, limit in uses:
            if used >= _NEARLY_FULL * limit > 0:
                yield Sign(LIMIT, name, f"it is at {used / limit:.0%} of the limit on its {name}")
        room, held = memory_budget.Cgroups(pid).tightest(), self.amounts[MEMORY]
        if held >= _NEARLY_FULL * (held + room.once_written):
            left = f"only {units.size(room.once_written)} more is left {room.where}"
            yield Sign(LIMIT, MEMORY, f"it holds {units.size(held)} of memory, and {left}")


def _backlogs(listeners: Iterable[proc_net.Queued]) -> Iterator[Sign]:
    for inode, name, waiting, _ in listeners:
        if waiting:
            text = f"{units.plural(waiting, 'connection waits', 'connections wait')} to be accepted on {name}"
            yield Sign(BACKLOG, name, text, inode, waiting)


def _of_thread(tid: int, name: str, state: str, call: str, arguments: List[int]) -> Optional[Sign]:
    if state == "R":
        return Sign(SPINNING, name, f"thread {tid} runs without a sleep")
    if state == "D":
        return Sign(BLOCKED, "in the kernel", f"thread {tid} stays in uninterruptible sleep")
    if call in _SHOULD_RETURN:
        return Sign(BLOCKED, call, f"thread {tid} stays in {call}")
    if call == "futex":
        address, operation, value = arguments[0], arguments[1] & 0x7F, arguments[2] & 0xFFFFFFFF
        # A robust mutex has its owner in the word, with a bit for waiters.
        is_locked = value in _LOCKED or (operation == 0 and value >> 30 == 2)
        if operation in _FUTEX_LOCKS or (operation in _FUTEX_WAITS and is_locked):
            return Sign(BLOCKED, hex(address), f"thread {tid} waits for a lock")
    return None
