"""The heap in brief: how full, with what, and what is lost. None of its contents."""

from gdbext.daemons import registry
from gdbext.daemons.registry import heap_of
from gdbext.report import Listing, Report, Table
from gdbext.target.target import Target
from gdbext.views.heap import leaks, summary

_WARN_FROM_BYTES = 100_000  # most daemons lose a little, once, as they start
_FIRST_ROWS = 8


def report_on(target: Target, report: Report) -> None:
    heap = heap_of(target)
    summary.show_footprint(heap, report)
    summary.show_groups(heap, report)
    lost = Report(report.command)
    with lost.problems.attempt():
        leaks.show(heap, lost, _WARN_FROM_BYTES)
    for table in lost.tables.values():
        report.tables["leaks"] = table
        for row in table.rows:
            del row["samples"]
    report.summary.update(lost.summary)
    report.problems.findings += lost.problems.findings
    daemon = registry.recognise(target)
    if daemon and lost.status == "findings":
        daemon.explain_leaks(report.problems)
    report.problems.gaps += lost.problems.gaps
    report.blocks += [block for block in lost.blocks if not isinstance(block, Listing)]
    report.blocks = [
        block._replace(first_rows=_FIRST_ROWS) if isinstance(block, Table) else block
        for block in report.blocks
    ]
