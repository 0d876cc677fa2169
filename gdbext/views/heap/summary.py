"""heap-summary: where the memory is, and what the blocks in use are."""

from gdbext.base import units
from gdbext.base.problems import NOTE
from gdbext.heap.analysis import Heap
from gdbext.heap.queries import contents, footprint
from gdbext.report import Column, Report
from gdbext.views.heap.shared import BLOCKS, BYTES, GUESS, SHARE, share

_MUCH_FREE = 50_000_000
_LISTED, _FIRST_SHOWN = 20, 5


def show(heap: Heap, report: Report) -> None:
    show_footprint(heap, report)
    show_groups(heap, report)
    _show_largest(heap, report)
    _show_strings(heap, report)
    heap.note_problems(report.problems)


def show_footprint(heap: Heap, report: Report) -> None:
    totals, facts, parts = heap.totals, heap.target.facts, footprint.parts(heap.blocks)
    report.summary.update(totals._asdict())
    report.summary.update(rss_bytes=facts and facts.rss_bytes, swap_bytes=facts and facts.swap_bytes)
    resident = f"{units.size(facts.rss_bytes)} resident; " if facts else ""
    swapped = f"{units.size(facts.swap_bytes)} swapped out; " if facts and facts.swap_bytes else ""
    report.say(
        f"{heap.target.program or 'The process'}: {resident}{swapped}"
        f"{units.amount(totals.used_bytes, totals.used_blocks)} in use, {units.plural(totals.arenas, 'arena')}"
    )
    resident_column = Column("resident_bytes", "RESIDENT", "bytes", optional=True)
    rows = report.table("memory", [Column("name", "MEMORY"), BYTES, resident_column, *SHARE])
    weights = {
        part.name: part.bytes if part.resident_bytes is None else part.resident_bytes for part in parts
    }
    rows += [{**part._asdict(), "share": share(weights[part.name], sum(weights.values()))} for part in parts]
    if weights[footprint.RETAINED] > max(_MUCH_FREE, totals.used_bytes):
        report.find(
            "heap-mostly-free",
            NOTE,
            f"malloc retains {units.size(weights[footprint.RETAINED])} of freed memory, more than is in use",
            "That is no leak: it is left from a peak, and will be used again. MALLOC_ARENA_MAX=2 may lessen it.",
            bytes=weights[footprint.RETAINED],
        )
    check_address_space(heap, report)


def check_address_space(heap: Heap, report: Report) -> None:  # TEMPORARY
    space = footprint.check_address_space(heap.target, report.problems)
    report.summary.update(virtual_bytes=space.used, virtual_limit_bytes=space.limit)


def show_groups(heap: Heap, report: Report) -> None:
    groups, used = heap.groups(), heap.totals.used_bytes
    report.summary["named_bytes"] = heap.named_bytes()
    rows = report.table(
        "groups", [Column("name", "IN USE, BY NAME"), BLOCKS, BYTES, *SHARE, GUESS], first_rows=15
    )
    for name, blocks, size, evidence, guess, _ in groups:
        rows.append(
            {
                "name": name,
                "blocks": blocks,
                "bytes": size,
                "share": share(size, used),
                "evidence": evidence,
                "guess": guess,
            }
        )


def _show_largest(heap: Heap, report: Report) -> None:
    size = Column("size_bytes", "SIZE", "bytes")
    columns = [Column("address", "LARGEST BLOCKS"), size, Column("name", "NAME"), Column("owner", "OWNER")]
    rows = report.table("largest", columns, first_rows=_FIRST_SHOWN)
    for block in contents.largest(heap, _LISTED):
        found = heap.describe(block.address)
        if found:
            owner = "(lost)" if found.leaked else found.owner
            rows.append(
                {"address": hex(block.address), "size_bytes": block.size, "name": found.name, "owner": owner}
            )


def _show_strings(heap: Heap, report: Report) -> None:
    strings = contents.commonest_strings(heap, _LISTED)
    copies = Column("blocks", "ABOUT" if any(each.estimated for each in strings) else "COPIES", "count")
    rows = report.table(
        "strings", [Column("text", "COMMONEST STRINGS"), copies, BYTES], first_rows=_FIRST_SHOWN
    )
    rows += [each._asdict() for each in strings]
