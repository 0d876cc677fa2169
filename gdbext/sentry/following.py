"""One run of the daemon: what must be known of it before it ends, and which process takes its place."""

import contextlib
import os
import select
import time
from typing import List, Optional, Set, Tuple

from gdbext.base.errors import UsageError
from gdbext.doctor import core_routes, cores
from gdbext.doctor.check import Check
from gdbext.doctor.host import Host
from gdbext.elf.core import undeleted
from gdbext.linux import memory_budget, processes, procfs, syscalls

_RECHECK = 300.0  # seconds
_Likeness = Tuple[str, bytes, str]


def _likeness(pid: int) -> _Likeness:
    thread = procfs.live_thread(pid)
    try:
        program, folder = (undeleted(os.readlink(f"/proc/{thread}/{name}")) for name in ("exe", "cwd"))
    except OSError as error:
        raise procfs.cannot_open(pid, error) from None
    return program, procfs.read(thread, "cmdline"), folder


class Run:
    def __init__(self, pid: int, host: Host) -> None:
        self.pid, self._host = pid, host
        self.description = processes.describe(pid)
        self.start_ticks = procfs.stat(pid).start_ticks
        self.inner_pid = procfs.inner_id(procfs.status(pid))
        self.seen_at = time.time()
        self.wait_status: Optional[int] = None
        self.core_places: List[str] = []
        self.older_cores: Set[Tuple[str, float]] = set()  # with their times
        self.against_cores: List[Check] = []
        self.route = core_routes.of(host)
        self._image = procfs.read(procfs.live_thread(pid), "auxv")
        self._like = _likeness(pid)
        self._checked: Tuple[object, float] = (None, 0.0)
        self._handle: Optional[int] = None
        with contextlib.suppress(OSError):
            self._handle = syscalls.process_handle(pid)
        self._oom_kills = memory_budget.OomKills(pid)
        self._earlier_kills = [self._oom_kills.count()] * 2  # the last look may come after the kill
        self._others = set(self._alike())

    def close(self) -> None:
        if self._handle is not None:
            os.close(self._handle)

    def sleep(self, seconds: float) -> None:
        """Where the kernel can tell, no longer than the process lives."""
        select.select([] if self._handle is None else [self._handle], [], [], seconds)

    def has_ended(self) -> bool:
        """Not while the kernel still writes its core."""
        with contextlib.suppress(UsageError):
            if procfs.stat(self.pid).start_ticks == self.start_ticks:
                with contextlib.suppress(UsageError):
                    return not procfs.live_thread(self.pid)
                self.wait_status = procfs.wait_status(self.pid)  # only now, as it may just have ended
        if self.wait_status is None and self._handle is not None:
            self.wait_status = syscalls.wait_status_of(self._handle)
        return True

    def is_replaced(self) -> bool:
        """By an exec, which lays the program out anew."""
        image = procfs.read(procfs.live_thread(self.pid), "auxv")
        return bool(image) and image != self._image

    def remember(self) -> None:
        """Where its core would go, and why there would be none: /proc no longer tells once it has crashed."""
        thread, self.seen_at = procfs.live_thread(self.pid), time.time()
        self._earlier_kills = [self._earlier_kills[1], self._oom_kills.count()]
        self._like = program, _, folder = _likeness(self.pid)
        terms = folder, procfs.read(thread, "limits"), core_routes.of(self._host)
        if terms != self._checked[0] or time.monotonic() > self._checked[1]:
            self._checked, self.route = (terms, time.monotonic() + _RECHECK), terms[2]
            self.against_cores = [each for each in cores.check(self._host, thread) if each.severity]
            self.core_places = core_routes.places(self.route, [self.pid, self.inner_pid], folder, program)
            with contextlib.suppress(OSError):
                paths = (path for place in self.core_places for path in self._host.paths(place))
                self.older_cores = {(path, os.lstat(path).st_mtime) for path in paths}

    def has_met_oom_killer(self) -> bool:
        """Its cgroup has, in the last two turns."""
        return self._oom_kills.count() > self._earlier_kills[0]

    def successor(self) -> Optional[int]:
        """A later process with the same program, arguments and working folder."""
        newer = {pid: parent for pid, ticks, parent in self._alike() if self._is_new(pid, ticks)}
        return min((pid for pid, parent in newer.items() if parent not in newer), default=None)

    def _is_new(self, pid: int, ticks: int) -> bool:
        return ticks >= self.start_ticks and not any(other[:2] == (pid, ticks) for other in self._others)

    def _alike(self) -> List[Tuple[int, int, int]]:
        found = []
        for pid in procfs.process_ids():
            with contextlib.suppress(OSError, UsageError):
                if (
                    undeleted(os.readlink(f"/proc/{pid}/exe")) == self._like[0]
                    and _likeness(pid) == self._like
                ):
                    process = procfs.stat(pid)
                    found.append((pid, process.start_ticks, process.parent))
        return found
