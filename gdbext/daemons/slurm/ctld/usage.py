"""What is allocated on each node."""

import collections
from typing import Counter, Dict, Iterable, List, Optional

from gdbext.cdata.records import Record
from gdbext.daemons.slurm.common import bitmaps, states
from gdbext.daemons.slurm.common.gres import GresReader
from gdbext.daemons.slurm.ctld import jobs
from gdbext.daemons.slurm.ctld.cluster import Cluster
from gdbext.daemons.slurm.ctld.nodes import Node
from gdbext.report import Row


class Allocation:
    """Used against total, for one node or any group."""

    def __init__(self) -> None:
        self.jobs = self.cpus_allocated = self.cpus = self.memory_allocated_mb = self.memory_mb = 0
        self.gres_allocated: Counter[str] = collections.Counter()
        self.gres: Counter[str] = collections.Counter()

    def add(self, other: "Allocation") -> None:
        self.cpus_allocated += other.cpus_allocated
        self.cpus += other.cpus
        self.memory_allocated_mb += other.memory_allocated_mb
        self.memory_mb += other.memory_mb
        self.gres_allocated.update(other.gres_allocated)
        self.gres.update(other.gres)

    def row(self) -> Row:
        return {**vars(self), "gres_allocated": dict(self.gres_allocated), "gres": dict(self.gres)}


def exclusive_state(cluster: Cluster) -> int:
    """What an exclusive job adds to node_usage's node_state; a job that may share its row adds 1."""
    node_req = cluster.controller.target.type("struct job_resources").field("node_req")
    return 100 if node_req.type.size == 1 else 64000


def live_array(cluster: Cluster) -> List[Record]:
    """select_node_usage, beside the node table; empty under select/linear."""
    array = cluster.controller.plugin_variable("select_node_usage")
    return array.elements("", length_of(cluster, array)) if array else []


def length_of(cluster: Cluster, array: Record) -> int:
    """Of a node_usage array. Its xmalloc header bounds it, whatever the node table says."""
    room: Optional[int] = cluster.controller.xmalloc.size(array.number())
    slots = len(cluster.nodes.slots)
    return min(slots, room // array.type.target.size) if room else slots


def held_cores(job: jobs.Job, share: jobs.Share) -> int:
    resources = job.resources
    is_exclusive = resources is not None and resources.number("whole_node", 0) == 1
    return (1 << share.core_count) - 1 if is_exclusive else share.cores


def by_node(cluster: Cluster, active: Iterable[jobs.Job]) -> Dict[int, Allocation]:
    """As Slurm counts: a suspended job keeps its memory and gres, but not its CPUs."""
    found = {node.index: Allocation() for node in cluster.nodes}
    cores: Dict[int, int] = collections.defaultdict(int)
    for job in active:
        with job.reading(cluster.report):
            for share in job.shares():
                if share.cpus and share.node_index in found:
                    found[share.node_index].jobs += 1
                    found[share.node_index].memory_allocated_mb += share.memory_mb
                    if job.base_state == states.RUNNING:
                        cores[share.node_index] |= held_cores(job, share)
    with cluster.report.problems.attempt(), cluster.report.problems.surviving("select_node_usage"):
        for index, element in enumerate(live_array(cluster)):
            if index in found:
                found[index].memory_allocated_mb = element.number("alloc_memory")
    reader = GresReader(cluster.controller)
    for node in cluster.nodes:
        _add_node(cluster, reader, node, cores[node.index], found[node.index])
    return found


def _add_node(cluster: Cluster, reader: GresReader, node: Node, cores: int, allocation: Allocation) -> None:
    allocation.cpus = node.cpus
    allocation.cpus_allocated = node.cpus_in(bitmaps.ones(cores))
    allocation.memory_mb = node.memory_mb
    with node.reading(cluster.report):
        for gres in reader.of_node(node.record):
            if gres.is_present:
                allocation.gres[gres.name] += gres.state.number("gres_cnt_avail")
                allocation.gres_allocated[gres.name] += gres.state.number("gres_cnt_alloc")


def active_jobs(cluster: Cluster) -> List[jobs.Job]:
    return [job for job in jobs.walk(cluster.controller, cluster.report) if job.is_active]
