"""The parts of ELF that we need, read with suspicion. gdb's Python has no ELF library."""

import mmap
import os
import stat
import struct
from typing import Iterator, List, NamedTuple, Optional, Union

from gdbext.arch import processors
from gdbext.base.errors import UsageError

MAGIC = b"\x7fELF"
ET_CORE = 4
PT_LOAD, PT_DYNAMIC, PT_NOTE, PT_TLS, PT_GNU_EH_FRAME = 1, 2, 4, 7, 0x6474E550
PF_X, PF_W, PF_R = 1, 2, 4
PN_XNUM = 0xFFFF
_SHT_SYMTAB, _SHT_NOBITS, _SHT_DYNSYM = 2, 8, 11
_SHN_ABS = 0xFFF1
_NT_GNU_BUILD_ID = 3
_SYMBOL_KINDS = {1: "object", 2: "function", 6: "tls", 10: "function"}

Buffer = Union[bytes, mmap.mmap]


class BadElf(UsageError):
    pass


class Segment(NamedTuple):
    type: int
    flags: int
    offset: int
    address: int
    file_size: int
    memory_size: int
    alignment: int = 0


class Section(NamedTuple):
    name: str
    type: int
    address: int
    offset: int
    size: int
    link: int
    info: int


class Note(NamedTuple):
    owner: bytes
    type: int
    data: bytes


class Symbol(NamedTuple):
    address: int
    size: int
    name: str
    kind: str  # "object", "function", or "tls", whose address is an offset into the thread's block
    is_global: bool


class Elf:
    """An ELF file, or its first pages as found in memory."""

    def __init__(self, data: Buffer, path: str) -> None:
        self.data = data
        self.path = path
        if data[:4] != MAGIC or len(data) < 64:
            raise BadElf(f"{path} is not an ELF file")
        if data[4] not in (1, 2) or data[5] != 1:
            raise BadElf(f"{path} is not a little-endian ELF file", processors.ADVICE)
        self.is_64_bit = data[4] == 2
        header = struct.unpack_from("<HHIQQQIHHHHHH" if self.is_64_bit else "<HHIIIIIHHHHHH", data, 16)
        self.type: int = header[0]
        self.machine: int = header[1]
        self._section_table, self._section_count, self._section_names = header[5], header[11], header[12]
        self.segments = self._read_segments(header[4], header[9])

    @classmethod
    def open(cls, path: str) -> "Elf":
        try:
            # Opening a FIFO or a device could block, and the path may come from a damaged core.
            if not stat.S_ISREG(os.stat(path).st_mode):
                raise BadElf(f"{path} is not a regular file")
            with open(path, "rb") as file:
                return cls(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), path)
        except OSError as error:
            raise BadElf(f"cannot read {path}: {error.strerror}") from None
        except ValueError:
            raise BadElf(f"{path} is empty") from None

    def _table(self, layout: str, offset: int, count: int) -> bytes:
        entry = struct.calcsize(layout)
        rows = self.data[offset : offset + entry * count] if offset < len(self.data) else b""
        return rows[: len(rows) - len(rows) % entry]

    def _read_segments(self, offset: int, count: int) -> List[Segment]:
        if count == PN_XNUM:
            count = next((section.info for section in self.sections()), count)
        if self.is_64_bit:
            rows = struct.iter_unpack("<IIQQ8xQQQ", self._table("56x", offset, count))
            return [Segment(*row) for row in rows]
        rows = struct.iter_unpack("<III4xIIII", self._table("32x", offset, count))
        return [Segment(row[0], row[5], *row[1:5])._replace(alignment=row[6]) for row in rows]

    def sections(self) -> List[Section]:
        layout = "<II8xQQQII16x" if self.is_64_bit else "<II4xIIIII8x"
        rows = list(struct.iter_unpack(layout, self._table(layout, self._section_table, self._section_count)))
        names = b""
        if self._section_names < len(rows):
            start, length = rows[self._section_names][3:5]
            names = self._table("x", start, min(length, 1 << 20))
        return [Section(_string_at(names, row[0]), *row[1:]) for row in rows]

    def section(self, name: str) -> Optional[Section]:
        return next((section for section in self.sections() if section.name == name), None)

    def contents(self, section: Section) -> bytes:
        return b"" if section.type == _SHT_NOBITS else self._table("x", section.offset, section.size)

    def notes(self) -> Iterator[Note]:
        for segment in self.segments:
            if segment.type != PT_NOTE:
                continue
            position, end = segment.offset, min(segment.offset + segment.file_size, len(self.data))
            while position + 12 <= end:
                owner_size, data_size, note_type = struct.unpack_from("<III", self.data, position)
                data_start = position + 12 + (owner_size + 3 & ~3)
                if not 0 < owner_size <= 256 or data_start + data_size > end:
                    break
                owner = self.data[position + 12 : position + 12 + owner_size].rstrip(b"\0")
                yield Note(owner, note_type, self.data[data_start : data_start + data_size])
                position = data_start + (data_size + 3 & ~3)

    def build_id(self) -> Optional[str]:
        for note in self.notes():
            if note.owner == b"GNU" and note.type == _NT_GNU_BUILD_ID:
                return note.data.hex()
        return None

    def has_dwarf(self) -> bool:
        return any(section.name in (".debug_info", ".zdebug_info") for section in self.sections())

    def symbols(self, bias: int = 0, exports_only: bool = False) -> Iterator[Symbol]:
        """Defined data and functions, from the full table where there is one, else the dynamic one."""
        sections = self.sections()
        tables = [section for section in sections if section.type == _SHT_SYMTAB and not exports_only]
        for table in tables or [section for section in sections if section.type == _SHT_DYNSYM]:
            if table.link >= len(sections):
                continue
            names = self.contents(sections[table.link])
            layout = "<IBxHQQ" if self.is_64_bit else "<IIIBxH"
            rows = self._table(layout, table.offset, table.size // struct.calcsize(layout))
            for row in struct.iter_unpack(layout, rows):
                if self.is_64_bit:
                    name, info, section_index, value, size = row
                else:
                    name, value, size, info, section_index = row
                kind = _SYMBOL_KINDS.get(info & 0xF)
                if kind and section_index not in (0, _SHN_ABS):
                    plain_name = _string_at(names, name).partition("@")[0]
                    yield Symbol(value if kind == "tls" else value + bias, size, plain_name, kind, info > 15)

    def imports(self) -> Iterator[str]:
        sections = self.sections()
        layout = "<I2xH16x" if self.is_64_bit else "<I10xH"
        for table in (each for each in sections if each.type == _SHT_DYNSYM and each.link < len(sections)):
            names = self.contents(sections[table.link])
            rows = self._table(layout, table.offset, table.size // struct.calcsize(layout))
            yield from (
                _string_at(names, name) for name, section in struct.iter_unpack(layout, rows) if not section
            )


def open_if_elf(path: str) -> Optional[Elf]:
    """None if the file is missing, unreadable or of another kind."""
    try:
        return Elf.open(path)
    except BadElf:
        return None


def _string_at(table: bytes, offset: int) -> str:
    return table[offset : table.find(b"\0", offset)].decode("utf-8", "backslashreplace")
