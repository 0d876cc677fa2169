"""The heap in brief: how full, with what, and what is lost."""

from gdbext import units
from gdbext.daemons.heap import heap_of
from gdbext.report import Column, Report
from gdbext.target.target import Target

_CHARTED = 10
_COLUMNS = (
    Column("bytes", "size", "bytes"),
    Column("share", "", "bar"),
    Column("blocks", "blocks", "count"),
    Column("name", "what"),
)


def report_on(target: Target, report: Report) -> None:
    heap = heap_of(target)
    heap.report_problems(report)
    totals = heap.totals
    report.summary.update(
        used_blocks=totals.used_blocks, used_bytes=totals.used_bytes, free_bytes=totals.free_bytes
    )
    report.say(
        f"{units.size(totals.used_bytes)} in use in {units.plural(totals.used_blocks, 'block')}, "
        f"{units.size(totals.free_bytes)} free."
    )
    groups = heap.groups()
    bars = [
        (group.name + " (a guess)" * group.guess, group.blocks, group.bytes) for group in groups[:_CHARTED]
    ]
    rest = groups[_CHARTED:]
    if rest:
        bars.append(
            (units.plural(len(rest), "other kind"), sum(g.blocks for g in rest), sum(g.bytes for g in rest))
        )
    whole = sum(size for _, _, size in bars) or 1
    report.table("largest", _COLUMNS).extend(
        {"name": name, "blocks": blocks, "bytes": size, "share": round(size / whole, 4)}
        for name, blocks, size in bars
    )
