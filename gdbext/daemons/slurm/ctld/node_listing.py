"""slurm-nodes: each node as sinfo has it."""

import collections
from typing import AbstractSet, Dict, Iterator, List, NamedTuple, Optional

from gdbext.daemons.slurm.common import bitmaps, states, typed_states
from gdbext.daemons.slurm.common.constants import NO_VAL
from gdbext.daemons.slurm.common.states import Series
from gdbext.daemons.slurm.common.typed_ids import Typed
from gdbext.daemons.slurm.ctld import job_users, usage
from gdbext.daemons.slurm.ctld.cluster import Cluster

_OUT_OF_SERVICE = {"DOWN", "DRAIN", "FAIL"}


class NodeInfo(NamedTuple):
    name: str
    slot: int
    partitions: List[str]
    state: str
    flags: List[str]
    sinfo_state: str
    allocation: usage.Allocation
    completing_jobs: int
    reason: str
    address: int
    reason_at: int = 0
    reason_uid: Optional[int] = None

    def words(self, series: Optional[Series]) -> AbstractSet[str]:
        return typed_states.node_words(self.state, self.flags, self.allocation.cpus_allocated > 0, series)

    @property
    def is_out_of_service(self) -> bool:
        return not _OUT_OF_SERVICE.isdisjoint([self.state, *self.flags])

    @property
    def is_silent(self) -> bool:
        return "NOT_RESPONDING" in self.flags

    @property
    def reason_user(self) -> Optional[str]:
        return None if self.reason_uid is None else job_users.local_user(self.reason_uid)

    @property
    def unmarked_state(self) -> str:
        return self.sinfo_state.rstrip(states.SINFO_MARKS)


def chosen(cluster: Cluster, state: Typed, node: Typed, partition: Typed) -> List[NodeInfo]:
    test, wanted = typed_states.of_nodes(state), cluster.chosen_nodes(node, partition)
    found = [each for each in every_node(cluster) if wanted >> each.slot & 1]
    return [each for each in found if test(each.words(cluster.controller.series))] if test else found


def every_node(cluster: Cluster, has_gres: bool = True) -> Iterator[NodeInfo]:
    allocations = usage.by_node(cluster, usage.active_jobs(cluster), has_gres)
    partitions: Dict[int, List[str]] = collections.defaultdict(list)
    for name, bits in cluster.partitions.items():
        for index in bitmaps.indices(bits):
            partitions[index].append(name)
    for node in cluster.nodes:
        used, reason = allocations[node.index], ""
        # The controller stores ALLOCATED for a partly used node too; its clients work out MIXED.
        state = "MIXED" if 0 < used.cpus_allocated < used.cpus else node.state
        with node.reading(cluster.problems):
            reason = node.record.text("reason")
        uid = node.record.number("reason_uid", NO_VAL) if reason else NO_VAL
        yield NodeInfo(
            node.name,
            node.index,
            partitions[node.index],
            state,
            node.flags,
            states.sinfo_state(state, node.flags),
            used,
            node.record.number("comp_job_cnt"),
            reason,
            node.record.address,
            node.record.number("reason_time", 0) if reason else 0,
            None if uid >= NO_VAL else uid,
        )
