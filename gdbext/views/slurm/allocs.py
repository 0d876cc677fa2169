"""slurm-allocs"""

from typing import Optional

from gdbext.base import units
from gdbext.daemons.slurm.common.version import Version
from gdbext.daemons.slurm.ctld.allocations import Allocations
from gdbext.daemons.slurm.ctld.usage import Allocation
from gdbext.report import Column, Report
from gdbext.views.slurm.controller import say_heading
from gdbext.views.slurm.nodes import ALLOCATION_COLUMNS, allocation_row

_SHARE = (Column("cpu_share", "CPU USE", "share"), Column("cpu_share", "", "bar", spare=5))


def show_total(total: Allocation, version: Optional[Version], report: Report) -> None:
    report.summary.update(allocation_row(total))
    say_heading(units.plural(total.jobs, "job holds", "jobs hold"), version, report)
    for what, used, whole in (
        ("CPUs", total.cpus_allocated, total.cpus),
        ("MB of memory", total.memory_allocated_mb, total.memory_mb),
        *((name, total.gres_allocated[name], whole) for name, whole in total.gres.items()),
    ):
        report.say(f"  {used:,} of {whole:,} {what}" + (f" ({used / whole:.0%})" if whole else ""))


def show_groups(allocations: Allocations, by: str, report: Report) -> None:
    first = Column("shown_id", "JOB") if by == "job" else Column(by, by.upper())
    rows = report.table("allocations", (first, *ALLOCATION_COLUMNS, *_SHARE), f"By {by}")
    shown_ids = allocations.shown_ids() if by == "job" else {}
    for name, used in sorted(allocations.by(by), key=lambda group: -group[1].cpus_allocated):
        names = {"job_id": name, "shown_id": shown_ids.get(name, str(name))} if by == "job" else {by: name}
        share = used.cpus_allocated / used.cpus if used.cpus else 0.0
        rows.append({**names, **allocation_row(used), "cpu_share": share})
