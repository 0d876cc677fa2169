"""Making gdb use the programs and libraries that a snapshot carries, not what is at their paths now."""

import contextlib
import os
from typing import BinaryIO, Dict, List, Optional, Tuple

import gdb

from gdbext.elf.core import CoreFile
from gdbext.elf.modules import Module, Modules
from gdbext.gdbapi.paths import file_of
from gdbext.gdbapi.settings import switched_off
from gdbext.snapshot import note
from gdbext.snapshot.note import SnapshotNote

# The true paths of cores that we had gdb open again.
CORE_ALIASES: Dict[str, str] = {}


class SnapshotFiles:
    def __init__(self, core: CoreFile, snapshot: SnapshotNote) -> None:
        self.snapshot = snapshot
        self._copies: Dict[Tuple[int, bool], Optional[BinaryIO]] = {
            (carried.address, carried.kind == "debug"): note.extract(core, carried)
            for carried in snapshot.files
        }
        self._core = core
        self._held: List[BinaryIO] = []
        self._added: List[str] = []

    def path(self, address: int, debug: bool = False) -> List[str]:
        """Of the file mapped there, if it is carried."""
        copy = self._copies.get((address, debug))
        return [_path_of(copy)] if copy else []

    def load_into_gdb(self, modules: Modules) -> None:
        loaded = {os.path.realpath(file_of(objfile)) for objfile in gdb.objfiles()}
        if self._added and loaded.issuperset(map(os.path.realpath, self._added)):
            return
        with switched_off("confirm", "auto-solib-add"):
            program = modules.executable
            if program and program.file and os.path.realpath(program.file.path) not in loaded:
                gdb.execute(f"file {self._safe_path(program)}", to_string=True)
            # gdb finds libraries by their paths, and cannot drop one without dropping all.
            gdb.execute("nosharedlibrary", to_string=True)
            # Opening the core again brings back the vDSO, and makes gdb 8.2 relocate a new program.
            alias = self._alias(self._core.path)
            CORE_ALIASES[alias] = self._core.path
            gdb.execute(f"core-file {alias}", to_string=True)
            for module in modules:
                if module.file:
                    with contextlib.suppress(gdb.error):
                        self._load(module, module is program)

    def _load(self, module: Module, is_program: bool) -> None:
        if is_program:
            objfile = gdb.objfiles()[0]
        else:
            before = set(gdb.objfiles())
            path = self._safe_path(module)
            gdb.execute(f"add-symbol-file {path} -o {module.bias:#x}", to_string=True)
            self._added.append(path)
            objfile = next(o for o in gdb.objfiles() if o not in before and o.owner is None)
        for debug_file in self.path(module.start, debug=True):
            objfile.add_separate_debug_file(debug_file)

    def _safe_path(self, module: Module) -> str:
        assert module.file
        return (
            module.file.path if module.file.path in self.path(module.start) else self._alias(module.file.path)
        )

    def _alias(self, path: str) -> str:
        """A path read from the target never goes into a command. gdb follows this link instead."""
        self._held.append(open(path, "rb"))  # noqa: SIM115
        return _path_of(self._held[-1])

    def unload(self) -> None:
        for path in self._added:
            with contextlib.suppress(gdb.error), switched_off("confirm"):
                gdb.execute(f"remove-symbol-file {path}", to_string=True)


def _path_of(file: BinaryIO) -> str:
    return f"/proc/self/fd/{file.fileno()}"


# gdb reopens its files by name at any time, so they stay open for as long as it runs.
_OPENED: List[SnapshotFiles] = []


def of(core: CoreFile) -> Optional[SnapshotFiles]:
    """None unless it is a snapshot that carries files."""
    snapshot = note.read(core)
    if _OPENED and _OPENED[-1].snapshot == snapshot:
        return _OPENED[-1]
    if _OPENED:
        _OPENED[-1].unload()
    if not (snapshot and snapshot.files):
        return None
    _OPENED.append(SnapshotFiles(core, snapshot))
    return _OPENED[-1]
