"""leak-scan: the blocks that nothing leads to."""

from typing import Iterable, List

from gdbext.base import units
from gdbext.heap.analysis import Leak
from gdbext.heap.glibc.blocks import Totals
from gdbext.heap.queries.contents import Sample
from gdbext.heap.queries.leaks import LeakScan
from gdbext.report import Column, Listing, Report, Row
from gdbext.views.heap.shared import BLOCKS, BYTES, GUESS, hedged, share

_DETAILED = 3
_HOLDS_SHOWN = 3
COLUMNS = (
    Column("name", "LOST"),
    Column("direct_blocks", "ROOTS", "count"),
    *(BLOCKS, BYTES),
    Column("direct_bytes", "DIRECT", "bytes"),
    Column("indirect_bytes", "INDIRECT", "bytes"),
    GUESS,
)


def show_totals(totals: Totals, report: Report) -> None:
    """What is known even if the scan then fails."""
    report.summary.update(used_blocks=totals.used_blocks, used_bytes=totals.used_bytes)
    report.summary.update(leaked_blocks=None, leaked_bytes=None)


def show_verdict(scan: LeakScan, report: Report, is_all_else_well: bool = True) -> None:
    report.summary.update(leaked_blocks=scan.blocks, leaked_bytes=scan.bytes)
    used = scan.totals.used_bytes
    in_use = units.amount(used, scan.totals.used_blocks)
    if scan.leaks:
        lost = units.amount(scan.bytes, scan.blocks)
        report.say(f"Lost: {lost}, {share(scan.bytes, used):.1%} of the {units.size(used)} in use.")
    elif scan.is_leak_free and not is_all_else_well:
        report.say(f"The heap has lost nothing: all {in_use} are reachable.")
    elif scan.is_leak_free:
        report.say(f"No leaks: all {in_use} are reachable.", "clean")
        report.say("If the daemon grows even so, `heap-owners` says what retains its memory.", "dim")
    else:
        report.say(f"No lost block among the {in_use} that could be read.")


def show_leaks(leaks: Iterable[Leak], samples: Iterable[List[Sample]], report: Report) -> None:
    """`samples` has those of each leak."""
    rows = report.table("groups", COLUMNS, first_rows=15)
    for number, (leak, its_samples) in enumerate(zip(leaks, samples)):
        sample_rows = [
            {"address": hex(address), "size_bytes": size, "contents": text}
            for address, size, text in its_samples
        ]
        rows.append(row(leak, samples=sample_rows))
        if number < _DETAILED:
            report.blocks.append(_details(leak, its_samples))


def row(leak: Leak, **more: List[Row]) -> Row:
    return {
        **{key: getattr(leak, key) for key in ("name", "blocks", "bytes", "direct_blocks", "direct_bytes")},
        "indirect_blocks": leak.blocks - leak.direct_blocks,
        "indirect_bytes": leak.bytes - leak.direct_bytes,
        "evidence": leak.evidence,
        "guess": leak.guess,
        **more,
        "holds": [{"name": each.name, "blocks": each.blocks, "bytes": each.bytes} for each in leak.holds],
    }


def _details(leak: Leak, samples: List[Sample]) -> Listing:
    lines = [f"evidence  {leak.evidence}"]
    lines += [
        f"holds     {each.name}: {units.amount(each.bytes, each.blocks)}"
        for each in leak.holds[:_HOLDS_SHOWN]
    ]
    lines += [f"sample    {each.address:#x}  {each.contents}" for each in samples[:2]]
    return Listing(hedged(leak.name, leak.guess), lines, is_open=True)
