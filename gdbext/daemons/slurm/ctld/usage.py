"""What is allocated on each node."""

import collections
from typing import Counter, Dict, Iterable, List, NamedTuple, Optional, Tuple

from gdbext.cdata.records import Record
from gdbext.daemons.slurm.common import bitmaps, states
from gdbext.daemons.slurm.common.gres import GresReader
from gdbext.daemons.slurm.ctld import job_table, jobs
from gdbext.daemons.slurm.ctld.cluster import Cluster


class Allocation(NamedTuple):
    """Used against total, for one node or any group."""

    jobs: int
    cpus_allocated: int
    cpus: int
    memory_allocated_mb: int
    memory_mb: int
    gres_allocated: Counter[str]
    gres: Counter[str]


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
    return min(slots, room // array.type.target.stride) if room else slots


def held_cores(job: jobs.Job, share: jobs.Share) -> int:
    resources = job.resources
    is_exclusive = resources is not None and resources.number("whole_node", 0) == 1
    return (1 << share.core_count) - 1 if is_exclusive else share.cores


def by_node(
    cluster: Cluster, active: Iterable[jobs.Job], has_gres: bool = True, is_of_all_jobs: bool = True
) -> Dict[int, Allocation]:
    """As Slurm counts: a suspended job keeps its memory and gres, but not its CPUs.

    The nodes' own counts of memory and gres are those of all jobs.
    """
    reader, found = GresReader(cluster.controller), {}
    gres_of_jobs: Counter[Tuple[int, str]] = collections.Counter()
    job_counts: Counter[int] = collections.Counter()
    memory_mb: Counter[int] = collections.Counter()
    cores: Dict[int, int] = collections.defaultdict(int)
    for job in active:
        with job.reading(cluster.problems):
            for share in job.shares():
                if share.cpus and cluster.nodes.at(share.node_index):
                    job_counts[share.node_index] += 1
                    memory_mb[share.node_index] += share.memory_mb
                    if job.base_state == states.RUNNING:
                        cores[share.node_index] |= held_cores(job, share)
            for gres in () if is_of_all_jobs else reader.of_job(job.record):
                gres_of_jobs.update(
                    {(at, gres.name): count for at, count in zip(job.node_indices(), gres.counts())}
                )
    with cluster.problems.attempt(), cluster.problems.surviving("select_node_usage"):
        for index, element in enumerate(live_array(cluster) if is_of_all_jobs else ()):
            memory_mb[index] = element.number("alloc_memory")
    for node in cluster.nodes:
        cpus = node.cpus_in(bitmaps.ones(cores[node.index]))
        used = found[node.index] = Allocation(
            job_counts[node.index],
            cpus,
            node.cpus,
            memory_mb[node.index],
            node.memory_mb,
            collections.Counter(),
            collections.Counter(),
        )
        with node.reading(cluster.problems):
            for gres in reader.of_node(node.record) if has_gres else ():
                if gres.is_present:
                    used.gres[gres.name] += gres.state.number("gres_cnt_avail")
                    in_use = gres.state.number("gres_cnt_alloc")
                    used.gres_allocated[gres.name] += (
                        in_use if is_of_all_jobs else gres_of_jobs[node.index, gres.name]
                    )
    return found


def active_jobs(cluster: Cluster) -> List[jobs.Job]:
    return job_table.read(cluster.controller, cluster.problems).by_state(lambda job: job.is_active)
