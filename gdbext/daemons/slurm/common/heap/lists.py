"""Slurm's lists for the heap analysis: one type for each kind of element, which the destructor gives away."""

from typing import Dict, List, Optional, Tuple

from gdbext.base.lazy import lazy
from gdbext.cdata.types import Field, Type
from gdbext.daemons.slurm.common import list_pools, record_facts
from gdbext.daemons.slurm.common.list_shape import ListShape
from gdbext.daemons.slurm.common.process import SlurmProcess
from gdbext.heap.naming.hints import (
    BORROWED_ELEMENT,
    ELEMENT,
    LINK,
    OWNS,
    Chain,
    Identity,
    Pointer,
    Signs,
    opaque,
)
from gdbext.heap.naming.paths import asked

# Any other destructor tells its element by the first struct pointer that it declares.
_ELEMENTS = {
    "list_delete_job": ("struct job_record",),
    "job_mgr_list_delete_job": ("struct job_record",),
    "job_record_delete": ("struct job_record",),
    "move_to_purge_jobs_list": ("struct job_record",),
    "free_step_record": ("struct step_record", "step_record_t"),
    "depend_list_del": ("struct depend_spec", "depend_spec_t"),
    "job_queue_rec_del": ("struct job_queue_rec", "job_queue_rec_t"),
    "license_free_rec": ("licenses_t",),
    "destroy_config_key_pair": ("config_key_pair_t",),
    "slurmdb_destroy_tres_rec": ("slurmdb_tres_rec_t",),
    "slurmdb_destroy_qos_rec": ("slurmdb_qos_rec_t",),
    "slurmdb_destroy_assoc_rec": ("struct slurmdb_assoc_rec", "slurmdb_assoc_rec_t"),
}
_GRES_KINDS = {f"gres_{kind}_list_delete": kind for kind in ("node", "job", "step")}
# Lists that own their elements, though their destructor is NULL or only frees.
_FIELD_ELEMENTS = {"step_list": _ELEMENTS["free_step_record"], "depend_list": _ELEMENTS["depend_list_del"]}


class ListTypes:
    def __init__(self, process: SlurmProcess) -> None:
        self._process = process
        self._target = process.target
        self._word = process.memory.arch.word
        self._lists: Dict[str, Type] = {}
        self._by_destructor: Dict[int, Identity] = {}
        self._pointers: Dict[Tuple[Type, str], Pointer] = {}
        self._chunk = self._struct(
            "struct listNode", "overflow nodes of a list", 2 * self._word, next=self._word
        )
        self._pointers[self._chunk, "next"] = Pointer(self._chunk, LINK)

    def find(self, *names: str) -> Optional[Type]:
        return asked(lambda: self._target.type(*names))

    @lazy
    def _declared(self) -> Optional[Type]:
        return asked(lambda: self._process.lists.type)

    @property
    def layout(self) -> ListShape:
        return self._process.list_shape

    def pointer(self, owner: Type, field: str) -> Optional[Pointer]:
        element = self.find(*_FIELD_ELEMENTS[field]) if field in _FIELD_ELEMENTS else None
        if element:
            return Pointer(self._list_of(element, f"list of {element.canonical_name}", ELEMENT))
        return self._pointers.get((owner, field))

    def identify(self, signs: Signs, expected: Optional[Type], has_magic: bool) -> Optional[Identity]:
        layout = self.layout
        if expected is self._chunk:
            return Identity(self._chunk, "a list's node_allocations", live_bytes=self._chunk.size)
        fits = signs.size >= layout.size if layout.chunks else signs.size == layout.size
        destructor = signs.code if signs.code_offset == layout.destructor else 0
        is_ours = any(expected is type_ for type_ in self._lists.values())
        is_declared = expected and self._declared and expected.canonical_name == self._declared.canonical_name
        # In 20.02 a list has neither a magic nor a pool.
        shows_itself = (
            has_magic
            or signs.pool == list_pools.LIST
            or (not layout.head and record_facts.is_destructor(self._function_name(destructor)))
        )
        if not (fits and signs.size_is_exact and (shows_itself or is_ours or is_declared)):
            return None
        if expected and is_ours:
            identity = Identity(expected, "the field that holds it")
        else:
            if destructor not in self._by_destructor:
                self._by_destructor[destructor] = self._identify_by(destructor)
            identity = self._by_destructor[destructor]
        if layout.chunks:  # spare nodes keep their old elements, so only those on the chain count
            return identity._replace(live_bytes=layout.size, chain=Chain(layout.head, 0, self._word))
        return identity

    def _function_name(self, address: int) -> str:
        """Without a compiler's suffix."""
        symbol = self._target.modules.symbol_at(address)
        return symbol.name.partition(".")[0] if symbol and symbol.address == address else ""

    def _identify_by(self, destructor: int) -> Identity:
        if not destructor:
            return Identity(
                self._list_of(None, "list with no destructor", BORROWED_ELEMENT), "a list's layout"
            )
        module, function = self._target.modules.at(destructor), self._function_name(destructor)
        element = self.element_of(destructor)
        if module and not function:
            function = module.offset_name(destructor)
        name = f"list of {element.canonical_name}" if element else f"list with destructor {function}"
        return Identity(self._list_of(element, name, ELEMENT), f"destructor {function}")

    def element_of(self, destructor: int) -> Optional[Type]:
        function = self._function_name(destructor).lstrip("_")
        function = function[len("slurm_") :] if function.startswith("slurm_") else function
        if function in _GRES_KINDS:
            return self._gres(_GRES_KINDS[function])
        if function in _ELEMENTS:
            return self.find(*_ELEMENTS[function]) or opaque(_ELEMENTS[function][0])
        return next((each for each in self._target.types.pointees(destructor) if each.size), None)

    def _gres(self, kind: str) -> Type:
        """Nodes, jobs and steps share one struct, whose `gres_data` is of a different type in each."""
        common, name = self.find("gres_state_t"), f"{kind} gres_state_t"
        if common is None:
            return opaque(name)
        fields = common.fields
        type_ = Type("struct", common.name, common.size, fields=lambda: fields, canonical_name=name)
        self._pointers[type_, "gres_data"] = Pointer(self.find(f"gres_{kind}_state_t"), OWNS)
        return type_

    def _list_of(self, element: Optional[Type], name: str, role: str) -> Type:
        if name in self._lists:
            return self._lists[name]
        layout, word = self.layout, self._word
        offsets = {"head": layout.head, "tail": layout.head + word}
        to_nodes = {"head": Pointer(self._chunk, LINK, interior=True)}
        if layout.chunks:
            offsets.update(free_nodes=layout.chunks - word, node_allocations=layout.chunks)
            to_nodes = dict.fromkeys(offsets, to_nodes["head"])
        else:
            node = self._struct("struct listNode", f"node of a {name}", 2 * word, data=0, next=word)
            self._pointers[node, "next"] = to_nodes["head"] = Pointer(node, LINK)
            self._pointers[node, "data"] = Pointer(element, role)
        spelling = self._declared.canonical_name if self._declared else "struct xlist"
        type_ = self._lists[name] = self._struct(spelling, name, layout.size, **offsets)
        if self._declared:
            type_.fields.append(self._declared.field("count"))
        for field, pointer in {**to_nodes, "[*]": Pointer(element, role)}.items():
            self._pointers[type_, field] = pointer
        return type_

    def _struct(self, spelling: str, name: str, size: int, **pointers: int) -> Type:
        void = Type("void", "void", 0)
        pointer = Type("pointer", "void *", self._word, target=lambda: void)
        fields: List[Field] = [Field(field, offset, pointer) for field, offset in pointers.items()]
        return Type("struct", spelling, size, fields=lambda: fields, canonical_name=name)
