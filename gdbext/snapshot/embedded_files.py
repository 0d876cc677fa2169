"""The programs and libraries that a snapshot takes along, as this host does not have them at their paths.

An upgrade replaced them, or they are in a container.
"""

import contextlib
import itertools
import os
from typing import Dict, Iterator, List, NamedTuple, Optional, Sequence

from gdbext.base.errors import Unreadable
from gdbext.elf import debug_files
from gdbext.elf.core import undeleted
from gdbext.elf.reader import BadElf, Buffer, Elf, open_if_elf
from gdbext.linux import procfs
from gdbext.linux.procfs import Mapping
from gdbext.snapshot import library_from_memory
from gdbext.snapshot.core_writer import round_up
from gdbext.snapshot.note import CarriedFile
from gdbext.snapshot.pages import PAGE, Planned


class Cargo(NamedTuple):
    first: Mapping
    kind: str  # as in CarriedFile
    data: Buffer


def find(pid: int) -> List[Cargo]:
    memory = procfs.ProcessMemory(pid)
    cargo = []
    files = (mapping for mapping in procfs.mappings(pid) if mapping.name.startswith("/"))
    for _, group in itertools.groupby(files, lambda mapping: mapping.name):
        first, *others = group
        if first.file_offset or not any("x" in mapping.permissions for mapping in (first, *others)):
            continue
        with contextlib.suppress(Unreadable, BadElf):
            header = Elf(memory.read(first.start, PAGE), first.name)
            path = undeleted(first.name)
            inside = [first.link(pid), f"/proc/{pid}/exe", f"/proc/{pid}/root{path}"]
            original = next(_matching(header, inside), None)
            if any(
                original is None or len(own.data) == len(original.data) for own in _matching(header, [path])
            ):
                continue
            if original:
                cargo.append(Cargo(first, "original", original.data))
            else:
                cargo.append(
                    Cargo(first, "rebuilt", library_from_memory.rebuild(memory, first.start, header))
                )
            debug = _debug_file(pid, path, original or header)
            if debug:
                cargo.append(Cargo(first, "debug", debug.data))
    return cargo


def _opened(paths: Sequence[str]) -> Iterator[Elf]:
    return filter(None, map(open_if_elf, paths))


def _matching(header: Elf, paths: Sequence[str]) -> Iterator[Elf]:
    build = (header.build_id(), header.segments)
    return (file for file in _opened(paths) if (file.build_id(), file.segments) == build)


def _debug_file(pid: int, path: str, module: Elf) -> Optional[Elf]:
    """Where gdb would look, but among the files that the process sees."""
    build_id = module.build_id()
    if not build_id:
        return None
    places = debug_files.places(path, module)
    if os.path.exists(places[0]):
        return None  # gdb finds it by its build id
    found = _opened([f"/proc/{pid}/root{place}" for place in places])
    return next((file for file in found if file.build_id() == build_id and file.has_dwarf()), None)


def place(cargo: Sequence[Cargo], offset: int) -> List[CarriedFile]:
    """One after the other in the core file, from `offset`."""
    placed = []
    for item in cargo:
        placed.append(
            CarriedFile(undeleted(item.first.name), item.kind, item.first.start, offset, len(item.data))
        )
        offset += round_up(len(item.data))
    return placed


def code_offsets(
    cargo: Sequence[Cargo], placed: Sequence[CarriedFile], planned: Sequence[Planned]
) -> Dict[int, int]:
    """Where the core file holds the unchanged mappings of carried files, so that any debugger sees the true code."""
    files = {item.first.inode: file for item, file in zip(cargo, placed) if item.kind != "debug"}
    offsets = {}
    for mapping, stored_bytes, _ in planned:
        file, size = files.get(mapping.inode), mapping.end - mapping.start
        if file is None or undeleted(mapping.name) != file.path or mapping.permissions[0] != "r":
            continue
        if stored_bytes < size and mapping.file_offset + size <= round_up(file.size_bytes):
            offsets[mapping.start] = file.offset + mapping.file_offset
    return offsets
