"""`leak-diff`."""

from gdbext.base import units
from gdbext.growth.diff import Diff
from gdbext.report import Report
from gdbext.views.growth import groups, resources


def show(diff: Diff, report: Report) -> None:
    growth = diff.growth
    report.summary.update(old_core=diff.old_core, same_run=diff.is_same_run)
    span = f"{units.clock(growth.old.taken_at)} to {units.clock(growth.new.taken_at)}"
    report.say(
        f"{growth.new.program}, {span}" + (f" ({units.duration(growth.seconds)})" if growth.seconds else "")
    )
    groups.show_totals(growth, report)
    if diff.has_comparable_groups:
        groups.show_groups(growth, report, with_trend=False)
    resources.show(growth, report)
