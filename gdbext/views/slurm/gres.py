"""slurm-gres"""

import collections
from typing import Counter, Dict, Optional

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
    Column("shown_id", "JOB"),
    Column("state", "STATE"),
    *_HELD,
    Column("step_count", "IN STEPS", "count"),
    Column("step_devices", "STEP DEVICES", optional=True),
    Column("null_arrays", "NULL ARRAYS", optional=True),
)
_REQUEST_COLUMNS = (Column("shown_id", "JOB"), Column("gres", "GRES"), Column("request", "REQUEST"))


def show(listing: GresListing, version: Optional[Version], is_of_jobs: bool, report: Report) -> None:
    totals: Dict[str, Row] = {}
    for gres in listing.nodes:
        total = totals.setdefault(gres.name, {"allocated": 0, "available": 0})
        total["allocated"] += gres.allocated
        total["available"] += gres.available
    report.summary.update(gres=totals, null_step_arrays=listing.null_step_arrays)
    used = ", ".join(
        f"{each['allocated']:,} of {each['available']:,} {name}" for name, each in totals.items()
    )
    heading = f"{used} in use" if totals else "no gres on these nodes"
    held: Counter[str] = collections.Counter()
    for each in listing.jobs:
        held[each.held.gres] += each.held.amount
    if is_of_jobs:
        theirs = ", ".join(f"{amount:,} {name}" for name, amount in held.items() if amount)
        heading = (
            f"the chosen jobs hold {theirs}; their nodes have {heading}"
            if theirs
            else "the chosen jobs hold no gres"
        )
    say_heading(heading, version, report)
    busy_first = sorted(listing.nodes, key=lambda gres: not gres.allocated)
    node_columns = _NODE_COLUMNS if listing.jobs or not is_of_jobs else ()
    report.table("node_gres", node_columns, "Nodes").extend(map(_node_row, busy_first))

    def with_id(row: Row, step: str = "") -> Row:
        return {**row, "shown_id": listing.shown_ids.get(row["job_id"], str(row["job_id"])) + step}

    report.table("job_gres", _JOB_COLUMNS, "Jobs").extend(map(with_id, map(_job_row, listing.jobs)))
    report.table("step_gres", (Column("shown_id", "STEP"), *_HELD), "Steps").extend(
        with_id({"step_id": step_id, "job_id": job_id, **_held_row(holding)}, step_id[step_id.index(".") :])
        for step_id, job_id, holding in listing.steps
    )
    report.table("requests", _REQUEST_COLUMNS, "Pending", first_rows=10).extend(
        map(with_id, map(_request_row, listing.requests))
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
