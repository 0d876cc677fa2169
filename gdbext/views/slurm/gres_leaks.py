"""leak-walk node_usage and leak-walk gres"""

from typing import Iterable, Iterator, List, Optional

from gdbext.base import units
from gdbext.daemons.base import LeakWalk
from gdbext.daemons.slurm.common.version import Version
from gdbext.daemons.slurm.ctld.gres_leaks import node_usage
from gdbext.daemons.slurm.ctld.gres_leaks.job_gres import JobGresWalk
from gdbext.daemons.slurm.ctld.gres_leaks.node_usage import Array, Element, NodeLeaks, NodeUsageWalk
from gdbext.daemons.slurm.ctld.gres_leaks.ownership import GresLeaks
from gdbext.report import Column, Report, Row
from gdbext.views.slurm import controller

_ELEMENT_COLUMNS = (
    Column("index", "INDEX", "id"),
    Column("node", "NODE"),
    Column("memory_allocated_mb", "MEMORY MB", "count"),
    Column("sharing", "SHARING"),
    Column("gres_allocated", "GRES", optional=True),
    Column("gres", "OF", optional=True),
    Column("gres_list", "OWN GRES LIST", optional=True),
)
_OWNER_COLUMNS = (
    Column("kind", "GRES OF"),
    Column("owner", "OWNER"),
    Column("lists", "LISTS", "count"),
    Column("bytes", "BYTES", "bytes", optional=True),
)
_PREFACES = {
    node_usage.AS_ASKED: "",
    node_usage.LOCAL: "this frame's ",
    node_usage.UNREADABLE_LOCAL: "node_usage is not readable in this frame; using ",
    node_usage.NO_SUCH_NAME: "node_usage is no global; using ",
}


def show(walk: LeakWalk, report: Report) -> None:
    assert isinstance(walk, (JobGresWalk, NodeUsageWalk))
    controller.show(walk.controller, report)
    if isinstance(walk, JobGresWalk):
        show_job_leaks(walk.leaks, walk.controller.version, report)
    else:
        show_array(walk.array, walk.elements, report)
        show_node_leaks(walk.leaks, report)


def show_array(array: Array, elements: Iterable[Element], report: Report) -> None:
    length, own = len(array.elements), units.plural(len(array.own_lists), "gres list")
    shape = f"{length:,} x {array.element_type.name}, {own} of its own"
    report.say(f"{_PREFACES[array.origin]}{array.name}: {shape}", "heading")
    report.summary.update(array=array.name, elements=length)
    report.table("elements", _ELEMENT_COLUMNS, first_rows=8).extend(map(_element_row, elements))


def show_node_leaks(leaks: NodeLeaks, report: Report) -> None:
    gres, per_copy, copies, freed = leaks
    title = f"{units.plural(gres.lists, 'node gres list')} in the process"
    report.table("owners", _OWNER_COLUMNS[1:], title).extend(_owner_rows(gres))
    _summarise([gres], report)
    report.summary.update(lists_per_copy=per_copy, discarded_copies=copies or None)
    if freed:
        report.summary["freed_copy"] = {"address": hex(freed.address), "destroyed_index": freed.destroyed}
    if report.status == "clean":
        report.say("No leak: every node gres list has an owner.", "clean")


def show_job_leaks(leaks: List[GresLeaks], version: Optional[Version], report: Report) -> None:
    jobs, steps = leaks
    _summarise(leaks, report)
    controller.say_heading(
        f"{jobs.lists:,} job and {steps.lists:,} step gres lists in the process", version, report
    )
    report.table("owners", _OWNER_COLUMNS).extend([*_owner_rows(jobs), *_owner_rows(steps)])
    if report.status == "clean":
        report.say("No leak: every job and step gres list has an owner.", "clean")


def _summarise(leaks: List[GresLeaks], report: Report) -> None:
    report.summary.update(
        lists=sum(each.lists for each in leaks),
        orphans=sum(len(each.orphans) for each in leaks),
        orphan_bytes=sum(each.orphan_bytes for each in leaks),
    )


def _element_row(element: Element) -> Row:
    return {
        "index": element.slot,
        "node": element.node,
        "memory_allocated_mb": element.memory_allocated_mb,
        "node_state": element.node_state,
        "sharing": "exclusive" if element.is_exclusive else "one row" if element.node_state else "available",
        "gres_allocated": element.gres_allocated,
        "gres": element.gres,
        "gres_list": hex(element.own_list) if element.own_list else None,
    }


def _owner_rows(leaks: GresLeaks) -> Iterator[Row]:
    for owner, count in leaks.owned.items():
        yield {"kind": leaks.kind, "owner": owner, "lists": count, "bytes": None}
    yield {"kind": leaks.kind, "owner": "nobody", "lists": len(leaks.orphans), "bytes": leaks.orphan_bytes}
