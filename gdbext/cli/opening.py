"""From `-p`, `-c` and `-e` to something that gdb can open."""

import contextlib
import os
from typing import Iterator, NamedTuple, Optional, Sequence

from gdbext.cli import processes
from gdbext.commands.declaration import Command, Options
from gdbext.errors import UsageError
from gdbext.report import Row
from gdbext.target.corefile import DELETED, CoreFile
from gdbext.target.elf import Elf


class Opened(NamedTuple):
    """A core, a process to attach to, or else a command line to start."""

    core: Optional[str]
    pid: Optional[int]
    program: Optional[str]
    sysroot: Optional[str]
    description: Row  # overrides for the report's `target`
    start: Sequence[str] = ()


@contextlib.contextmanager
def opened(command: Command, options: Options) -> Iterator[Opened]:
    core = getattr(options, "core", None)
    start = getattr(options, "start", None)
    if start:
        if options.pid:
            raise UsageError(f"{command.name} takes -p or a command to start, not both")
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
        yield open_core(core, options.exe, options.sysroot)
        return
    pid = processes.find(options.pid)
    processes.require_traceable(pid)
    yield Opened(None, pid, options.exe, options.sysroot, {})


def open_core(path: str, program: Optional[str], sysroot: Optional[str]) -> Opened:
    core = CoreFile(path)
    if not core.threads:
        raise UsageError(
            f"{path} is {'truncated' if core.missing_bytes else 'damaged'}: the notes that list its threads are lost",
            "Copy it again, or take another with `gdbext snapshot`.",
        )
    named = core.executable
    if program is None and named:
        candidate = (sysroot or "") + (named[: -len(DELETED)] if named.endswith(DELETED) else named)
        program = candidate if os.path.isfile(candidate) else None
    return Opened(os.path.abspath(path), None, program, sysroot, {})
