"""slurm-nodes"""

import collections
from typing import List, Optional

from gdbext.daemons.slurm.common.version import Version
from gdbext.daemons.slurm.ctld.node_listing import NodeInfo
from gdbext.daemons.slurm.ctld.usage import Allocation
from gdbext.report import Column, Report, Row
from gdbext.views.slurm.controller import by_state, say_heading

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


def show(nodes: List[NodeInfo], version: Optional[Version], report: Report) -> None:
    counts = collections.Counter(node.unmarked_state for node in nodes)
    report.summary.update(nodes=len(nodes), states=dict(counts))
    say_heading(by_state(counts, "node"), version, report)
    report.table("nodes", _COLUMNS).extend(map(_row, nodes))


def allocation_row(used: Allocation) -> Row:
    return {
        "jobs": used.jobs,
        "cpus_allocated": used.cpus_allocated,
        "cpus": used.cpus,
        "memory_allocated_mb": used.memory_allocated_mb,
        "memory_mb": used.memory_mb,
        "gres_allocated": dict(used.gres_allocated),
        "gres": dict(used.gres),
    }


def _row(node: NodeInfo) -> Row:
    return {
        "node": node.name,
        "index": node.slot,
        "partitions": node.partitions,
        "state": node.state,
        "flags": node.flags,
        "shown_state": node.sinfo_state,
        **allocation_row(node.allocation),
        "completing_jobs": node.completing_jobs,
        "reason": node.reason,
        "address": hex(node.address),
    }
