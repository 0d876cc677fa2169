"""A real cgroup below our own, for processes that a test starts."""

import contextlib
import os
import re
from pathlib import Path

import pytest

from tests.support.tools import wait_for


class MemoryCgroup:
    controller, limits = "memory", ("memory.limit_in_bytes", "memory.max")  # in versions 1 and 2

    def __init__(self, parent=None):
        own = Path("/proc/self/cgroup").read_text()
        v1 = re.search(rf"^\d+:[^:]*\b{self.controller}\b[^:]*:(.*)", own, re.M)
        above = (
            f"/sys/fs/cgroup/{self.controller}{v1[1]}"
            if v1
            else f"/sys/fs/cgroup{own.partition('0::')[2].strip()}"
        )
        self.folder = Path(parent.folder if parent else above) / f"gdbext-test-{os.urandom(4).hex()}"
        self._limit = self.folder / self.limits[not v1]
        self._events = self.folder / ("memory.oom_control" if v1 else "memory.events")
        with contextlib.suppress(OSError):
            self.folder.mkdir()
        if not self._limit.exists():
            self.__exit__()
            pytest.skip(f"no {self.controller} cgroup can be made here")
        self.wrapper = ["sh", "-c", f'echo $$ > {self.folder}/cgroup.procs && exec "$@"', "sh"]

    def join(self):
        """For preexec_fn."""
        (self.folder / "cgroup.procs").write_text(str(os.getpid()))

    def limit_to(self, size):
        self._limit.write_text(str(int(size)))

    @property
    def kills(self):
        return int(re.search(r"^oom_kill (\d+)", self._events.read_text(), re.M)[1])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.folder.exists():
            wait_for(lambda: not (self.folder / "cgroup.procs").read_text(), "the cgroup's processes to end")
            self.folder.rmdir()


class PidsCgroup(MemoryCgroup):
    controller, limits = "pids", ("pids.max", "pids.max")


def resident_bytes(pid):
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024
