"""slurm-jobs"""

import collections
from typing import Callable, List, NamedTuple, Optional, Tuple

from gdbext.base import units
from gdbext.daemons.slurm.common import bitmaps, states
from gdbext.daemons.slurm.common.gres import GresReader
from gdbext.daemons.slurm.ctld import jobs
from gdbext.daemons.slurm.ctld.cluster import Cluster, chosen_states
from gdbext.report import Column, Row
from gdbext.views.slurm import gres as gres_view
from gdbext.views.slurm.job_rows import JobRows

_COLUMNS = (
    Column("shown_id", "JOB"),
    Column("partition", "PARTITION"),
    Column("name", "NAME"),
    Column("user", "USER"),
    Column("state", "STATE"),
    Column("flags", "FLAGS", optional=True),
    Column("node_count", "NODES", "count"),
    Column("cpus", "CPUS", "count"),
    Column("nodes", "NODELIST", optional=True),
    Column("completing_nodes", "COMPLETING", optional=True),
    Column("started_at", "STARTED", "time", optional=True),
    Column("reason", "REASON", optional=True),
)
_SHARE_COLUMNS = (
    Column("job_id", "JOB", "id"),
    Column("node", "NODE"),
    Column("cpus", "CPUS", "count"),
    Column("cores", "CORES"),
    Column("cpu_ids", "CPU IDS"),
    Column("memory_mb", "MEMORY MB", "count"),
    Column("gres", "GRES", optional=True),
)
_STEP_COLUMNS = (
    Column("shown_id", "STEP"),
    Column("name", "NAME"),
    Column("state", "STATE", optional=True),
    Column("cpus", "CPUS", "count"),
    Column("nodes", "NODELIST"),
    Column("started_at", "STARTED", "time"),
)
_Listed = List[Tuple[jobs.Job, Row]]


class Filters(NamedTuple):
    job: Optional[str]
    state: Optional[str]
    node: Optional[str]
    partition: Optional[str]
    user: Optional[str]


def show(cluster: Cluster, filters: Filters, with_steps: bool) -> None:
    report, rows = cluster.report, JobRows(cluster)
    tests = _tests(cluster, filters)
    chosen = cluster.chosen_jobs(filters.job)
    listed = [(job, rows.row(job)) for job in sorted(chosen, key=_busiest_first)]
    for test in tests:
        listed = [(job, row) for job, row in listed if test(job, row)]
    table = [row for _, row in listed]
    counts = collections.Counter(
        "COMPLETING" if "COMPLETING" in row["flags"] else row["state"] for row in table
    )
    report.summary.update(jobs=len(table), states=dict(counts))
    breakdown = ", ".join(f"{count:,} {name.lower()}" for name, count in counts.most_common())
    report.say(
        f"{cluster.title}: {units.plural(len(table), 'job')}" + (f" ({breakdown})" if table else ""),
        "heading",
    )
    report.table("jobs", _COLUMNS).extend(table)
    if filters.job:
        _show_shares(cluster, listed)
    if filters.job or with_steps:
        _show_steps(cluster, listed)


def _busiest_first(job: jobs.Job) -> int:
    base = job.state & states.JOB_BASE
    rank = (
        0 if job.state & states.JOB_COMPLETING else 3 if base == states.PENDING else base if base < 3 else 4
    )
    return rank << 32 | job.id


def _tests(cluster: Cluster, filters: Filters) -> List[Callable[[jobs.Job, Row], object]]:
    tests: List[Callable[[jobs.Job, Row], object]] = []
    wanted_states = chosen_states(filters.state, states.JOB_WORDS, states.JOB_ABBREVIATIONS)
    if wanted_states:
        tests.append(lambda _, row: wanted_states.intersection([row["state"], *row["flags"]]))
    partitions = cluster.chosen_partitions(filters.partition)
    if partitions:
        tests.append(lambda _, row: partitions.intersection(row["partition"].split(",")))
    if filters.user is not None:
        users = filters.user.split(",")
        tests.append(lambda _, row: row["user"] in users or str(row["user_id"]) in users)
    if filters.node is not None:
        nodes = cluster.chosen_nodes(filters.node)
        tests.append(lambda job, _: cluster.nodes_held_by(job) & nodes)
    return tests


def _show_shares(cluster: Cluster, listed: _Listed) -> None:
    rows = cluster.report.table("job_nodes", _SHARE_COLUMNS, "On each node")
    reader = GresReader(cluster.controller)
    for job in (job for job, _ in listed if job.is_active or job.is_completing):
        with job.reading(cluster.report):
            held = [
                row for gres in reader.of_job(job.record) for row in gres_view.job_rows(cluster, job, gres)
            ]
            gres_on = collections.defaultdict(list)
            for row in (row for row in held if row["count"]):
                devices = f"(IDX:{row['devices']})" if row["devices"] else ""
                gres_on[row["node"]].append(f"{row['gres']}:{row['count']}{devices}")
            for share in job.shares():
                node, name = cluster.nodes.at(share.node_index), cluster.nodes.name(share.node_index)
                cores = bitmaps.indices(share.cores)
                threads = min(max(node.cpus_in(1), 1), 64) if node else 1
                rows.append(
                    {
                        "job_id": job.id,
                        "node": name,
                        "cpus": share.cpus,
                        "cores": units.ranges(cores),
                        "cpu_ids": units.ranges(core * threads + t for core in cores for t in range(threads)),
                        "memory_mb": share.memory_mb,
                        "gres": gres_on[name],
                    }
                )


def _show_steps(cluster: Cluster, listed: _Listed) -> None:
    rows = cluster.report.table("steps", _STEP_COLUMNS, "Steps")
    controller = cluster.controller
    for job, row in listed:
        owner = job.id if row["array_task_id"] is None else row["shown_id"]
        with cluster.report.problems.surviving(f"the steps of job {job.id}", job_id=job.id):
            for step in job.steps():
                record = step.record
                state = (
                    states.job_state(record.number("state"), controller.series)[2]
                    if record.has("state")
                    else ""
                )
                rows.append(
                    {
                        "step_id": step.id,
                        "shown_id": f"{owner}.{step.name}",
                        "job_id": job.id,
                        "name": record.text("name"),
                        "state": state,
                        "cpus": record.number("cpu_count"),
                        "nodes": cluster.nodes.hostlist(
                            controller.bitmaps.bits(record.number("step_node_bitmap"))
                        ),
                        "started_at": record.number("start_time") or None,
                        "address": hex(record.address),
                    }
                )
