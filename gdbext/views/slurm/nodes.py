"""slurm-nodes"""

import collections
from typing import Dict, List, Optional

from gdbext.base import units
from gdbext.daemons.slurm.common import bitmaps, states
from gdbext.daemons.slurm.ctld import usage
from gdbext.daemons.slurm.ctld.cluster import Cluster, chosen_states
from gdbext.daemons.slurm.ctld.nodes import Node
from gdbext.report import Column, Row

_SHORT = {
    "ALLOC": "ALLOCATED",
    "MIX": "MIXED",
    "COMP": "COMPLETING",
    "MAINT": "MAINTENANCE",
    "RESV": "RESERVED",
}
ALLOCATION_COLUMNS = (
    Column("jobs", "JOBS", "count"),
    Column("cpus_allocated", "CPUS", "count"),
    Column("cpus", "OF", "count"),
    Column("memory_allocated_mb", "MEMORY MB", "count"),
    Column("memory_mb", "OF", "count"),
    Column("gres_allocated", "GRES", optional=True),
    Column("gres", "OF", optional=True),
)
_COLUMNS = (
    Column("node", "NODE"),
    Column("partitions", "PARTITIONS"),
    Column("shown_state", "STATE"),
    *ALLOCATION_COLUMNS,
    Column("flags", "FLAGS", optional=True),
    Column("reason", "REASON", optional=True),
)


def show(cluster: Cluster, state: Optional[str], node: Optional[str], partition: Optional[str]) -> None:
    wanted_states = chosen_states(state, states.NODE_WORDS, _SHORT)
    wanted_nodes = cluster.chosen_nodes(node, partition)
    rows = [
        row
        for row in rows_of(cluster)
        if wanted_nodes >> row["index"] & 1
        and (
            wanted_states is None
            or wanted_states.intersection([row["state"], *row["flags"], _plain(row["shown_state"]).upper()])
        )
    ]
    counts = collections.Counter(_plain(row["shown_state"]) for row in rows)
    report = cluster.report
    report.summary.update(nodes=len(rows), states=dict(counts))
    breakdown = ", ".join(f"{count:,} {name}" for name, count in counts.most_common())
    report.say(
        f"{cluster.title}: {units.plural(len(rows), 'node')}" + (f" ({breakdown})" if rows else ""), "heading"
    )
    report.table("nodes", _COLUMNS).extend(rows)


def _plain(shown_state: str) -> str:
    return shown_state.rstrip(states.SINFO_MARKS)


def rows_of(cluster: Cluster) -> List[Row]:
    allocations = usage.by_node(cluster, usage.active_jobs(cluster))
    partitions: Dict[int, List[str]] = collections.defaultdict(list)
    for name, bits in cluster.partitions.items():
        for index in bitmaps.indices(bits):
            partitions[index].append(name)
    rows = []
    for node in cluster.nodes:
        row = _row(node, allocations[node.index], partitions[node.index])
        rows.append(row)
        with node.reading(cluster.report):
            row["reason"] = node.record.text("reason")
    return rows


def _row(node: Node, allocation: usage.Allocation, partitions: List[str]) -> Row:
    # The controller stores ALLOCATED for a partly used node too; its clients work out MIXED.
    state = "MIXED" if 0 < allocation.cpus_allocated < allocation.cpus else node.state
    return {
        "node": node.name,
        "index": node.index,
        "partitions": partitions,
        "state": state,
        "flags": node.flags,
        "shown_state": states.sinfo_state(state, node.flags),
        **allocation.row(),
        "completing_jobs": node.record.number("comp_job_cnt"),
        "reason": "",
        "address": hex(node.record.address),
    }
