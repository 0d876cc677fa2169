"""The target that gdb has open, kept until it runs again or its files change."""

import contextlib
import os
import re
from typing import Optional, Tuple

import gdb

from gdbext.arch.base import Arch
from gdbext.base import console, units
from gdbext.base.errors import GdbextError, UsageError
from gdbext.elf.core import CoreFile
from gdbext.gdbapi.debugger import GdbDebugger
from gdbext.gdbapi.paths import exactly, file_of, for_this_python
from gdbext.gdbapi.symbol_files import SymbolFiles
from gdbext.gdbapi.type_source import GdbTypeSource
from gdbext.gdbapi.types import TypeConverter
from gdbext.target import foreign, opening
from gdbext.target.file_search import Known
from gdbext.target.target import Target

_CORE_PATH = re.compile(r"Local core dump file:\s+`(.*?)',\s+file type", re.DOTALL)


class Session:
    def __init__(self) -> None:
        self._target: Optional[Target] = None
        self._identity: Tuple[int, Optional[str]] = (0, None)
        self._answers: Optional[Tuple[GdbTypeSource, GdbDebugger]] = None
        # The launcher gives the core's path itself, as gdb garbles what its locale cannot spell.
        self.core_path: Optional[str] = None
        self.is_users_gdb = True
        self._symbol_files = SymbolFiles()
        self._is_aligned = False
        events = gdb.events
        events.before_prompt.connect(self._give_back_if_done)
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

    def is_attached(self) -> bool:
        with contextlib.suppress(UsageError):
            return self.is_open() and self._open_now()[1] is None
        return False

    def target(self) -> Target:
        return self._current(aligns=True)

    def recent_target(self) -> Target:
        """For printers. They run once per value, and while gdb could not survive losing a symbol file."""
        if self._target is not None and self._identity[0] == gdb.selected_inferior().pid:
            return self._target
        return self._current(aligns=False)

    def _current(self, aligns: bool) -> Target:
        identity = self._open_now()
        if not identity[0]:
            raise UsageError("gdb has no process or core open", "Use `attach PID` or `core-file CORE` first.")
        if self._target is None or identity != self._identity or (aligns and not self._is_aligned):
            self._target, self._identity, self._is_aligned = self._open(*identity, aligns), identity, aligns
        return self._target

    def _open_now(self) -> Tuple[int, Optional[str]]:
        pid = gdb.selected_inferior().pid
        path = (for_this_python(self.core_path or "") or _open_core_path()) if pid else None
        return pid, self._symbol_files.core_aliases.get(path or "", path)

    def _give_back_if_done(self, _event: None = None) -> None:
        with contextlib.suppress(GdbextError, gdb.error):
            if self._symbol_files.is_active and self._symbol_files.owner != self._open_now():
                self._symbol_files.give_back()

    def _open(self, pid: int, core_path: Optional[str], aligns: bool) -> Target:
        if aligns and self.is_users_gdb:  # ours only ever sees one daemon
            self._give_back_if_done()
        core = CoreFile(core_path) if core_path else None
        if core and self.is_users_gdb:
            _require_processor(core.arch)
        loaded = [file_of(objfile) for objfile in gdb.objfiles() if objfile.owner is None]
        files = opening.Files(
            pid, core, Known(self._symbol_files.program(), self._symbol_files.sysroot(), loaded)
        )
        if aligns:
            dropped = self._symbol_files.align(files.modules, pid, core_path, files.search.debug_file)
            if dropped and self.is_users_gdb:
                console.tell(
                    f"gdb had read other builds of {units.listed(sorted(map(os.path.basename, dropped)))}. "
                    "Until this target is closed, gdbext chooses its symbol files, and `sysroot` is changed."
                )
        elif not self._symbol_files.has_program(files.modules):
            raise UsageError("gdb has the types of another build")
        converter = TypeConverter()
        self._answers = self._answers or (GdbTypeSource(converter), GdbDebugger(converter))
        return opening.open_target(pid, core, files, *self._answers)


def _require_processor(arch: Arch) -> None:
    """gdb opens any core, and takes one of a processor that it lacks for its own."""
    if foreign.is_foreign(arch):
        setting = f"set architecture {foreign.family(arch)}"
        if setting not in gdb.execute(f"complete {setting}", to_string=True):
            advice = f"Open it in {foreign.MULTIARCH}, or in another gdb that was built for all targets."
            raise foreign.unknown_to("this gdb", arch, advice)


def _open_core_path() -> Optional[str]:
    files = exactly(lambda: gdb.execute("info files", to_string=True))
    if re.search(r"^(Extended r|R)emote ", files, re.MULTILINE):
        raise UsageError("gdbext cannot read a remote target", "Run it on the daemon's host, or on a core.")
    match = _CORE_PATH.search(files)
    return match.group(1) if match else None


SESSION = Session()
