"""heap-summary: where the memory is, and what the blocks in use are."""

from typing import Iterable, Sequence

from gdbext.base import units
from gdbext.heap.queries.contents import CommonString, LargeBlock
from gdbext.heap.queries.footprint import Footprint, Usage
from gdbext.report import Column, Report
from gdbext.views.heap.shared import BLOCKS, BYTES, GUESS, SHARE, share

_FIRST_SHOWN = 5


def show_footprint(found: Footprint, report: Report) -> None:
    program, totals, rss, swap, parts, space = found
    report.summary.update(totals._asdict())
    report.summary.update(rss_bytes=rss, swap_bytes=swap)
    report.summary.update(virtual_bytes=space.used, virtual_limit_bytes=space.limit)
    resident = "" if rss is None else f"{units.size(rss)} resident; "
    swapped = f"{units.size(swap)} swapped out; " if swap else ""
    report.say(
        f"{program or 'The process'}: {resident}{swapped}"
        f"{units.amount(totals.used_bytes, totals.used_blocks)} in use, {units.plural(totals.arenas, 'arena')}"
    )
    resident_column = Column("resident_bytes", "RESIDENT", "bytes", optional=True)
    rows = report.table("memory", [Column("name", "MEMORY"), BYTES, resident_column, *SHARE])
    whole = sum(part.cost for part in parts)
    rows += [{**part._asdict(), "share": share(part.cost, whole)} for part in parts]


def show_usage(usage: Usage, report: Report, first_rows: int = 15) -> None:
    report.summary["named_bytes"] = usage.named_bytes
    columns = [Column("name", "IN USE, BY NAME"), BLOCKS, BYTES, *SHARE, GUESS]
    report.table("groups", columns, first_rows=first_rows).extend(
        {
            "name": name,
            "blocks": blocks,
            "bytes": size,
            "share": share(size, usage.used_bytes),
            "evidence": evidence,
            "guess": guess,
        }
        for name, blocks, size, evidence, guess, _ in usage.groups
    )


def show_largest(blocks: Iterable[LargeBlock], report: Report) -> None:
    size_column = Column("size_bytes", "SIZE", "bytes")
    columns = [
        Column("address", "LARGEST BLOCKS"),
        size_column,
        Column("name", "NAME"),
        Column("owner", "OWNER"),
    ]
    report.table("largest", columns, first_rows=_FIRST_SHOWN).extend(
        {
            "address": hex(address),
            "size_bytes": size,
            "name": name,
            "owner": "(lost)" if owner is None else owner,
        }
        for address, size, name, owner in blocks
    )


def show_strings(strings: Sequence[CommonString], report: Report) -> None:
    copies = Column("blocks", "ABOUT" if any(each.estimated for each in strings) else "COPIES", "count")
    columns = [Column("text", "COMMONEST STRINGS"), copies, BYTES]
    report.table("strings", columns, first_rows=_FIRST_SHOWN).extend(each._asdict() for each in strings)
