"""What keeps the heap and what is lost, side by side, so that a few lost bytes are seen for what they are."""

from gdbext.base import units
from gdbext.base.problems import NOTE, WARNING
from gdbext.daemons.registry import heap_of
from gdbext.report import Column, Report
from gdbext.target.target import Target
from gdbext.views.heap.shared import BLOCKS, BYTES, GUESS, hedged

# A healthy server loses some hundreds of bytes as it starts.
_WORTH_A_WARNING_BYTES = 100000

_OWNER_COLUMNS = (Column("owner", "OWNER"), BLOCKS, BYTES)
_LEAK_COLUMNS = (Column("name", "LOST"), BLOCKS, BYTES, GUESS)


def check_heap(target: Target, report: Report) -> None:
    heap = heap_of(target)
    heap.note_problems(report.problems)
    used = report.summary["used_bytes"] = heap.totals.used_bytes
    rows = report.table("owners", _OWNER_COLUMNS, f"Heap in use: {units.size(used)}", first_rows=5)
    rows += [
        {"owner": each.path, "blocks": each.blocks, "bytes": each.bytes} for each in heap.owners().children
    ]
    leaks = heap.leaks()
    heap.note_unproven(report.problems, _WORTH_A_WARNING_BYTES)
    lost = sum(leak.bytes for leak in leaks)
    report.summary.update(leaked_blocks=sum(leak.blocks for leak in leaks), leaked_bytes=lost)
    rows = report.table("leaks", _LEAK_COLUMNS, "", "No memory is lost.", 5)
    rows += [
        {key: getattr(leak, key) for key in ("name", "blocks", "bytes", "evidence", "guess")}
        for leak in leaks
    ]
    if not leaks:
        return
    largest = hedged(leaks[0].name, leaks[0].guess)
    message = f"{units.size(lost)} of the {units.size(used)} in use is lost; the largest part is {largest}"
    if lost < _WORTH_A_WARNING_BYTES:
        advice = "A healthy server loses a few strings once, as it starts and loads its database twice."
        report.find("leak", NOTE, f"{message}. That explains no growth", advice, bytes=lost)
    else:
        advice = "`leak-scan` shows samples of it, and `leak-watch` whether it grows."
        report.find("leak", WARNING, message, advice, bytes=lost)
