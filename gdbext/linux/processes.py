"""Finding the process that `-p` means, and saying what it is."""

import contextlib
import os
import re
from typing import Iterator, NamedTuple, Optional

from gdbext.base.errors import UsageError
from gdbext.elf.core import undeleted
from gdbext.elf.reader import Elf
from gdbext.linux import procfs
from gdbext.linux.pause import wait_until_untraced

_COMM_LENGTH = 15
_MOST_LISTED = 10


def find(pid_or_name: str) -> int:
    if re.fullmatch("[0-9]{1,10}", pid_or_name):
        pid = int(procfs.status(int(pid_or_name))["Tgid"])
        procfs.live_thread(pid)
        return pid
    running = list(_running())
    parents = {process.pid: process.parent for process in running if process.is_called(pid_or_name)}
    # A daemon's forked helpers, such as slurmscriptd, run the same program.
    pids = sorted(pid for pid, parent in parents.items() if parent not in parents)
    if not pids:
        names = sorted({process.program or process.name for process in running})
        alike = [name for name in names if len(pid_or_name) > 2 and pid_or_name.lower() in name.lower()]
        guess = "".join(f"Did you mean {name}? " for name in alike[:1])
        raise UsageError(f"no process is called {pid_or_name}", f"{guess}Give a pid, or open a core with -c.")
    if len(pids) > 1:
        listed = ", ".join(map(str, pids[:_MOST_LISTED])) + ", ..." * (len(pids) > _MOST_LISTED)
        raise UsageError(f"several processes are called {pid_or_name}: {listed}", "Give one pid.")
    return pids[0]


class _Process(NamedTuple):
    pid: int
    parent: int
    name: str  # the kernel's, which is cut short, and which the process can change
    program: str  # the file's name; "" if we may not look

    def is_called(self, name: str) -> bool:
        if self.program == name:
            return bool(name)
        if len(os.fsencode(name)) > _COMM_LENGTH and self.program.startswith(self.name):
            return False  # the two long names only begin alike
        return os.fsencode(self.name) == os.fsencode(name)[:_COMM_LENGTH]


def _running() -> Iterator[_Process]:
    for pid in procfs.process_ids():
        with contextlib.suppress(UsageError):
            thread, program = procfs.live_thread(pid), ""
            with contextlib.suppress(OSError):
                program = os.path.basename(undeleted(os.readlink(f"/proc/{thread}/exe")))
            yield _Process(pid, procfs.stat(pid).parent, os.fsdecode(procfs.read(pid, "comm")[:-1]), program)


def require_traceable(pid: int) -> None:
    thread = procfs.live_thread(pid)
    if pid == os.getpid() or "VmSize" not in procfs.status(thread):
        raise UsageError(
            f"process {pid} is gdbext itself or a kernel thread, not a daemon", "Give another pid."
        )
    procfs.read(thread, "mem", 0)
    wait_until_untraced(pid)


class Description(NamedTuple):
    """Of the process or core that a command is about."""

    pid: int
    program: str
    executable: Optional[str]
    build_id: Optional[str]
    arch: str
    core: Optional[str] = None  # the path of a stored one
    pause_seconds: Optional[float] = None


def describe(pid: int) -> Description:
    """As `Target.description`, for a command that runs without gdb."""
    thread = procfs.live_thread(pid)
    try:
        executable = undeleted(os.readlink(f"/proc/{thread}/exe"))
    except OSError as error:
        raise procfs.cannot_open(pid, error) from None
    build_id = Elf.open(f"/proc/{thread}/exe").build_id()
    return Description(pid, os.path.basename(executable), executable, build_id, procfs.arch(thread).name)
