"""slurm-nodes"""

import collections
from typing import Any, Dict, List, Optional, Set, Tuple

from gdbext.base import units
from gdbext.daemons.slurm.common import hostlist
from gdbext.daemons.slurm.common.version import Version
from gdbext.daemons.slurm.ctld.node_listing import NodeInfo
from gdbext.daemons.slurm.ctld.usage import Allocation
from gdbext.report import Column, Report, Row, Subject
from gdbext.views.slurm.controller import by_state, say_heading

ALLOCATION_COLUMNS = (
    Column("jobs", "JOBS", "count"),
    Column("cpus_allocated", "CPUS", "count"),
    Column("cpus", "OF", "count"),
    Column("memory_allocated_mb", "MEMORY MB", "count", spare=1),
    Column("memory_mb", "OF", "count", spare=1),
    Column("gres_allocated", "GRES", optional=True, spare=3),
    Column("gres", "OF", optional=True, spare=3),
)
_FEW = 20  # nodes, among which one that is down is seen at a glance
_WHO = (
    Column("reason_user", "BY", optional=True, spare=2),
    Column("reason_at", "SINCE", "time", optional=True, spare=2),
)
_COLUMNS = (
    Column("node", "NODE"),
    Column("partitions", "PARTITIONS"),
    Column("shown_state", "STATE"),
    *ALLOCATION_COLUMNS,
    Column("flags", "FLAGS", optional=True, spare=4),
    *_WHO,
    Column("reason", "REASON", optional=True),
)

_NODES = (Column("count", "NODES", "count"), Column("shown_state", "STATE"), Column("nodes", "NODELIST"))
_BY_STATE = (Column("partition", "PARTITION"), *_NODES)
_BY_REASON = (Column("reason", "REASON"), *_WHO, *_NODES)


def show(
    nodes: List[NodeInfo],
    version: Optional[Version],
    folded_by: Optional[str],
    report: Report,
    partitions: Set[str],
) -> None:
    """Folded, the nodes' own rows are in JSON alone. `partitions` are those asked for, if any."""
    counts = collections.Counter(node.unmarked_state for node in nodes)
    report.summary.update(nodes=len(nodes), states=dict(counts))
    say_heading(by_state(counts, "node"), version, report)
    out = [node.name for node in nodes if node.is_out_of_service]
    if len(nodes) > _FEW and 0 < len(out) < len(nodes) and not folded_by:
        report.say(
            f"Down, drained or failing: {hostlist.compress(out)}. `slurm-nodes -R` says why.", "warning"
        )
    report.table("nodes", () if folded_by else _COLUMNS).extend(map(_row, nodes))
    groups: Dict[Tuple[Any, ...], List[str]] = {}
    for node in nodes if folded_by else ():
        if folded_by == "reason":
            keys: List[Tuple[Any, ...]] = [(node.reason, node.reason_user, node.reason_at or None)]
        else:
            keys = [(name,) for name in node.partitions or [""] if name in partitions or not partitions]
        for key in keys:
            groups.setdefault((*key, node.sinfo_state), []).append(node.name)
    if folded_by:
        columns = _BY_REASON if folded_by == "reason" else _BY_STATE
        names = [column.key for column in columns if column.key not in ("count", "nodes")]
        report.table("groups", columns).extend(
            {**dict(zip(names, key)), "count": len(members), "nodes": hostlist.compress(members)}
            for key, members in sorted(groups.items(), key=lambda group: (group[0][0], group[0][-1]))
        )
    if len(nodes) == 1:
        report.subject = Subject("struct node_record", nodes[0].address)


def show_left_out(future: int, report: Report) -> None:
    if future:
        count = units.plural(future, "FUTURE node is", "FUTURE nodes are")
        report.say(f"{count} left out, as in sinfo; see them with --state future.", "dim")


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
        "reason_user": node.reason_user,
        "reason_user_id": node.reason_uid,
        "reason_at": node.reason_at or None,
        "address": hex(node.address),
    }
