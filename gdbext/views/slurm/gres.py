"""slurm-gres"""

from typing import Iterator, List, Optional, Tuple

from gdbext.daemons.slurm.common import states
from gdbext.daemons.slurm.common.gres import Gres, GresReader
from gdbext.daemons.slurm.ctld import null_arrays
from gdbext.daemons.slurm.ctld.cluster import Cluster
from gdbext.daemons.slurm.ctld.jobs import Job, Step
from gdbext.daemons.slurm.ctld.nodes import Node
from gdbext.report import Column, Row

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
_REQUEST_FIELDS = {
    "per_job": "gres_per_job",
    "per_node": "gres_per_node|gres_cnt_alloc",
    "per_socket": "gres_per_socket",
    "per_task": "gres_per_task",
}
_ARRAYS = ("gres_bit_alloc", "gres_bit_step_alloc", "gres_cnt_step_alloc")
_MOST_TYPES = 256


def show(cluster: Cluster, job_id: Optional[str], node: Optional[str], partition: Optional[str]) -> None:
    report, reader = cluster.report, GresReader(cluster.controller)
    wanted = cluster.chosen_nodes(node, partition)
    chosen = cluster.chosen_jobs(job_id)
    if wanted != -1:
        chosen = [job for job in chosen if cluster.nodes_held_by(job) & wanted]
    if job_id:
        wanted &= _union(cluster, chosen)
    names = {node.name for node in cluster.nodes if wanted >> node.index & 1} if node or partition else None

    of_nodes: List[Row] = []
    for each in (each for each in cluster.nodes if wanted >> each.index & 1):
        with each.reading(report):
            of_nodes += filter(None, (_node_row(cluster, each, gres) for gres in reader.of_node(each.record)))
    of_jobs, of_steps, requests, nulls = _read_jobs(cluster, reader, chosen)

    totals = {row["gres"]: {"allocated": 0, "available": 0} for row in of_nodes}
    for row in of_nodes:
        totals[row["gres"]]["allocated"] += row["allocated"]
        totals[row["gres"]]["available"] += row["available"]
    report.summary.update(gres=totals, null_step_arrays=nulls)
    used = ", ".join(
        f"{total['allocated']:,} of {total['available']:,} {name}" for name, total in totals.items()
    )
    report.say(f"{cluster.title}: " + (f"{used} in use" if totals else "no gres on these nodes"), "heading")
    report.table("node_gres", _NODE_COLUMNS, "Nodes").extend(
        sorted(of_nodes, key=lambda row: not row["allocated"])
    )
    for name, columns, title, rows in (
        ("job_gres", _JOB_COLUMNS, "Jobs", of_jobs),
        ("step_gres", (Column("step_id", "STEP"), *_HELD), "Steps", of_steps),
    ):
        report.table(name, columns, title).extend(
            row for row in rows if names is None or row["node"] in names
        )
    report.table("requests", _REQUEST_COLUMNS, "Pending", first_rows=10).extend(requests)


def _union(cluster: Cluster, chosen: List[Job]) -> int:
    bits = 0
    for job in chosen:
        bits |= cluster.nodes_held_by(job)
    return bits


def _read_jobs(
    cluster: Cluster, reader: GresReader, chosen: List[Job]
) -> Tuple[List[Row], List[Row], List[Row], int]:
    of_jobs: List[Row] = []
    of_steps: List[Row] = []
    requests: List[Row] = []
    nulls = null_arrays.Tally(cluster.controller, cluster.report)
    for job in chosen:
        with job.reading(cluster.report):
            for gres in reader.of_job(job.record):
                # A finished job keeps its arrays, but holds nothing.
                if nulls.judge(job, gres) or job.is_active or job.is_completing:
                    of_jobs += job_rows(cluster, job, gres)
            if job.base_state == states.PENDING:
                requests += (_request_row(job, gres) for gres in reader.requested_by(job.record))
            for step in job.steps() if job.is_active or job.is_completing else ():
                for gres in reader.of_step(step.record):
                    of_steps += _step_rows(cluster, step, gres)
    nulls.note_the_normal()
    return of_jobs, of_steps, requests, nulls.step_arrays


def _node_row(cluster: Cluster, node: Node, gres: Gres) -> Optional[Row]:
    state = gres.state
    if not gres.is_present:
        return None
    type_count = min(state.number("type_cnt", 0), _MOST_TYPES)
    type_names = state.numbers("type_name|type_model", type_count) if type_count else ()
    return {
        "node": node.name,
        "gres": gres.name,
        "types": [state.memory.text(name) for name in type_names],
        "allocated": state.number("gres_cnt_alloc"),
        "available": state.number("gres_cnt_avail"),
        "devices": str(cluster.controller.bitmaps.read(state.number("gres_bit_alloc")) or ""),
        "address": hex(state.address),
    }


def _node_names(cluster: Cluster, job: Job, gres: Gres) -> List[str]:
    names = [cluster.nodes.name(index) for index in job.node_indices()] if gres.node_count else []
    return names + ["?"] * (gres.node_count - len(names))


def job_rows(cluster: Cluster, job: Job, gres: Gres) -> Iterator[Row]:
    state = gres.state
    in_steps = state.numbers("gres_cnt_step_alloc", gres.node_count) or [0] * gres.node_count
    columns = (gres.counts(), gres.bitmaps("gres_bit_alloc"), in_steps, gres.bitmaps("gres_bit_step_alloc"))
    for node, count, devices, step_count, step_devices in zip(_node_names(cluster, job, gres), *columns):
        yield {
            "job_id": job.id,
            "state": states.job_state(job.state, cluster.controller.series)[0],
            "gres": gres.label,
            "node": node,
            "count": count,
            "devices": str(devices or ""),
            "step_count": step_count,
            "step_devices": str(step_devices or ""),
            "null_arrays": [array for array in _ARRAYS if not state.number(array)],
            "address": hex(state.address),
        }


def _step_rows(cluster: Cluster, step: Step, gres: Gres) -> Iterator[Row]:
    in_use = cluster.controller.bitmaps.bits(gres.state.number("node_in_use"))
    per_node = zip(_node_names(cluster, step.job, gres), gres.counts(), gres.bitmaps("gres_bit_alloc"))
    for position, (node, count, devices) in enumerate(per_node):
        if in_use >> position & 1:
            yield {
                "step_id": step.id,
                "job_id": step.job.id,
                "gres": gres.label,
                "node": node,
                "count": count,
                "devices": str(devices or ""),
            }


def _request_row(job: Job, gres: Gres) -> Row:
    request = {key: gres.state.number(field, 0) for key, field in _REQUEST_FIELDS.items()}
    return {
        "job_id": job.id,
        "gres": gres.label,
        "request": {key: count for key, count in request.items() if count},
    }
