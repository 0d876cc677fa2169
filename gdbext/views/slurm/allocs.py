"""slurm-allocs"""

import collections
from typing import Dict, Iterable, List

from gdbext.base import units
from gdbext.daemons.slurm.common import bitmaps, states
from gdbext.daemons.slurm.common.gres import GresReader
from gdbext.daemons.slurm.ctld import usage
from gdbext.daemons.slurm.ctld.cluster import Cluster
from gdbext.daemons.slurm.ctld.jobs import Job
from gdbext.daemons.slurm.ctld.usage import Allocation
from gdbext.report import Column, Row
from gdbext.views.slurm.job_rows import JobRows
from gdbext.views.slurm.nodes import ALLOCATION_COLUMNS


def show(cluster: Cluster, by: str) -> None:
    active = usage.active_jobs(cluster)
    of_nodes = usage.by_node(cluster, active)
    # As in sinfo, a node that is only announced adds nothing to the totals.
    of_nodes = {node.index: of_nodes[node.index] for node in cluster.nodes if node.state != "FUTURE"}
    whole = _total(of_nodes.values(), len(active))
    report = cluster.report
    report.summary.update(whole.row())
    report.say(f"{cluster.title}: {units.plural(len(active), 'job holds', 'jobs hold')}", "heading")
    amounts = [
        ("CPUs", whole.cpus_allocated, whole.cpus),
        ("MB of memory", whole.memory_allocated_mb, whole.memory_mb),
    ]
    for what, used, total in amounts + [
        (name, whole.gres_allocated[name], total) for name, total in whole.gres.items()
    ]:
        report.say(f"  {used:,} of {total:,} {what}" + (f" ({used / total:.0%})" if total else ""))

    if by == "node":
        rows = [
            {"node": cluster.nodes.name(index), **allocation.row()} for index, allocation in of_nodes.items()
        ]
    elif by == "partition":
        rows = _by_partition(cluster, of_nodes, active)
    else:
        rows = _by_holder(cluster, active, by, whole)
    for row in rows:
        row["cpu_share"] = row["cpus_allocated"] / row["cpus"] if row["cpus"] else 0.0
    rows.sort(key=lambda row: -row["cpus_allocated"])
    first = Column("job_id", "JOB", "id") if by == "job" else Column(by, by.upper())
    columns = (
        first,
        *ALLOCATION_COLUMNS,
        Column("cpu_share", "CPU USE", "share"),
        Column("cpu_share", "", "bar"),
    )
    report.table("allocations", columns, f"By {by}").extend(rows)


def _total(allocations: Iterable[Allocation], jobs: int) -> Allocation:
    total = Allocation()
    total.jobs = jobs
    for allocation in allocations:
        total.add(allocation)
    return total


def _by_partition(cluster: Cluster, of_nodes: Dict[int, Allocation], active: List[Job]) -> List[Row]:
    """As sinfo counts: a node in two partitions is in both rows."""
    jobs: Dict[str, int] = collections.Counter()
    for job in active:
        with job.reading(cluster.report):
            jobs[job.record.text("partition").partition(",")[0]] += 1
    rows = []
    for name, bits in cluster.partitions.items():
        members = (of_nodes[index] for index in bitmaps.indices(bits) if index in of_nodes)
        rows.append({"partition": name, **_total(members, jobs[name]).row()})
    return rows


def _by_holder(cluster: Cluster, active: List[Job], by: str, whole: Allocation) -> List[Row]:
    """Users or jobs, against the whole cluster."""
    reader, names = GresReader(cluster.controller), JobRows(cluster)
    held: Dict[object, Allocation] = collections.defaultdict(Allocation)
    for job in active:
        allocation = held[job.id if by == "job" else names.user(job)]
        allocation.cpus, allocation.memory_mb, allocation.gres = whole.cpus, whole.memory_mb, whole.gres
        allocation.jobs += 1
        with job.reading(cluster.report):
            for share in (share for share in job.shares() if share.cpus):
                allocation.cpus_allocated += share.cpus if job.base_state == states.RUNNING else 0
                allocation.memory_allocated_mb += share.memory_mb
            for gres in reader.of_job(job.record):
                allocation.gres_allocated[gres.name] += sum(gres.counts())
    return [
        {"job_id" if by == "job" else by: holder, **allocation.row()} for holder, allocation in held.items()
    ]
