"""C++: classes by their vtables, and the node types that libstdc++ hides behind base pointers."""

import contextlib
import re
from typing import Dict, Optional, Sequence

from gdbext.base.errors import Unreadable
from gdbext.cdata import ranges
from gdbext.cdata.cxx_names import demangled_class, short, template_arguments, untagged
from gdbext.cdata.layouts import Member, display_name
from gdbext.cdata.types import Field, Type
from gdbext.heap.naming.hints import ELEMENT, LINK, Identity, Pointer, opaque
from gdbext.heap.naming.std_layouts import HASH_MAP, LIST, MAP, NODES
from gdbext.target.target import Target

_VTABLE = "vtable for "
# The base of each kind of node; the container around a pointer to it, and which of its arguments is the value.
_CONTAINERS = {
    "std::_Rb_tree_node_base": ("std::_Rb_tree<", 1, MAP),
    "std::__detail::_List_node_base": ("std::list<", 0, LIST),
    "std::__detail::_Hash_node_base": ("std::_Hashtable<", 1, HASH_MAP),
}


class Classes:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._by_vtable: Dict[int, Optional[Identity]] = {}
        self._nodes: Dict[str, Type] = {}

    def by_vtable(self, address: int) -> Optional[Identity]:
        """`address` is an object's first word."""
        if address not in self._by_vtable:
            name = self._class_name(address)
            type_ = self._find(name) or opaque(name)
            self._by_vtable[address] = Identity(type_, "vtable") if name else None
        return self._by_vtable[address]

    def _class_name(self, address: int) -> str:
        target, word = self._target, self._target.arch.word
        symbol = target.modules.symbol_at(address)
        if symbol and not symbol.name.startswith("_ZTV"):
            return ""
        if symbol:
            name = target.types.name_at(symbol.address)
            return (
                untagged(name[len(_VTABLE) :])
                if name.startswith(_VTABLE)
                else demangled_class(symbol.name[4:])
            )
        with contextlib.suppress(Unreadable):
            offset_to_top, type_info = target.memory.words(address - 2 * word, 2)
            text = target.memory.word(type_info + word) if target.modules.at(type_info) else 0
            region = target.memory.region_at(text)
            if not offset_to_top and region and region.path and "w" not in region.permissions:
                mangled = target.memory.text(text, 1024).lstrip("*")
                return demangled_class(mangled) if re.fullmatch(r"\w+", mangled, re.ASCII) else ""
        return ""

    def _find(self, name: str) -> Optional[Type]:
        if not re.fullmatch(r"[\w:<>,*&() ]+", name, re.ASCII):
            return None
        if name.endswith("*"):
            inner = self._find(name[:-1].strip()) or Type("void", "void", 0)
            return Type("pointer", name, self._target.arch.word, target=lambda: inner)
        # In a frame of C code, gdb finds a class only as a struct.
        found = (self._target.types.find_type(prefix + name) for prefix in ("", "struct "))
        return next((type_ for type_ in found if type_ and type_.size), None)

    def pointer(self, owner: Optional[Type], member: Member) -> Optional[Pointer]:
        """Leads from a container, or one of its nodes, to a node with a typed value."""
        if member.type.kind != "pointer":
            return None
        base = member.type.target
        if self._nodes.get(base.canonical_name) is base:  # from a bucket
            return Pointer(base, LINK)
        is_buckets = member.path.endswith("._M_buckets") and base.kind == "pointer"
        base = base.target if is_buckets else base
        if "._M_" not in member.path or display_name(base) not in _CONTAINERS:
            return None
        if owner and self._nodes.get(owner.canonical_name) is owner and len(member.parents) == 1:
            return Pointer(owner, LINK)
        prefix, index, kind = _CONTAINERS[display_name(base)]
        names = [name for name in map(display_name, member.parents) if short(name).startswith(prefix)]
        arguments: Sequence[str] = template_arguments(names[-1]) if names else ()
        if len(arguments) <= index:
            return None
        node = self._node(base, kind, arguments[index])
        bucket = Type("pointer", node.canonical_name, self._target.arch.word, target=lambda: node)
        return Pointer(bucket if is_buckets else node, ELEMENT)

    def _node(self, base: Type, kind: str, value_name: str) -> Type:
        value = self._find(value_name)
        name = f"{NODES[kind][0]} of {short(display_name(value) if value else value_name)}"
        if name not in self._nodes:
            offset = ranges.round_up(base.size, self._target.arch.word)
            fields = [*base.fields, *([Field("_M_value", offset, value)] if value else [])]
            size = offset + (value.size if value else 0)
            self._nodes[name] = Type("struct", base.name, size, fields=lambda: fields, canonical_name=name)
        return self._nodes[name]
