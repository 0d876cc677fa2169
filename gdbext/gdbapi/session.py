"""The target that gdb has open, kept until it runs again or its files change."""

import os
import re
from typing import List, Optional, Tuple

import gdb

from gdbext.base.errors import UsageError
from gdbext.cdata.memory import Region
from gdbext.elf.core import CoreFile, undeleted
from gdbext.elf.modules import Modules
from gdbext.gdbapi import snapshot_files
from gdbext.gdbapi.debugger import GdbDebugger
from gdbext.gdbapi.paths import exactly, file_of, for_this_python
from gdbext.gdbapi.type_source import GdbTypeSource
from gdbext.gdbapi.types import TypeConverter
from gdbext.target import opening
from gdbext.target.target import Target

_CORE_PATH = re.compile(r"Local core dump file:\s+`(.*?)',\s+file type", re.DOTALL)


class Session:
    def __init__(self) -> None:
        self._target: Optional[Target] = None
        self._identity: Tuple[int, Optional[str]] = (0, None)
        self._answers: Optional[Tuple[GdbTypeSource, GdbDebugger]] = None
        # The launcher gives the core's path itself, as gdb garbles what its locale cannot spell.
        self.core_path: Optional[str] = None
        events = gdb.events
        for changes_data in (events.cont, events.exited, events.memory_changed, events.inferior_call):
            changes_data.connect(self.forget_data)
        for changes_types in (events.new_objfile, events.clear_objfiles):
            changes_types.connect(self._forget_all)

    def forget_data(self, _event: object = None) -> None:
        self._target = None

    def _forget_all(self, _event: object) -> None:
        self._target = self._answers = None

    def is_open(self) -> bool:
        return bool(gdb.selected_inferior().pid)

    def target(self) -> Target:
        pid = gdb.selected_inferior().pid
        if not pid:
            raise UsageError("gdb has no process or core open", "Use `attach PID` or `core-file CORE` first.")
        identity = (pid, for_this_python(self.core_path or "") or _open_core_path())
        if self._target is None or identity != self._identity:
            converter = TypeConverter()
            answers = self._answers or (GdbTypeSource(converter), GdbDebugger(converter))
            self._target, self._identity, self._answers = _open(*identity, *answers), identity, answers
        return self._target

    def recent_target(self) -> Target:
        """As `target`, without asking gdb which core it has: for printers, which run once per value."""
        if self._target is not None and self._identity[0] == gdb.selected_inferior().pid:
            return self._target
        return self.target()


def _open_core_path() -> Optional[str]:
    files = exactly(lambda: gdb.execute("info files", to_string=True))
    if re.search(r"^(Extended r|R)emote ", files, re.MULTILINE):
        raise UsageError("gdbext cannot read a remote target", "Run it on the daemon's host, or on a core.")
    match = _CORE_PATH.search(files)
    return snapshot_files.CORE_ALIASES.get(match.group(1), match.group(1)) if match else None


def _open(pid: int, core_path: Optional[str], types: GdbTypeSource, debugger: GdbDebugger) -> Target:
    core = CoreFile(core_path) if core_path else None
    carried = snapshot_files.of(core) if core else None
    program_headers = opening.program_headers(pid, core)
    program = file_of(gdb.current_progspace())
    sysroot = exactly(lambda: str(gdb.parameter("sysroot") or "")).replace("target:", "", 1)
    loaded = [file_of(objfile) for objfile in gdb.objfiles() if objfile.owner is None]

    def locate(region: Region) -> List[str]:
        own_copy = carried.path(region.start) if carried else []
        if program and region.start <= program_headers < region.end:
            # In the user's gdb, the program on the command line may be what replaced the one that ran.
            return [program, *own_copy] if core or os.path.exists(program) else [f"/proc/{pid}/exe"]
        path = undeleted(region.path)
        # gdb may have found it elsewhere, through solib-search-path.
        namesakes = [other for other in loaded if os.path.basename(other) == os.path.basename(path)]
        live = (
            []
            if core
            else [f"/proc/{pid}/root{path}", f"/proc/{pid}/map_files/{region.start:x}-{region.end:x}"]
        )
        return [*own_copy, sysroot + path, *namesakes, *live]

    target = opening.open_target(pid, core, locate, types, debugger)
    modules = target.modules
    _refuse_wrong_program(modules, bool(core))
    if carried:
        carried.load_into_gdb(modules)
    elif core:
        known = set(map(os.path.realpath, loaded))
        for module in modules:
            module.is_known_to_gdb = bool(module.file and os.path.realpath(module.file.path) in known)
    _adopt_debug_files(modules)
    return target


def _refuse_wrong_program(modules: Modules, is_core: bool) -> None:
    program = modules.executable
    if program and program.wrong_file:
        raise UsageError(
            f"{program.wrong_file.path} (build id {program.wrong_file.build_id() or 'none'}) is not the "
            f"program that the {'core' if is_core else 'process'} ran: that was {program.path} "
            f"(build id {program.build_id or 'none'})",
            "Give that exact build with -e (in gdb: `file`); after an upgrade, unpack the old package.",
        )


def _adopt_debug_files(modules: Modules) -> None:
    debug_files = {
        os.path.realpath(file_of(objfile.owner)): file_of(objfile)
        for objfile in gdb.objfiles()
        if objfile.owner is not None and os.path.isfile(file_of(objfile))
    }
    for module in modules:
        if module.file and debug_files:
            module.debug_path = debug_files.get(os.path.realpath(module.file.path))


SESSION = Session()
