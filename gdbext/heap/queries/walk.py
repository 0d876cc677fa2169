"""leak-walk on any structure: what its elements retain, and the blocks like theirs that have no owner."""

from typing import List, NamedTuple, Optional

from gdbext.base import units
from gdbext.base.lazy import lazy
from gdbext.base.problems import WARNING, Problems
from gdbext.cdata import cxx_names, layouts
from gdbext.cdata.records import Record
from gdbext.heap.analysis import Heap
from gdbext.heap.naming.hints import Anchor
from gdbext.heap.queries import elements
from gdbext.heap.queries.leaks import counted
from gdbext.heap.queries.retention import RetainedType, Retention


class Orphans(NamedTuple):
    types: List[RetainedType]  # most orphans first
    blocks: int
    bytes: int  # with all that they hold
    is_complete: bool  # nothing was left unread


class StructureWalk:
    def __init__(
        self, heap: Heap, record: Record, expression: str, count: Optional[int], problems: Problems
    ) -> None:
        self._heap = heap = _knowing_type(heap, record, expression)
        self._problems = problems
        self.expression = expression
        heap.note_problems(problems)
        self.structure = elements.take_apart(heap, record, expression, count)
        if self.structure.damage:
            problems.record(self.structure.damage, expression)
        self.retention = Retention(heap, self.structure)
        self.type_name = _type_name(heap, self.structure)  # of its elements, or of the struct; may be ""

    @lazy
    def orphans(self) -> Orphans:
        """Raises RootsMissing if no block can be called lost."""
        self._heap.require_roots()
        self._heap.note_unproven(self._problems)
        types = self.retention.by_type()
        for each in (each for each in types if each.orphans):
            self._problems.find(
                "orphans",
                WARNING,
                f"{counted(each.orphans, each.name, each.guess)}, as in {self.expression}, have no owner; "
                f"they hold {units.size(each.orphan_bytes)}",
                f"`heap-why {each.samples[0]:#x}` shows one, and `leak-trace` finds the code that allocates them.",
                name=each.name,
                blocks=each.orphans,
                bytes=each.orphan_bytes,
            )
        blocks, size = sum(each.orphans for each in types), sum(each.orphan_bytes for each in types)
        return Orphans(types, blocks, size, is_complete=not self._problems.gaps)


def _type_name(heap: Heap, structure: elements.Structure) -> str:
    found = structure.addresses
    first = heap.describe(found[0]) if found and structure.form == "list" else None
    if first and first.type:
        return first.name
    return cxx_names.short(layouts.display_name(structure.type)) if structure.type else ""


def _knowing_type(heap: Heap, record: Record, expression: str) -> Heap:
    """A cast may say what nothing else does."""
    type_ = record.type.target if record.type.kind == "pointer" else record.type
    address = record.number() if record.type.kind == "pointer" else record.address
    found = heap.describe(address)
    if found and found.type is None and type_.size:
        return Heap(heap.target, heap.hints, [Anchor(expression, type_, address)])
    return heap
