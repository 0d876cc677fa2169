"""Types in which each attribute is a field of its own, so that the heap is charged to attribute names.

DWARF has only an array of unions, whose members the heap analysis could not tell apart.
"""

from typing import Dict, Optional

from gdbext.cdata.layouts import pointer_to
from gdbext.cdata.types import Field, Type
from gdbext.daemons.torque import attributes as kinds
from gdbext.daemons.torque.attributes import Attributes, Definition
from gdbext.target.target import Target


class NamedAttributes:
    def __init__(self, target: Target) -> None:
        self._target = target
        self.list_elements: Dict[str, str] = {}  # for each attribute that heads a list, the struct on it

    def within(self, record: Type, array: str, table: str) -> Type:
        """`record`, with the field `array` spelt out."""
        named = self.array(record.field(array).type, table)
        fields = [field._replace(type=named) if field.name == array else field for field in record.fields]
        return Type(
            "struct", record.name, record.size, fields=lambda: fields, canonical_name=record.canonical_name
        )

    def array(self, array: Type, table: str) -> Type:
        value, fields = array.target.field("at_val"), []
        for index, definition in enumerate(Attributes(self._target, table, array).definitions):
            type_ = self._value_type(definition, value.type)
            if type_:
                fields.append(Field(definition.name, index * array.target.size + value.offset, type_))
        return Type("struct", f"attributes of {table}", array.size, fields=lambda: fields)

    def _value_type(self, definition: Definition, union: Type) -> Optional[Type]:
        name, kind = definition
        if kind == kinds.STRING:
            return union.field("at_str").type
        if kind in (kinds.STRINGS, kinds.ACL):
            return union.field("at_arst").type
        if kind == kinds.RESOURCES and union.has("at_ptr"):
            return pointer_to(self._resource_vector(), self._target.arch.word)
        if kind in (kinds.RESOURCES, kinds.LIST):
            element = "resource" if kind == kinds.RESOURCES else "depend" if name == "depend" else "svrattrl"
            self.list_elements[name] = element
            return union.field("at_list").type
        if kind in (kinds.REQUEST, kinds.REQUEST_LIMITS) and union.has("at_ptr"):
            return union.field("at_ptr").type
        return None

    def _resource_vector(self) -> Type:
        word = self._target.arch.word
        fields = [Field("_M_start", 0, pointer_to(self._target.type("struct resource", "resource"), word))]
        return Type("struct", "std::vector<resource>", 3 * word, fields=lambda: fields)
