"""The layout, headers and notes of a standard ELF core."""

import os
import struct
from typing import Dict, Iterator, List, NamedTuple, Sequence

from gdbext.arch.base import Arch
from gdbext.elf import core, reader
from gdbext.elf.reader import Note, Segment
from gdbext.linux import procfs, syscalls
from gdbext.linux.thread_stops import HeldThread
from gdbext.snapshot import note
from gdbext.snapshot.copying import Piece
from gdbext.snapshot.pages import PAGE, Planned

_NT_FPREGSET = 2
# File systems limit the size of a file, holes included, and a sanitizer maps terabytes.
_LARGEST_HOLE = 1 << 38
_ROOM_TO_GROW = 1 << 26


class Layout(NamedTuple):
    segments: List[Segment]
    pieces: List[Piece]
    end: int


def round_up(size: int) -> int:
    return size + -size % PAGE


def lay_out(planned: Sequence[Planned], start: int, earlier: Sequence[Segment] = ()) -> Layout:
    """Each mapping at full length from the file offset `start`, so that pages without data are holes.

    As far as they can, mappings stay where an `earlier` layout has them.
    """
    places = {segment.address: segment.offset for segment in earlier}
    segments: List[Segment] = []
    pieces: List[Piece] = []
    offset = start
    for entry in planned:
        bits = zip("rwx", (reader.PF_R, reader.PF_W, reader.PF_X))
        flags = sum(bit for letter, bit in bits if letter in entry.mapping.permissions)
        for part in _without_vast_holes(entry):
            address = part.mapping.start
            offset = max(offset, places.get(address, 0))
            segments.append(
                Segment(reader.PT_LOAD, flags, offset, address, part.stored_bytes, part.mapping.end - address)
            )
            pieces += [(first, length, offset + first - address) for first, length in part.spans]
            offset += part.stored_bytes
    return Layout(segments, pieces, offset)


def with_room_to_grow(planned: Sequence[Planned], start: int) -> Layout:
    """So that a heap that grows, or a new thread's stack, moves little in the next layout."""
    spaced, shift = [], 0
    for segment in lay_out(planned, start).segments:
        spaced.append(segment._replace(offset=segment.offset + shift))
        shift += _ROOM_TO_GROW if segment.file_size >= _ROOM_TO_GROW // 4 else 0
    return lay_out(planned, start, spaced)


def _without_vast_holes(entry: Planned) -> Iterator[Planned]:
    """ELF takes the memory past a segment's stored part for zeros, so a mapping is cut after each such hole."""
    mapping = entry.mapping
    if mapping.inode or entry.stored_bytes < _LARGEST_HOLE:
        yield entry
        return
    start, filled, first = mapping.start, mapping.start, 0
    for index, (address, length) in enumerate([*entry.spans, (mapping.end, 0)]):
        if address - filled >= _LARGEST_HOLE:
            # Storing at least a page tells it from a mapping that is withheld.
            stored = max(filled - start, PAGE)
            yield Planned(mapping._replace(start=start, end=address), stored, entry.spans[first:index])
            start, first = address, index
        filled = address + length
    if start < mapping.end:
        yield Planned(mapping._replace(start=start), mapping.end - start, entry.spans[first:])


def header_room(planned: Sequence[Planned], threads: int, own_note_bytes: int) -> int:
    """Enough for `headers`, which come first so that a truncated copy is still of use."""
    segments = sum(2 + entry.stored_bytes // _LARGEST_HOLE for entry in planned)
    names = sum(4 * len(entry.mapping.name) for entry in planned)
    return round_up(
        4 * PAGE + 64 * segments + names + threads * 2 * syscalls.LARGEST_REGISTER_SET + own_note_bytes
    )


def extra_registers(thread: HeldThread, arch: Arch) -> List[Note]:
    """Needs the thread stopped."""
    notes = []
    for note_type in (_NT_FPREGSET, *arch.register_notes) if thread.is_stopped else ():
        data = syscalls.register_set(thread.tid, note_type)
        if data:
            known, rest = arch.split_note(note_type, data)
            notes.append(Note(b"CORE" if note_type == _NT_FPREGSET else b"LINUX", note_type, known))
            notes += [] if rest is None else [Note(note.OWNER, note.MORE_REGISTERS, rest)]
    return notes


def status_note(thread: HeldThread, arch: Arch) -> Note:
    data = bytearray(arch.prstatus_registers)
    struct.pack_into("<i", data, arch.prstatus_pid, thread.inner_tid)
    has_floats = int(thread.is_stopped).to_bytes(arch.word, "little")
    return Note(b"CORE", core.NT_PRSTATUS, bytes(data) + thread.registers + has_floats)


def process_notes(pid: int, arch: Arch) -> List[Note]:
    thread = procfs.live_thread(pid)
    status = procfs.status(pid)
    info = bytearray(arch.prpsinfo_name)
    info[1:2] = status["State"][:1].encode()
    struct.pack_into("<i", info, arch.prpsinfo_pid, procfs.inner_id(status))
    name = procfs.read(pid, "comm")[:-1]
    arguments = procfs.read(thread, "cmdline", 79).rstrip(b"\0").replace(b"\0", b" ")
    return [
        Note(b"CORE", core.NT_PRPSINFO, bytes(info) + struct.pack("16s80s", name, arguments)),
        Note(b"CORE", core.NT_AUXV, procfs.read(thread, "auxv")),
    ]


def files_note(planned: Sequence[Planned], arch: Arch) -> Note:
    files = [entry.mapping for entry in planned if entry.mapping.name.startswith("/")]
    numbers = [number for file in files for number in (file.start, file.end, file.file_offset // PAGE)]
    table = struct.pack(f"<{2 + len(numbers)}{arch.word_format}", len(files), PAGE, *numbers)
    return Note(b"CORE", core.NT_FILE, table + b"".join(os.fsencode(file.name) + b"\0" for file in files))


def served_from(segments: List[Segment], offsets: Dict[int, int]) -> List[Segment]:
    """Point segments, by their addresses, at other bytes of the core file."""
    return [
        segment._replace(offset=offsets[segment.address], file_size=segment.memory_size)
        if segment.address in offsets
        else segment
        for segment in segments
    ]


def headers(arch: Arch, segments: List[Segment], notes: Sequence[Note]) -> bytes:
    is_64_bit = arch.word == 8
    header_size, entry_size, section_size = (64, 56, 64) if is_64_bit else (52, 32, 40)
    count = len(segments) + 1
    # A count too large for the header goes in the first section.
    overflows = count >= reader.PN_XNUM
    section = struct.pack("<44xI16x" if is_64_bit else "<28xI8x", count) if overflows else b""
    section_offset = header_size + count * entry_size
    note_data = b"".join(map(_note_bytes, notes))
    every = [Segment(reader.PT_NOTE, 0, section_offset + len(section), 0, len(note_data), 0), *segments]
    header = struct.pack(
        f"<4s3B9xHHI3{arch.word_format}I6H",
        *(reader.MAGIC, 1 + is_64_bit, 1, 1, reader.ET_CORE, arch.elf_machine, 1),
        *(0, header_size, section_offset * overflows, 0),
        *(header_size, entry_size, min(count, reader.PN_XNUM), section_size * overflows, overflows, 0),
    )
    return header + b"".join(_segment_bytes(segment, is_64_bit) for segment in every) + section + note_data


def _segment_bytes(segment: Segment, is_64_bit: bool) -> bytes:
    place = (segment.offset, segment.address, 0, segment.file_size, segment.memory_size)
    alignment = PAGE if segment.type == reader.PT_LOAD else 4
    if is_64_bit:
        return struct.pack("<2I6Q", segment.type, segment.flags, *place, alignment)
    return struct.pack("<8I", segment.type, *place, segment.flags, alignment)


def _note_bytes(entry: Note) -> bytes:
    owner = entry.owner + b"\0"
    sizes = struct.pack("<3I", len(owner), len(entry.data), entry.type)
    return sizes + owner + bytes(-len(owner) % 4) + entry.data + bytes(-len(entry.data) % 4)
