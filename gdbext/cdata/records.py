"""A typed object in the target: its bytes, read once, and access to them by field name."""

import struct
from typing import List, Optional, Tuple

from gdbext.cdata.memory import Memory, decode
from gdbext.cdata.types import Type, unknown_layout


class Record:
    """Paths are those of `Type.find`; the empty path is the object itself."""

    __slots__ = ("_data", "address", "memory", "type")

    def __init__(self, memory: Memory, type_: Type, address: int, data: Optional[bytes] = None) -> None:
        self.memory = memory
        self.type = type_
        self.address = address  # 0 for a value that lives in a register
        self._data = data

    def __repr__(self) -> str:
        return f"<{self.type.name} at {self.address:#x}>"

    @property
    def data(self) -> bytes:
        if self._data is None:
            self._data = self.memory.read(self.address, self.type.size)
        return self._data

    def has(self, path: str) -> bool:
        return self.type.find(path) is not None

    def number(self, path: str = "", default: Optional[int] = None) -> int:
        """An integer, enum or pointer. A missing field is `default`, if one is given."""
        known = self.type.plain_numbers.get(path)
        if known:
            return int.from_bytes((self._data or self.data)[known[0] : known[1]], "little", signed=known[2])
        if not path:
            return int.from_bytes(self.data, "little", signed=self.type.signed)
        field = self.type.find(path)
        if field is None:
            if default is not None:
                return default
            field = self.type.field(path)
        _, offset, type_, bit_offset, bit_size = field
        if bit_size:
            bits = int.from_bytes(self.data[offset : offset + (bit_offset + bit_size + 7) // 8], "little")
            value = bits >> bit_offset & (1 << bit_size) - 1
            return value - (value >> bit_size - 1 << bit_size) if type_.signed else value
        self.type.plain_numbers[path] = offset, offset + type_.size, type_.signed
        return self.number(path)

    def real(self) -> float:
        """Its own value, as a float, a double or a long double."""
        letter = next((each for each in "fd" if struct.calcsize(each) == len(self.data)), None)
        return float(
            struct.unpack(f"<{letter}", self.data)[0] if letter else self.memory.arch.long_double(self.data)
        )

    def text(self, path: str = "", limit: int = 4096) -> str:
        """A `char *` or `char[]`; "" for NULL."""
        value = self.member(path)
        if value.type.kind == "array":
            return decode(value.data.partition(b"\0")[0])
        return self.memory.text(value.number(), limit)

    def member(self, path: str) -> "Record":
        if not path:
            return self
        field = self.type.field(path)
        data = None if self._data is None else self._data[field.offset : field.offset + field.type.size]
        return Record(self.memory, field.type, self.address and self.address + field.offset, data)

    def follow(self, path: str = "", as_type: Optional[Type] = None) -> Optional["Record"]:
        """What a pointer points at; None for NULL."""
        address = self.number(path)
        if not address:
            return None
        return Record(self.memory, as_type or (self.type.field(path) if path else self).type.target, address)

    def _array(self, path: str) -> Tuple[int, Type]:
        value = self.member(path)
        element = value.type.target
        if not element.size:
            raise unknown_layout(f"the size of {element.name} is unknown")
        return value.address if value.type.kind == "array" else value.number(), element

    def numbers(self, path: str, count: int) -> Tuple[int, ...]:
        """The first unsigned integers or pointers of an array or behind a pointer; none for NULL."""
        address, element = self._array(path)
        return self.memory.integers(address, element.size, count) if address else ()

    def elements(self, path: str, count: int) -> List["Record"]:
        """The first elements of an array or behind a pointer; none for NULL."""
        address, element = self._array(path)
        size = element.stride
        data = self.memory.read(address, size * count) if address else b""
        return [
            Record(self.memory, element, address + offset, data[offset : offset + size])
            for offset in range(0, len(data), size)
        ]
