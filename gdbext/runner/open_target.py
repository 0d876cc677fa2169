"""From `-p`, `-c` and `-e` to something that gdb can open."""

import contextlib
import os
from typing import Iterator, NamedTuple, Optional, Sequence

from gdbext.base import console
from gdbext.base.errors import UsageError
from gdbext.commands.declaration import Command, Needs, Options
from gdbext.elf.core import CoreFile, undeleted
from gdbext.elf.reader import Elf
from gdbext.linux import processes, procfs, scratch
from gdbext.linux.pause import Terms
from gdbext.report import Row
from gdbext.runner import resource_limits
from gdbext.snapshot import capture, compressed, note


class Opened(NamedTuple):
    """A core, a process to attach to, or else a command line to start."""

    core: Optional[str]
    pid: Optional[int]
    program: Optional[str]
    sysroot: Optional[str]
    description: Row  # overrides for the report's `target`
    start: Sequence[str] = ()
    data_bytes: int = 0  # of the daemon's memory


@contextlib.contextmanager
def opened(command: Command, options: Options) -> Iterator[Opened]:
    core = getattr(options, "core", None)
    start = getattr(options, "start", None)
    if start:
        if options.pid:
            raise UsageError(f"{command.name} takes -p or a command to start, not both")
        resource_limits.require_room(0, 0, True, "Free some.")
        yield Opened(None, None, options.exe, options.sysroot, {}, start)
        return
    if bool(core) == bool(options.pid):
        wanted = "either -p PID or -c CORE" if hasattr(options, "core") else "-p PID"
        raise UsageError(f"{command.name} needs {wanted}", f"See `gdbext {command.name} --help`.")
    if options.exe:
        Elf.open(options.exe)
    if options.sysroot and not os.path.isdir(options.sysroot):
        raise UsageError(f"the sysroot {options.sysroot} is not a folder")
    if core:
        with compressed.unpacked(core) as plain, _core(CoreFile(plain, core), options) as target:
            resource_limits.require_room(target.data_bytes, 0, False, "Read the core on another host.")
            yield target._replace(description={"core": os.path.abspath(core)})
        return
    pid = processes.find(options.pid)
    processes.require_traceable(pid)
    controls, size = command.needs is Needs.CONTROL, capture.data_bytes(pid)
    resource_limits.require_room(
        size, 0 if controls or options.attach else size, controls, resource_limits.ELSEWHERE
    )
    if controls or options.attach:
        yield Opened(None, pid, options.exe or _hidden_program(pid), options.sysroot, {}, data_bytes=size)
        return
    file, taken = capture.temporary(pid, Terms(options.max_pause, options.stop_all))
    if taken.method == "stream":
        console.tell(capture.STREAMED)
    with file, _core(CoreFile(scratch.path_of(file)), options) as target:
        yield target


def _hidden_program(pid: int) -> Optional[str]:
    """The link to it, if gdb would not find it by its path: an upgrade replaced it, or it is in a chroot."""
    link = f"/proc/{procfs.live_thread(pid)}/exe"
    with contextlib.suppress(OSError):
        if os.path.samefile(procfs.root(pid) + os.readlink(link), link):
            return None
    return link


@contextlib.contextmanager
def _core(core: CoreFile, options: Options) -> Iterator[Opened]:
    if not core.threads:
        state = "truncated" if core.missing_bytes else "damaged"
        raise UsageError(
            f"{core.name} is {state}: the notes that list its threads are lost",
            "Copy it again, or take another with `gdbext snapshot`.",
        )
    snapshot = note.read(core)
    program, named = options.exe, undeleted(core.executable or "")
    with contextlib.ExitStack() as files:
        for carried in snapshot.files if snapshot and not program else ():
            copy = note.extract(core, carried) if carried.path == named and carried.kind != "debug" else None
            if copy:
                program = scratch.path_of(files.enter_context(copy))
        if program is None and named and os.path.isfile((options.sysroot or "") + named):
            program = (options.sysroot or "") + named
        size = min(os.stat(core.path).st_blocks * 512, len(core.elf.data))
        yield Opened(os.path.abspath(core.path), None, program, options.sysroot, {}, data_bytes=size)
