"""leak-walk on any structure: what its elements retain, and the blocks like theirs that have no owner."""

from typing import Optional

from gdbext.base import units
from gdbext.base.problems import WARNING
from gdbext.cdata import cxx_names, layouts
from gdbext.cdata.records import Record
from gdbext.heap.analysis import Heap
from gdbext.heap.naming.hints import Anchor
from gdbext.heap.queries import elements
from gdbext.heap.queries.retention import Retention
from gdbext.report import Column, LazyRows, Report, Row
from gdbext.views.heap.shared import BLOCKS, BYTES, GUESS, SHARE, counted, share

_ELEMENT_COLUMNS = (Column("element", "ELEMENT"), Column("address", "ADDRESS"), BLOCKS, BYTES, *SHARE)
_TYPE_COLUMNS = (
    Column("name", "RETAINED, BY NAME"),
    *(BLOCKS, BYTES),
    Column("orphans", "NO OWNER", "count"),
    Column("orphan_bytes", "THEY HOLD", "bytes"),
    GUESS,
)


def show(heap: Heap, report: Report, record: Record, expression: str, count: Optional[int]) -> None:
    heap = _knowing_type(heap, record, expression)
    heap.note_problems(report.problems)
    structure = elements.take_apart(heap, record, expression, count)
    if structure.damage:
        report.problems.record(structure.damage, expression)
    retention = Retention(heap, structure)
    blocks, size = sum(retention.blocks), sum(retention.bytes)
    report.summary.update(
        form=structure.form, elements=len(structure.addresses), retained_blocks=blocks, retained_bytes=size
    )
    report.say(f"{expression}: {_description(heap, structure)}, retaining {units.amount(size, blocks)}.")

    def row(number: int) -> Row:
        return {
            "element": structure.label(number),
            "address": hex(structure.addresses[number]),
            "blocks": retention.blocks[number],
            "bytes": retention.bytes[number],
            "share": share(retention.bytes[number], size),
        }

    report.long_table("elements", _ELEMENT_COLUMNS, LazyRows(retention.largest_first(), row), first_rows=10)
    _show_orphans(heap, report, retention, expression)


def _description(heap: Heap, structure: elements.Structure) -> str:
    found = structure.addresses
    first = heap.describe(found[0]) if found and structure.form == "list" else None
    name = cxx_names.short(layouts.display_name(structure.type)) if structure.type else ""
    if structure.form == "struct":
        return name
    name = first.name if first and first.type else name
    return f"{structure.form} of " + (
        f"{len(found):,} x {name}" if name else units.plural(len(found), "element")
    )


def _knowing_type(heap: Heap, record: Record, expression: str) -> Heap:
    """A cast may say what nothing else does."""
    type_ = record.type.target if record.type.kind == "pointer" else record.type
    address = record.number() if record.type.kind == "pointer" else record.address
    found = heap.describe(address)
    if found and found.type is None and type_.size:
        return Heap(heap.target, heap.hints, [Anchor(expression, type_, address)])
    return heap


def _show_orphans(heap: Heap, report: Report, retention: Retention, expression: str) -> None:
    report.summary.update(orphans=None, orphan_bytes=None)
    heap.require_roots()
    heap.note_unproven(report.problems)
    kin = retention.kin()
    report.summary.update(orphans=sum(k.orphans for k in kin), orphan_bytes=sum(k.orphan_bytes for k in kin))
    rows = report.table("types", _TYPE_COLUMNS, first_rows=10)
    rows += [{**each._asdict(), "samples": [hex(address) for address in each.samples]} for each in kin]
    for each in (each for each in kin if each.orphans):
        report.find(
            "orphans",
            WARNING,
            f"{counted(each.orphans, each.name, each.guess)}, as in {expression}, have no owner; "
            f"they hold {units.size(each.orphan_bytes)}",
            f"`heap-why {each.samples[0]:#x}` shows one, and `leak-trace` finds the code that allocates them.",
            name=each.name,
            blocks=each.orphans,
            bytes=each.orphan_bytes,
        )
    if not report.summary["orphans"]:
        report.say("Every block of these types has an owner.", "" if report.problems.gaps else "clean")
