"""leak-walk on any structure: what its elements retain, and the blocks like theirs that have no owner."""

from gdbext.base import units
from gdbext.heap.queries.walk import Orphans, StructureWalk
from gdbext.report import Column, LazyRows, Report, Row
from gdbext.views.heap.shared import BLOCKS, BYTES, GUESS, SHARE, share

_ELEMENT_COLUMNS = (Column("element", "ELEMENT"), Column("address", "ADDRESS"), BLOCKS, BYTES, *SHARE)
_TYPE_COLUMNS = (
    Column("name", "RETAINED, BY NAME"),
    *(BLOCKS, BYTES),
    Column("orphans", "NO OWNER", "count"),
    Column("orphan_bytes", "THEY HOLD", "bytes"),
    GUESS,
)


def show(walk: StructureWalk, report: Report) -> None:
    structure, retention = walk.structure, walk.retention
    blocks, size = sum(retention.blocks), sum(retention.bytes)
    report.summary.update(
        form=structure.form, elements=len(structure.addresses), retained_blocks=blocks, retained_bytes=size
    )
    report.say(f"{walk.expression}: {_description(walk)}, retaining {units.amount(size, blocks)}.")

    def row(number: int) -> Row:
        return {
            "element": structure.label(number),
            "address": hex(structure.addresses[number]),
            "blocks": retention.blocks[number],
            "bytes": retention.bytes[number],
            "share": share(retention.bytes[number], size),
        }

    report.long_table("elements", _ELEMENT_COLUMNS, LazyRows(retention.largest_first(), row), first_rows=10)
    report.summary.update(orphans=None, orphan_bytes=None)
    _show_orphans(walk.orphans, report)


def _description(walk: StructureWalk) -> str:
    form, count, name = walk.structure.form, len(walk.structure.addresses), walk.type_name
    if form == "struct":
        return name
    return f"{form} of " + (f"{count:,} x {name}" if name else units.plural(count, "element"))


def _show_orphans(orphans: Orphans, report: Report) -> None:
    report.summary.update(orphans=orphans.blocks, orphan_bytes=orphans.bytes)
    rows = report.table("types", _TYPE_COLUMNS, first_rows=10)
    rows += [{**each._asdict(), "samples": list(map(hex, each.samples))} for each in orphans.types]
    if not orphans.blocks:
        report.say("Every block of these types has an owner.", "clean" if orphans.is_complete else "")
