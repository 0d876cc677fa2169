"""Finding the process that `-p` means."""

import contextlib
import os
from typing import Iterator, Tuple

from gdbext.errors import UsageError
from gdbext.target import procfs

_COMM_LENGTH = 15


def find(pid_or_name: str) -> int:
    if pid_or_name.isdecimal():
        status = procfs.status(int(pid_or_name))
        if status["State"].startswith("Z"):
            raise UsageError(f"process {pid_or_name} has exited", "If it crashed, open its core with -c.")
        return int(status["Tgid"])
    parents = dict(_named(pid_or_name))
    # A daemon's forked helpers, such as slurmscriptd, run the same program.
    pids = sorted(pid for pid, parent in parents.items() if parent not in parents)
    if not pids:
        raise UsageError(f"no process is called {pid_or_name}", "Give a pid, or open a core with -c.")
    if len(pids) > 1:
        raise UsageError(
            f"several processes are called {pid_or_name}: {', '.join(map(str, pids))}", "Give one pid."
        )
    return pids[0]


def _named(name: str) -> Iterator[Tuple[int, int]]:
    for pid in (int(entry) for entry in os.listdir("/proc") if entry.isdecimal()):
        with contextlib.suppress(UsageError):
            status = procfs.status(pid)
            if status["Name"] == name[:_COMM_LENGTH] and not status["State"].startswith("Z"):
                yield pid, int(status["PPid"])


def require_traceable(pid: int) -> None:
    tracer = int(procfs.status(pid)["TracerPid"])
    if tracer:
        raise UsageError(
            f"process {pid} is already traced by process {tracer} ({procfs.status(tracer)['Name']})",
            "Detach that debugger first, or `source` gdbext inside it.",
        )
    procfs.read(pid, "mem", 0)
