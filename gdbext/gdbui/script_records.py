"""The records that the Python API hands out. A script's author can mistype a field, which our own code cannot."""

from typing import Any, List, Optional

import gdb

from gdbext.base import words
from gdbext.base.errors import UsageError
from gdbext.cdata import records
from gdbext.cdata.types import Type
from gdbext.gdbapi.settings import read_only


class Record(records.Record):
    __slots__ = ()

    @classmethod
    def of(cls, plain: records.Record) -> "Record":
        return cls(plain.memory, plain.type, plain.address, plain._data)

    def _require(self, path: str) -> None:
        if not path or self.has(path):
            return
        type_, steps = self.type, path.partition("|")[0].replace("->", ".").split(".")
        for number, name in enumerate(steps):
            if type_.kind == "pointer":
                follow = f'follow("{".".join(steps[:number])}")' if number else "follow()"
                raise UsageError(f"`{path}` goes through a pointer", f"Use .{follow} first.")
            if not type_.has(name):
                guess = words.nearest(name, [field.name for field in type_.fields]).strip()
                raise UsageError(f"{type_.name} has no field {name}", guess or "`ptype` lists its fields.")
            type_ = type_.field(name).type

    def number(self, path: str = "", default: Optional[int] = None) -> Any:
        if default is None or self.has(path) or not path:
            value = self.member(path)
            if value.type.kind == "float":
                return value.real()
            if value.type.kind in ("struct", "union", "array"):
                raise UsageError(
                    f"{path or 'it'} is a {value.type.name}, and no number", "Use .member() or .elements()."
                )
        return super().number(path, default)

    def member(self, path: str) -> "Record":
        self._require(path)
        return self.of(super().member(path))

    def follow(self, path: str = "", as_type: Optional[Type] = None) -> Optional["Record"]:
        self._require(path)
        found = super().follow(path, as_type)
        return self.of(found) if found else None

    def elements(self, path: str, count: int) -> List[Any]:
        return list(map(self.of, super().elements(path, count)))


def address_of(pointer: Any) -> int:
    try:
        with read_only():
            return int(pointer.number() if isinstance(pointer, records.Record) else pointer)
    except (gdb.error, TypeError, ValueError) as error:
        raise UsageError(
            f"that is no pointer: {error}", "Give a record, a gdb.Value or an address."
        ) from None
