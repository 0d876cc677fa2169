"""Finding the process that `-p` means, and saying what it is."""

import contextlib
import os
import re
import time
from typing import Iterator, List, NamedTuple, Optional, Set

from gdbext.base import words
from gdbext.base.errors import UsageError
from gdbext.elf.core import undeleted
from gdbext.elf.reader import ET_CORE, Elf, open_if_elf
from gdbext.linux import procfs
from gdbext.linux.pause import wait_until_untraced

_COMM_LENGTH = 15
_MOST_LISTED = 10
_CLOCK_BOOTTIME, _CLOCK_SLACK = 7, 60
_UNIT = re.compile(r"[\w@:.\\-]+\.service")
_PID_FILE_BYTES = 64


def names_one_process(typed: str) -> bool:
    """So that it will not name the daemon's next run."""
    return bool(re.fullmatch(r"[0-9]{1,10}([\s,]+[0-9]{1,10})*", typed.strip()))


def find(typed: str) -> int:
    """By its pid, name, pid file, systemd unit or program, or by what pidof and systemctl print."""
    text = re.sub(r"^(main ?)?pid ?[=:] ?(\d+)( \(.*\))?$", r"\2", typed.strip(), flags=re.IGNORECASE)
    if not text:
        raise UsageError(
            "-p is empty", "If that came from pidof, the daemon does not run; open its core with -c."
        )
    if names_one_process(text):
        return _eldest(
            {int(procfs.status(int(pid))["Tgid"]) for pid in words.split(text)}, "these are several processes"
        )
    running = list(_running())
    called = {process.pid for process in running if process.is_called(text)}
    if called:
        return _eldest(called, f"several processes are called {text}")
    if "/" in text or (text.endswith(".pid") and os.path.isfile(text)):
        return _by_path(os.path.expanduser(text), running)
    if _UNIT.fullmatch(text):
        return _by_unit(text, running)
    guess = words.nearest(text, {process.program or process.name for process in running})
    raise UsageError(f"no process is called {text}", f"{guess}Give a pid, or open a core with -c.")


def _eldest(pids: Set[int], several: str) -> int:
    """A daemon's forked helpers, such as slurmscriptd, run the same program."""
    eldest = sorted(pid for pid in pids if len(pids) == 1 or procfs.stat(pid).parent not in pids)
    if len(eldest) > 1:
        listed = ", ".join(map(str, eldest[:_MOST_LISTED])) + ", ..." * (len(eldest) > _MOST_LISTED)
        raise UsageError(f"{several}: {listed}", "Give one pid.")
    procfs.live_thread(eldest[0])
    return eldest[0]


def _by_path(path: str, running: List["_Process"]) -> int:
    pids = {process.pid for process in running if process.path == os.path.realpath(path)}
    if pids:
        return _eldest(pids, f"several processes run {path}")
    if not os.path.isfile(path):
        raise UsageError(f"there is no file {path}", "Give a pid, a name, a pid file or a program.")
    try:
        with open(path, "rb") as file:
            start, written_at = file.read(_PID_FILE_BYTES), os.fstat(file.fileno()).st_mtime
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    first = re.match(rb"\s*([0-9]{1,10})\s", start + b" ")
    if first is None:
        elf = open_if_elf(path)
        if elf and elf.type != ET_CORE:
            raise UsageError(f"no process runs {path}", "If it crashed, open its core with -c.")
        raise UsageError(f"{path} holds no pid", "If it is a core, give it with -c.")
    pid = int(first.group(1))
    if pid not in (process.pid for process in running) or _started_at(pid) > written_at + _CLOCK_SLACK:
        raise UsageError(
            f"{path} is stale: the process {pid} that it names has ended",
            "Give the daemon's name, or if it crashed, open its core with -c.",
        )
    return pid


def _started_at(pid: int) -> float:
    return time.time() - time.clock_gettime(_CLOCK_BOOTTIME) + procfs.stat(pid).start_ticks / procfs.TICKS


def _by_unit(unit: str, running: List["_Process"]) -> int:
    """By its cgroup, as systemd itself may be too busy to answer. One started by hand has the unit's name."""
    inside = re.compile(f"/{re.escape(unit)}(/|$)", re.MULTILINE)
    members = [each for each in running if inside.search(procfs.text_of(f"/proc/{each.pid}/cgroup"))]
    name = re.split(r"@|\.service$", unit)[0]
    # Jobs that slurmd started stay in its cgroup after they have left its family.
    found = [each for each in members or running if each.is_called(name)] or members
    if not found:
        raise UsageError(f"no process runs in the unit {unit}", f"See `systemctl status {unit}`.")
    return _eldest({each.pid for each in found}, f"several processes run in {unit}")


class _Process(NamedTuple):
    pid: int
    name: str  # the kernel's, which is cut short, and which the process can change
    path: str  # of its program; "" if we may not look

    @property
    def program(self) -> str:
        return os.path.basename(self.path)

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
                program = undeleted(os.readlink(f"/proc/{thread}/exe"))
            yield _Process(pid, os.fsdecode(procfs.read(pid, "comm")[:-1]), program)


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
    host: Optional[str] = None  # a plain core does not tell


def describe(pid: int) -> Description:
    """As `Target.description`, for a command that runs without gdb."""
    thread = procfs.live_thread(pid)
    try:
        executable = undeleted(os.readlink(f"/proc/{thread}/exe"))
    except OSError as error:
        raise procfs.cannot_open(pid, error) from None
    build_id = Elf.open(f"/proc/{thread}/exe").build_id()
    program, arch = os.path.basename(executable), procfs.arch(thread).name
    return Description(pid, program, executable, build_id, arch, host=os.uname().nodename)
