"""The heap's section of a ticket. It has no samples, as they may hold secrets."""

from gdbext.report import Report
from gdbext.triage.ticket.heap import HeapBrief
from gdbext.views.heap import leaks, summary

_FIRST_ROWS = 8


def show(brief: HeapBrief, report: Report) -> None:
    summary.show_footprint(brief.footprint, report)
    summary.show_usage(brief.usage, report, _FIRST_ROWS)
    leaks.show_totals(brief.footprint.totals, report)
    if brief.lost:
        leaks.show_verdict(brief.lost, report)
        report.table("leaks", leaks.COLUMNS, first_rows=_FIRST_ROWS).extend(map(leaks.row, brief.lost.leaks))
