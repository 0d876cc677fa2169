"""Defining uprobes in tracefs. A definition does nothing until an event is opened on it, and outlives its maker."""

import contextlib
import os
import re
from typing import Iterator, List, NamedTuple, Sequence

from gdbext.base.errors import UsageError
from gdbext.linux import procfs, syscalls

_MOUNTS = ("/sys/kernel/tracing", "/sys/kernel/debug/tracing")
_LIST = "uprobe_events"
_OURS = re.compile(r"^[pr]:(gdbext_(\d+)_(\d+)_(\d+))/(\w+) ", re.M)


class Definition(NamedTuple):
    kind: str  # "p" at an instruction, or "r" where a function returns
    place: str  # a file and an offset
    values: str


def _namespace() -> int:
    return os.stat("/proc/self/ns/pid").st_ino


class Tracefs:
    """Raises OSError if there is none, or it is not ours to change."""

    def __init__(self) -> None:
        mounted = next((path for path in _MOUNTS if os.path.exists(f"{path}/{_LIST}")), None)
        self._folder = os.open(mounted, os.O_RDONLY) if mounted else syscalls.detached_mount("tracefs")
        # So that a later run can tell whether their maker still lives.
        self._group = f"gdbext_{_namespace()}_{os.getpid()}_{procfs.stat(os.getpid()).start_ticks}"
        self._events: List[str] = []

    def __enter__(self) -> "Tracefs":
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._folder)

    def _read(self, name: str) -> str:
        with open(os.open(name, os.O_RDONLY, dir_fd=self._folder), "rb") as file:
            return os.fsdecode(file.read())

    def _tell(self, line: str) -> None:
        # O_TRUNC would delete every other tool's probes.
        descriptor = os.open(_LIST, os.O_WRONLY | os.O_APPEND, dir_fd=self._folder)
        try:
            os.write(descriptor, f"{line}\n".encode())
        finally:
            os.close(descriptor)

    def _remove(self, group: str, event: str) -> None:
        with contextlib.suppress(OSError):  # still open in a child that is about to end, or gone already
            self._tell(f"-:{group}/{event}")

    def remove_leftovers(self) -> None:
        """Of runs that were killed. The pids of another namespace mean nothing here, so its own are left."""
        for group, namespace, pid, start_ticks, event in set(_OURS.findall(self._read(_LIST))):
            if int(namespace) == _namespace() and not _lives(int(pid), int(start_ticks)):
                self._remove(group, event)

    @contextlib.contextmanager
    def defined(self, definitions: Sequence[Definition]) -> Iterator[List[int]]:
        """The ids of their events. From Linux 5.4 those of a kind share one, which new threads inherit faster."""
        can_share = "Create/append/remove/show" in self._read("README")
        try:
            for number, (kind, place, values) in enumerate(definitions):
                event = f"{self._group}_{kind}{'' if can_share else number}"
                self._tell(f"{kind}:{self._group}/{event} {place} {values}")
                self._events += [event] * (event not in self._events)
            yield [int(self._read(f"events/{self._group}/{event}/id")) for event in self._events]
        finally:
            while self._events:
                self._remove(self._group, self._events.pop())

    def event_id(self, name: str) -> int:
        """Of one of the kernel's own, as in `task/task_newtask`."""
        return int(self._read(f"events/{name}/id"))

    def hits(self) -> int:
        """Of those that are defined, whether or not a filter let them through. The list gives no groups."""
        rows = (line.split() for line in self._read("uprobe_profile").splitlines())
        return sum(int(row[-1]) for row in rows if row[-2] in self._events)


def _lives(pid: int, start_ticks: int) -> bool:
    with contextlib.suppress(UsageError):
        return procfs.stat(pid).start_ticks == start_ticks and not procfs.has_ended(pid)
    return False
