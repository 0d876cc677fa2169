"""slurm-gres"""

from typing import Dict, Optional

from gdbext.daemons.slurm.common.bitmaps import ranges
from gdbext.daemons.slurm.common.version import Version
from gdbext.daemons.slurm.ctld.gres_listing import GresListing, Holding, JobGres, NodeGres, Request
from gdbext.report import Column, Report, Row
from gdbext.views.slurm.controller import say_heading

_NODE_COLUMNS = (
    Column("node", "NODE"),
    Column("gres", "GRES"),
    Column("types", "TYPES", optional=True),
    Column("allocated", "USED", "count"),
    Column("available", "OF", "count"),
    Column("devices", "DEVICES IN USE"),
)
_HELD = (
    Column("gres", "GRES"),
    Column("node", "NODE"),
    Column("count", "COUNT", "count"),
    Column("devices", "DEVICES"),
)
_JOB_COLUMNS = (
    Column("job_id", "JOB", "id"),
    Column("state", "STATE"),
    *_HELD,
    Column("step_count", "IN STEPS", "count"),
    Column("step_devices", "STEP DEVICES", optional=True),
    Column("null_arrays", "NULL ARRAYS", optional=True),
)
_REQUEST_COLUMNS = (Column("job_id", "JOB", "id"), Column("gres", "GRES"), Column("request", "REQUEST"))


def show(listing: GresListing, version: Optional[Version], report: Report) -> None:
    totals: Dict[str, Row] = {}
    for gres in listing.nodes:
        total = totals.setdefault(gres.name, {"allocated": 0, "available": 0})
        total["allocated"] += gres.allocated
        total["available"] += gres.available
    report.summary.update(gres=totals, null_step_arrays=listing.null_step_arrays)
    used = ", ".join(
        f"{each['allocated']:,} of {each['available']:,} {name}" for name, each in totals.items()
    )
    say_heading(f"{used} in use" if totals else "no gres on these nodes", version, report)
    busy_first = sorted(listing.nodes, key=lambda gres: not gres.allocated)
    report.table("node_gres", _NODE_COLUMNS, "Nodes").extend(map(_node_row, busy_first))
    report.table("job_gres", _JOB_COLUMNS, "Jobs").extend(map(_job_row, listing.jobs))
    report.table("step_gres", (Column("step_id", "STEP"), *_HELD), "Steps").extend(
        {"step_id": step.step_id, "job_id": step.job_id, **_held_row(step.held)} for step in listing.steps
    )
    report.table("requests", _REQUEST_COLUMNS, "Pending", first_rows=10).extend(
        map(_request_row, listing.requests)
    )


def _node_row(gres: NodeGres) -> Row:
    return {
        "node": gres.node,
        "gres": gres.name,
        "types": gres.types,
        "allocated": gres.allocated,
        "available": gres.available,
        "devices": ranges(gres.devices),
        "address": hex(gres.address),
    }


def _held_row(held: Holding) -> Row:
    return {"gres": held.gres, "node": held.node, "count": held.amount, "devices": ranges(held.devices)}


def _job_row(gres: JobGres) -> Row:
    return {
        "job_id": gres.job_id,
        "state": gres.state,
        **_held_row(gres.held),
        "step_count": gres.in_steps.amount,
        "step_devices": ranges(gres.in_steps.devices),
        "null_arrays": gres.null_arrays,
        "address": hex(gres.address),
    }


def _request_row(request: Request) -> Row:
    job_id, gres, *amounts = request
    keys = ("per_job", "per_node", "per_socket", "per_task")
    return {"job_id": job_id, "gres": gres, "request": {key: n for key, n in zip(keys, amounts) if n}}
