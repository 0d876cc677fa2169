"""gdb's types and values, converted to ours."""

import functools
import re
from typing import Dict, List, Tuple

import gdb

from gdbext.cdata.types import Field, Type
from gdbext.target.debugger import Value

_KINDS = {
    gdb.TYPE_CODE_INT: "integer",
    gdb.TYPE_CODE_CHAR: "integer",
    gdb.TYPE_CODE_BOOL: "integer",
    gdb.TYPE_CODE_ENUM: "integer",
    gdb.TYPE_CODE_FLT: "float",
    gdb.TYPE_CODE_PTR: "pointer",
    gdb.TYPE_CODE_REF: "pointer",
    gdb.TYPE_CODE_RVALUE_REF: "pointer",
    gdb.TYPE_CODE_ARRAY: "array",
    gdb.TYPE_CODE_STRUCT: "struct",
    gdb.TYPE_CODE_UNION: "union",
    gdb.TYPE_CODE_FUNC: "function",
    gdb.TYPE_CODE_METHOD: "function",
    gdb.TYPE_CODE_VOID: "void",
}
_KEYWORDS = {gdb.TYPE_CODE_STRUCT: "struct", gdb.TYPE_CODE_UNION: "union", gdb.TYPE_CODE_ENUM: "enum"}
_KEYWORD = re.compile("^((?:const |volatile )*)(?:(?:enum class|struct|class|union|enum) )?")


class TypeConverter:
    def __init__(self) -> None:
        self._named: Dict[Tuple[str, int, int], Type] = {}

    def convert(self, declared: gdb.Type) -> Type:
        declared = declared.unqualified()
        # This also completes a struct that is opaque in the unit at hand.
        actual = declared.strip_typedefs().unqualified()
        key = (declared.name or "", actual.code, actual.sizeof)
        if key in self._named:
            return self._named[key]
        kind = _KINDS.get(actual.code, "other")
        is_aggregate = kind in ("struct", "union")
        name = _spelled(declared)
        converted = Type(
            kind,
            name,
            actual.sizeof if kind not in ("void", "function") else 0,
            signed=kind == "integer" and _is_signed(actual),
            target=(lambda: self.convert(actual.target())) if kind in ("pointer", "array") else None,
            fields=functools.partial(self._fields, actual) if is_aggregate else None,
            canonical_name=name if is_aggregate and not actual.tag else _spelled(actual),
            enumerators=functools.partial(_enumerators, actual),
        )
        if declared.name:
            self._named[key] = converted
        return converted

    def _fields(self, aggregate: gdb.Type) -> List[Field]:
        fields = []
        for member in aggregate.fields():
            position = getattr(member, "bitpos", None)  # static members have none
            if position is None or position < 0 or member.type is None:
                continue
            type_ = self.convert(member.type)
            if member.name and not member.is_base_class:
                fields.append(Field(member.name, position // 8, type_, position % 8, member.bitsize))
            else:
                fields += [inner._replace(offset=position // 8 + inner.offset) for inner in type_.fields]
        return fields

    def variable(self, value: gdb.Value) -> Value:
        """The value of a symbol. Call it under `read_only()`."""
        type_ = self.convert(value.type)
        # An array in memory is still lazy. For the address of any other, gdb would call the daemon's malloc.
        if type_.kind == "array" and not value.is_lazy:
            return Value(type_, 0, None)
        return self.value(value)

    def result(self, value: gdb.Value) -> Value:
        """The value of an expression. Call it under `read_only()`."""
        type_ = self.convert(value.type)
        # gdb gives `pointer + 1` the address of `pointer`, where the old value would be read again.
        if type_.kind == "pointer" and not value.is_lazy and not value.is_optimized_out:
            return _computed(type_, int(value))
        return self.value(value)

    def value(self, value: gdb.Value) -> Value:
        """Call it under `read_only()`."""
        type_ = self.convert(value.type)
        try:
            address = value.address
            if address is not None and value.type.code != gdb.TYPE_CODE_REF:
                return Value(type_, int(address), None)
            if value.is_optimized_out or type_.kind not in ("integer", "pointer"):
                return Value(type_, 0, None)
            number = int(value if address is None else address)
        except gdb.error:
            return Value(type_, 0, None)
        return _computed(type_, number)


def _computed(type_: Type, number: int) -> Value:
    return Value(type_, 0, (number % (1 << 8 * type_.size)).to_bytes(type_.size, "little"))


def _spelled(type_: gdb.Type) -> str:
    """gdb's own spelling follows the language of the selected frame, and names are compared across cores."""
    text = str(type_)
    while type_.code in (gdb.TYPE_CODE_PTR, gdb.TYPE_CODE_ARRAY):
        type_ = type_.target()
    keyword = _KEYWORDS.get(type_.code)
    if not (keyword and type_.tag):
        return text
    first = next(iter(type_.fields()), None)
    is_cxx = "::" in type_.tag or "<" in type_.tag or (first and (first.is_base_class or first.artificial))
    return _KEYWORD.sub(r"\1" if is_cxx else rf"\1{keyword} ", text, count=1)


def _enumerators(actual: gdb.Type) -> Dict[int, str]:
    members = actual.fields() if actual.code == gdb.TYPE_CODE_ENUM else []
    return {member.enumval: member.name or "" for member in reversed(members)}


def _is_signed(integer: gdb.Type) -> bool:
    # Type.is_signed arrived in gdb 12.
    return integer.code != gdb.TYPE_CODE_BOOL and int(gdb.Value(-1).cast(integer)) < 0
