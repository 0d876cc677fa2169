"""How descriptors, threads and mappings changed."""

from gdbext.growth import resources
from gdbext.growth.classify import Growth
from gdbext.report import Column, Report

_COLUMNS = (Column("name", "RESOURCE"), Column("before", "BEFORE"), Column("now", "NOW"))


def show(growth: Growth, report: Report) -> None:
    changes = resources.changes(growth)
    report.table("resources", _COLUMNS if any(each.is_notable for each in changes) else ()).extend(
        {
            "name": each.latest.name,
            "amount": each.latest.amount,
            "change": each.change,
            "limit": each.latest.limit,
            "steady": each.is_steady,
            "before": each.latest.figure(each.amounts[0]),
            "now": each.latest.figure(each.latest.amount),
        }
        for each in changes
        if any(each.amounts)
    )
