"""The TypeSource interface, answered by gdb."""

import contextlib
import re
from typing import Dict, Iterator, List, Optional, Sequence, Set, Tuple

import gdb

from gdbext.cdata.type_source import TypeSource
from gdbext.cdata.types import Type
from gdbext.gdbapi.settings import read_only
from gdbext.gdbapi.types import TypeConverter

_SYMBOL = re.compile(r"(.*?)(?: \+ \d+)? in section ")


class GdbTypeSource(TypeSource):
    def __init__(self, types: TypeConverter) -> None:
        self._types = types
        self._found: Dict[str, Optional[Type]] = {}
        self._structs: Dict[Tuple[int, ...], List[gdb.Type]] = {}

    def find_type(self, name: str) -> Optional[Type]:
        if name not in self._found:
            try:
                self._found[name] = self._types.convert(gdb.lookup_type(name))
            except gdb.error:
                self._found[name] = None
        return self._found[name]

    def global_type(self, name: str) -> Optional[Type]:
        symbol = _lookup(name)
        return self._types.convert(symbol.type) if symbol and symbol.type else None

    def return_type(self, function: str) -> Optional[Type]:
        symbol = _lookup(function)
        type_ = symbol.type if symbol else None
        return self._types.convert(type_.target()) if type_ and type_.code == gdb.TYPE_CODE_FUNC else None

    def name_at(self, address: int) -> str:
        with contextlib.suppress(gdb.error, UnicodeError):
            match = _SYMBOL.match(gdb.execute(f"info symbol {address:#x}", to_string=True) or "")
            return match.group(1) if match else ""
        return ""

    def type_at(self, name: str, address: int) -> Optional[Type]:
        with contextlib.suppress(RuntimeError, UnicodeError), read_only():
            for symbol in _variables_named(name):
                if symbol and symbol.type and symbol.is_variable and not symbol.needs_frame:
                    place = symbol.value().address
                    if place is not None and int(place) == address:
                        return self._types.convert(symbol.type)
        return None

    def pointees(self, function: int) -> List[Type]:
        with contextlib.suppress(RuntimeError, UnicodeError), read_only():
            block = gdb.block_for_pc(function)
            while block and block.superblock and not block.superblock.is_static:
                block = block.superblock  # out of what is inlined, up to the function
            symbols = sorted(block or (), key=lambda symbol: symbol.line)
            types = [
                self._types.convert(s.type) for s in symbols if s.type and (s.is_variable or s.is_argument)
            ]
            return [each.target for each in types if each.kind == "pointer" and each.target.kind == "struct"]
        return []

    def structs(self, functions: Sequence[int], least: int, most: int) -> List[Type]:
        key = tuple(functions)
        if key not in self._structs:
            self._structs[key] = list(_structs_known_to(functions))
        return [self._types.convert(type_) for type_ in self._structs[key] if least <= type_.sizeof <= most]


def _lookup(name: str) -> Optional[gdb.Symbol]:
    return gdb.lookup_global_symbol(name) or _lookup_static(name)


def _lookup_static(name: str) -> Optional[gdb.Symbol]:
    if hasattr(gdb, "lookup_static_symbol"):
        return gdb.lookup_static_symbol(name)
    # Before gdb 9: search outwards from a global block, which no local variable can shadow.
    with contextlib.suppress(RuntimeError):
        return gdb.lookup_symbol(name, gdb.selected_frame().block().global_block)[0]
    with contextlib.suppress(gdb.error):
        return gdb.lookup_symbol(name)[0]
    return None


def _variables_named(name: str) -> Iterator[Optional[gdb.Symbol]]:
    yield gdb.lookup_global_symbol(name)
    if hasattr(gdb, "lookup_static_symbols"):
        yield from gdb.lookup_static_symbols(name)
    else:
        # Before gdb 10, only the first static of a name can be had.
        yield gdb.lookup_symbol(name, gdb.selected_frame().block().global_block)[0]


def _structs_known_to(functions: Sequence[int]) -> Iterator[gdb.Type]:
    files: Set[Tuple[int, int]] = set()
    names: Set[str] = set()
    for address in functions:
        with contextlib.suppress(RuntimeError, UnicodeError):
            block = gdb.block_for_pc(address)
            file = block.static_block if block else None
            if file is None or (file.start, file.end) in files:
                continue
            files.add((file.start, file.end))
            for symbol in (*file, *file.global_block):
                if symbol.addr_class == gdb.SYMBOL_LOC_TYPEDEF and symbol.type and symbol.name not in names:
                    names.add(symbol.name)
                    if symbol.type.strip_typedefs().code == gdb.TYPE_CODE_STRUCT:
                        yield symbol.type
