"""Finding the process that `-p` means."""

import contextlib
import os
import re
from typing import Iterator, Tuple

from gdbext.errors import UsageError
from gdbext.report import Row
from gdbext.target import procfs
from gdbext.target.corefile import undeleted
from gdbext.target.elf import Elf
from gdbext.target.snapshot.pause import wait_until_untraced

_COMM_LENGTH = 15


def find(pid_or_name: str) -> int:
    if re.fullmatch("[0-9]{1,10}", pid_or_name):
        pid = int(procfs.status(int(pid_or_name))["Tgid"])
        procfs.live_thread(pid)
        return pid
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
    kept_by_kernel = os.fsencode(name)[:_COMM_LENGTH] + b"\n"
    for pid in procfs.process_ids():
        with contextlib.suppress(UsageError):
            if procfs.read(pid, "comm") == kept_by_kernel and procfs.live_thread(pid):
                yield pid, procfs.stat(pid).parent


def require_traceable(pid: int) -> None:
    thread = procfs.live_thread(pid)
    if pid == os.getpid() or "VmSize" not in procfs.status(thread):
        raise UsageError(
            f"process {pid} is gdbext itself or a kernel thread, not a daemon", "Give another pid."
        )
    procfs.read(thread, "mem", 0)
    wait_until_untraced(pid)


def describe(pid: int) -> Row:
    """As `Target.describe`, for a command that runs without gdb."""
    thread = procfs.live_thread(pid)
    try:
        executable = undeleted(os.readlink(f"/proc/{thread}/exe"))
    except OSError as error:
        raise procfs.cannot_open(pid, error) from None
    return {
        "kind": "process",
        "pid": pid,
        "core": None,
        "program": os.path.basename(executable),
        "executable": executable,
        "build_id": Elf.open(f"/proc/{thread}/exe").build_id(),
        "arch": procfs.arch(thread).name,
        "pause_seconds": None,
    }
