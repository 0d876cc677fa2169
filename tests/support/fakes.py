"""Memory, types and targets made by hand, for tests that need no process and no gdb."""

import re

from gdbext.arch.x86_64 import X86_64
from gdbext.base.errors import Unreadable
from gdbext.cdata.memory import Memory, Region
from gdbext.cdata.ranges import round_up
from gdbext.cdata.type_source import TypeSource
from gdbext.cdata.types import Field, Type
from gdbext.elf.modules import Module, Modules
from gdbext.elf.reader import PF_W, PT_LOAD, Segment, Symbol
from gdbext.target.target import Target


class FakeMemory(Memory):
    def __init__(self, segments, arch=X86_64, paths=None):
        """`segments` maps start addresses to contents."""
        self.segments = {start: bytearray(data) for start, data in segments.items()}
        super().__init__(
            arch,
            [
                Region(start, start + len(data), "rw-", (paths or {}).get(start, ""))
                for start, data in segments.items()
            ],
        )

    def _read_some(self, address, size):
        region = self.region_at(address)
        if region is None:
            raise Unreadable(address)
        offset = address - region.start
        return bytes(self.segments[region.start][offset : offset + size])


class FakeTypes(TypeSource):
    def __init__(self, types=(), variables=None):
        self._types, self._variables = {type_.name: type_ for type_ in types}, variables or {}

    def find_type(self, name):
        return self._types.get(name)

    def global_type(self, name):
        return self._variables.get(name)


def integer(size=4, signed=False):
    return Type("integer", f"{'' if signed else 'u'}int{8 * size}_t", size, signed)


VOID, CHAR = Type("void", "void", 0), Type("integer", "char", 1, signed=True)


def pointer(target=VOID):
    """`target` may be a function, for a type that is not made yet."""
    return Type("pointer", "pointer", 8, target=target if callable(target) else lambda: target)


def struct(name, /, **members):
    """With its members in this order, each aligned as on x86-64."""
    fields, end = [], 0
    for member, type_ in members.items():
        fields.append(Field(member, round_up(end, min(type_.size, 8) or 1), type_))
        end = fields[-1].offset + type_.size
    return Type("struct", name, round_up(end, 8), fields=lambda: fields)


class FakeTarget(Target):
    facts = None  # as in a plain core


class FakeProcess:
    """A program's memory, symbols and types, built by hand. Its `target()` needs no debugger."""

    START, SIZE = 0x400000, 1 << 20

    def __init__(self, *types, program="program"):
        self.memory = FakeMemory({self.START: bytes(self.SIZE)})
        self._types, self._program, self._variables, self._symbols = types, program, {}, []
        self._end = self.START + 0x1000
        self.code = []

    def write(self, address, data):
        start = self.memory.region_at(address).start
        self.memory.segments[start][address - start : address - start + len(data)] = data

    def place(self, data):
        address, self._end = self._end, round_up(self._end + len(data) + 16, 16)
        self.write(address, data)
        return address

    def set(self, type_, address, /, **values):
        """A string becomes a pointer to one."""
        for path, value in values.items():
            field = type_.field(path)
            number = self.place(value.encode() + b"\0") if isinstance(value, str) else value
            self.write(address + field.offset, number.to_bytes(field.type.size, "little", signed=number < 0))

    def new(self, type_, /, **values):
        address = self.place(bytes(type_.size))
        self.set(type_, address, **values)
        return address

    def define(self, name, type_, value=0, kind="object"):
        """A global; its address."""
        address = self.place(value.to_bytes(type_.size, "little"))
        self._variables[name] = type_
        self._symbols.append(Symbol(address, type_.size, name, kind, True))
        return address

    def function(self, name, *lines):
        """Of one-byte instructions as gdb prints them, where `@2` is the third's address; its address."""
        start = self.define(name, Type("other", "", len(lines)), kind="function")
        for offset, line in enumerate(lines):
            text = re.sub(r"@(\d+)", lambda match: hex(start + int(match[1])), line)
            self.code.append((start + offset, 1, text))
        return start

    def target(self, debugger=None):
        module = Module(Region(self.START, self.START + self.SIZE, "rw-", f"/{self._program}"), None, [])
        module.segments = [Segment(PT_LOAD, PF_W, 0, 0, self.SIZE, self.SIZE)]
        module._symbols, module.has_dwarf = self._symbols, True
        modules = Modules(self.memory, 0, lambda _: [])
        modules._modules, modules._starts, modules.executable = [module], [module.start], module
        return FakeTarget(
            self.memory, modules, pid=1, types=FakeTypes(self._types, self._variables), debugger=debugger
        )
