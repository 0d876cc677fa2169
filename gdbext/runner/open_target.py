"""From `-p`, `-c` and `-e` to something that gdb can open."""

import contextlib
import os
from typing import Iterator, List, NamedTuple, Optional, Sequence

from gdbext.base import console
from gdbext.base.errors import UsageError
from gdbext.elf.core import AT_PHDR, CoreFile, CoreMemory, undeleted
from gdbext.elf.modules import Modules
from gdbext.elf.reader import Elf
from gdbext.linux import processes, procfs, scratch
from gdbext.linux.pause import Terms
from gdbext.runner import resource_limits
from gdbext.runner.request import Request
from gdbext.snapshot import capture, note, packed_cores, pages
from gdbext.target.file_search import is_as_good, on_host


class Opened(NamedTuple):
    """A core, a process to attach to, or else a command line to start."""

    core: Optional[str]
    pid: Optional[int]
    program: Optional[str]
    start: Sequence[str] = ()
    data_bytes: int = 0  # of the daemon's memory
    threads: int = 0  # of a core
    is_cut_in_copying: bool = False


@contextlib.contextmanager
def opened(request: Request) -> Iterator[Opened]:
    if request.start:
        resource_limits.require_room(0, 0, True, "Free some.")
        yield Opened(None, None, request.exe, start=request.start)
        return
    if request.exe:
        Elf.open(request.exe)
    if request.sysroot and not os.path.isdir(request.sysroot):
        raise UsageError(f"the sysroot {request.sysroot} is not a folder")
    folders = request.debug_dir.split(os.pathsep) if request.debug_dir else []
    if folders and not request.is_nested and not any(map(os.path.isdir, folders)):
        raise UsageError(f"the --debug-dir {request.debug_dir} is not a folder")
    core = request.core
    if core:
        with packed_cores.unpacked(core) as plain, _core(CoreFile(plain.path, core), request) as target:
            resource_limits.require_room(target.data_bytes, 0, False, "Read the core on another host.")
            yield target._replace(is_cut_in_copying=plain.is_cut_in_copying)
        return
    pid = processes.find(request.pid or "")
    processes.require_traceable(pid)
    planned = capture.plan(pid)
    attaches, size = request.controls or request.attach, pages.data_bytes(planned)
    resource_limits.require_room(size, 0 if attaches else size, request.controls, resource_limits.ELSEWHERE)
    if attaches:
        yield Opened(None, pid, request.exe or _hidden_program(pid), data_bytes=size)
        return
    file, taken = capture.temporary(pid, Terms(request.max_pause, request.stop_all), planned)
    if taken.method == "stream":
        console.tell(capture.STREAMED)
    with file, _core(CoreFile(scratch.path_of(file)), request) as target:
        yield target


def _hidden_program(pid: int) -> Optional[str]:
    """The link to it, if gdb would not find it by its path: an upgrade replaced it, or it is in a chroot."""
    link = f"/proc/{procfs.live_thread(pid)}/exe"
    with contextlib.suppress(OSError):
        if os.path.samefile(procfs.root(pid) + os.readlink(link), link):
            return None
    return link


@contextlib.contextmanager
def _core(core: CoreFile, request: Request) -> Iterator[Opened]:
    if not core.threads:
        state = "truncated" if core.missing_bytes else "damaged"
        raise UsageError(
            f"{core.name} is {state}: the notes that list its threads are lost",
            "Copy it again, or take another with `gdbext snapshot`.",
        )
    carried_files = note.carried_files(core)
    program, named = request.exe, undeleted(core.executable or "")
    program = program or _program_of(core, on_host(named, request.sysroot or ""))
    with contextlib.ExitStack() as files:
        for carried in () if request.exe else carried_files:
            if carried.path == named and carried.kind != "debug" and not is_as_good(program or "", carried):
                copy = note.extract(core, carried)
                program = scratch.path_of(files.enter_context(copy)) if copy else program
        size = min(os.stat(core.path).st_blocks * 512, len(core.elf.data))
        yield Opened(os.path.abspath(core.path), None, program, data_bytes=size, threads=len(core.threads))


def _program_of(core: CoreFile, places: List[str]) -> Optional[str]:
    """An upgrade may have put another build there, which gdb need not read."""
    memory, headers = CoreMemory(core), core.auxv.get(AT_PHDR, 0)
    program = Modules(
        memory, headers, lambda first: places if first.start <= headers < first.end else []
    ).executable
    return program.file.path if program and program.file else None
