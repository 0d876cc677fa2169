"""Descriptors, threads and mappings."""

from typing import Sequence

from gdbext.report import Column, Report
from gdbext.resources import usage
from gdbext.resources.usage import Resource

_COLUMNS = (
    Column("name", "RESOURCE"),
    Column("shown", "IN USE"),
    Column("allowed", "LIMIT"),
    Column("mostly", "WHAT", optional=True),
)


def show(resources: Sequence[Resource], report: Report, is_shown: bool) -> None:
    report.table("resources", _COLUMNS if is_shown else ()).extend(
        {
            **each._asdict(),
            "shown": each.figure(each.amount),
            "allowed": f"{each.figure(each.limit)} ({each.limited_by})" if each.limit else None,
        }
        for each in resources
        if each.amount or each.name not in usage.LEAKS
    )
