"""leak-scan: the blocks that nothing leads to."""

from gdbext.base import units
from gdbext.base.problems import NOTE, WARNING
from gdbext.heap.analysis import Heap, Leak
from gdbext.heap.queries import contents
from gdbext.report import Column, Listing, Report, Row
from gdbext.views.heap.shared import BLOCKS, BYTES, GUESS, counted, hedged, share

_DETAILED = 3
_HOLDS_SHOWN = 3
_LITTLE = 100_000
_COLUMNS = (
    Column("name", "LOST"),
    Column("direct_blocks", "ROOTS", "count"),
    *(BLOCKS, BYTES),
    Column("direct_bytes", "DIRECT", "bytes"),
    Column("indirect_bytes", "INDIRECT", "bytes"),
    GUESS,
)


def show(heap: Heap, report: Report, warn_from_bytes: int = 0) -> None:
    """A total below `warn_from_bytes` is only a note."""
    totals = heap.totals
    report.summary.update(used_blocks=totals.used_blocks, used_bytes=totals.used_bytes)
    report.summary.update(leaked_blocks=None, leaked_bytes=None)
    heap.note_problems(report.problems)
    leaks = heap.leaks()
    heap.note_unproven(report.problems, warn_from_bytes)
    blocks, size = sum(leak.blocks for leak in leaks), sum(leak.bytes for leak in leaks)
    report.summary.update(leaked_blocks=blocks, leaked_bytes=size)
    in_use = units.amount(totals.used_bytes, totals.used_blocks)
    if leaks:
        part = share(size, totals.used_bytes)
        report.say(
            f"Lost: {units.amount(size, blocks)}, {part:.1%} of the {units.size(totals.used_bytes)} in use."
        )
    elif report.status != "clean" or heap.has_unproven:
        report.say(f"No lost block among the {in_use} that could be read.")
    else:
        report.say(f"No leaks: all {in_use} are reachable.", "clean")
        report.say("If the daemon grows even so, `heap-owners` says what retains its memory.", "dim")
    rows = report.table("groups", _COLUMNS, first_rows=15)
    rows += [_row(heap, leak) for leak in leaks]
    report.blocks += [_details(row) for row in rows[:_DETAILED]]
    if leaks:
        _find(report, leaks[0], blocks, size, WARNING if size >= warn_from_bytes else NOTE)


def _row(heap: Heap, leak: Leak) -> Row:
    samples = [block for block in map(heap.blocks.at, leak.samples) if block]
    return {
        **{key: getattr(leak, key) for key in ("name", "blocks", "bytes", "direct_blocks", "direct_bytes")},
        "indirect_blocks": leak.blocks - leak.direct_blocks,
        "indirect_bytes": leak.bytes - leak.direct_bytes,
        "evidence": leak.evidence,
        "guess": leak.guess,
        "samples": [
            {"address": hex(address), "size_bytes": size, "contents": contents.preview(heap, address)}
            for address, size, _ in samples
        ],
        "holds": [{"name": each.name, "blocks": each.blocks, "bytes": each.bytes} for each in leak.holds],
    }


def _details(row: Row) -> Listing:
    lines = [f"evidence  {row['evidence']}"]
    lines += [
        f"holds     {each['name']}: {units.amount(each['bytes'], each['blocks'])}"
        for each in row["holds"][:_HOLDS_SHOWN]
    ]
    lines += [f"sample    {each['address']}  {each['contents']}" for each in row["samples"][:2]]
    return Listing(hedged(row["name"], row["guess"]), lines, is_open=True)


def _find(report: Report, largest: Leak, blocks: int, size: int, severity: str) -> None:
    advice = "`leak-watch` shows whether it grows, and `leak-trace` which code allocates it."
    if size < _LITTLE:
        advice = f"That is little, and harmless if it was lost only once. {advice}"
    report.find(
        "leak",
        severity,
        f"nothing leads to {units.amount(size, blocks)}; {units.size(largest.bytes)} of that is "
        f"{counted(largest.direct_blocks, largest.name, largest.guess)}"
        + (" and what they hold" if largest.holds else ""),
        advice,
        blocks=blocks,
        bytes=size,
    )
