"""Arrays of attributes. The same index in a table of definitions gives each its name and type."""

import struct
from typing import Dict, Iterator, List, NamedTuple, Optional, Tuple, Union

from gdbext.cdata.records import Record
from gdbext.cdata.types import Type, unknown_layout
from gdbext.daemons.torque.chains import walk_links
from gdbext.target.target import Target

LONG, CHAR, STRING, STRINGS, SIZE, RESOURCES, LIST, ACL, LONG_LONG, SHORT = range(1, 11)
REQUEST, REQUEST_LIMITS, BOOL = 16, 17, 18
_SET = 1
_OWNS_MEMORY = (STRING, STRINGS, RESOURCES, LIST, ACL, REQUEST, REQUEST_LIMITS)
_NUMBERS = {LONG: "at_long", LONG_LONG: "at_ll", SHORT: "at_short", BOOL: "at_bool"}
_MOST_ITEMS = 10000

Value = Union[int, str]


class Definition(NamedTuple):
    name: str
    kind: int


class Attributes:
    """Reads the attributes of every job, of every queue, or of the server."""

    def __init__(self, target: Target, table: str, array: Type) -> None:
        self._target = target
        self._memory = target.memory
        self._type = array.target
        declared = target.variable(table)
        # The table's own type has no length where it is only declared.
        entry = declared.type.target
        entries = (
            target.record(entry, declared.address + index * entry.size) for index in range(array.length)
        )
        self.definitions = [Definition(each.text("at_name"), each.number("at_type")) for each in entries]
        self._value_offset = self._type.field("at_val").offset
        if self._type.field("at_flags").offset or self._type.field("at_flags").bit_offset:
            raise unknown_layout(f"{self._type.name} does not start with at_flags")
        word = target.arch.word
        one = f"B{self._value_offset - 1}x{target.arch.word_format}{self._type.size - self._value_offset - word}x"
        self._layout = struct.Struct("<" + one * array.length)
        self._owning = [
            (index, *each) for index, each in enumerate(self.definitions) if each.kind in _OWNS_MEMORY
        ]
        self._in_vectors = self._type.has("at_val.at_ptr")
        self._resource = target.type("struct resource", "resource")
        self._resource_words = [
            self._resource.field(path).offset // word for path in ("rs_defin", "rs_value", "rs_value.at_val")
        ]
        self._strings = self._type.field("at_val.at_arst").type.target
        self._buffer_offset = self._strings.field("as_buf").offset
        self._resource_definitions: Dict[int, Definition] = {}

    def index(self, name: str) -> Optional[int]:
        return next((index for index, each in enumerate(self.definitions) if each.name == name), None)

    def _at(self, array: int, index: int) -> Record:
        return self._target.record(self._type, array + index * self._type.size)

    def text(self, array: int, index: Optional[int]) -> str:
        attribute = None if index is None else self._at(array, index)
        return attribute.text("at_val.at_str") if attribute and attribute.number("at_flags") & _SET else ""

    def values(self, array: int) -> Iterator[Tuple[str, Value]]:
        """Those that are set. Each resource is one, as in `resources_default.walltime`."""
        for index, (name, kind) in enumerate(self.definitions):
            attribute = self._at(array, index)
            if kind != RESOURCES:
                yield from self._value(name, kind, attribute)
            elif attribute.number("at_flags") & _SET:
                for address in self._resources(attribute.address + self._value_offset)[1]:
                    resource = self._target.record(self._resource, address)
                    inner = self._resource_definition(resource.number("rs_defin"))
                    yield from self._value(f"{name}.{inner.name}", inner.kind, resource.member("rs_value"))

    def _value(self, name: str, kind: int, attribute: Record) -> Iterator[Tuple[str, Value]]:
        if not attribute.number("at_flags") & _SET:
            return
        value = attribute.member("at_val")
        if kind in _NUMBERS:
            yield name, value.number(_NUMBERS[kind])
        elif kind == CHAR:
            yield name, chr(value.number("at_char") & 0xFF)
        elif kind == STRING:
            yield name, value.text("at_str")
        elif kind == SIZE:
            prefix = {10: "k", 20: "m", 30: "g", 40: "t", 50: "p"}.get(value.number("at_size.atsv_shift"), "")
            yield (
                name,
                f"{value.number('at_size.atsv_num')}{prefix}{'w' if value.number('at_size.atsv_units') else 'b'}",
            )
        elif kind in (STRINGS, ACL):
            strings = value.follow("at_arst")
            used = min(max(strings.number("as_usedptr"), 0), _MOST_ITEMS) if strings else 0
            yield (
                name,
                ",".join(map(self._memory.text, strings.numbers("as_string", used) if strings else ())),
            )

    def _resource_definition(self, address: int) -> Definition:
        if address not in self._resource_definitions:
            record = self._target.record(self._resource.field("rs_defin").type.target, address)
            self._resource_definitions[address] = Definition(record.text("rs_name"), record.number("rs_type"))
        return self._resource_definitions[address]

    def _resources(self, value: int) -> Tuple[List[int], List[int]]:
        """The heap blocks of a resource list, and its resources."""
        if not self._in_vectors:
            resources = walk_links(self._memory, value).elements
            return resources, resources
        vector = self._memory.word(value)
        start, end = self._memory.words(vector, 2) if vector else (0, 0)
        return [vector, start], list(range(start, end, self._resource.size)[:_MOST_ITEMS])

    def blocks(self, array: int) -> Iterator[Tuple[str, List[int]]]:
        """The addresses, perhaps with NULLs, that each attribute owns."""
        fields = self._layout.unpack(self._memory.read(array, self._layout.size))
        for index, name, kind in self._owning:
            if fields[2 * index] & _SET and fields[2 * index + 1]:
                value = array + index * self._type.size + self._value_offset
                if kind == RESOURCES:
                    yield name, self._resource_blocks(value)
                elif kind == LIST:
                    yield name, walk_links(self._memory, value).elements
                else:
                    yield name, self._plain_blocks(kind, fields[2 * index + 1])

    def _plain_blocks(self, kind: int, pointer: int) -> List[int]:
        if kind in (STRINGS, ACL):
            return [pointer, self._memory.word(pointer + self._buffer_offset)]
        return [pointer]

    def _resource_blocks(self, value: int) -> List[int]:
        own, resources = self._resources(value)
        found = list(own)
        definition, flags, pointer = self._resource_words
        for resource in resources:
            words = self._memory.words(resource, pointer + 1)
            kind = self._resource_definition(words[definition]).kind
            if words[flags] & _SET and words[pointer] and kind in (STRING, STRINGS, ACL):
                found += self._plain_blocks(kind, words[pointer])
        return found
