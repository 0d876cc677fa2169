"""slurm-allocs: what is in use, by partition, node, user or job."""

import collections
from typing import Counter, Dict, List, Tuple, Union

from gdbext.daemons.slurm.common import bitmaps, states
from gdbext.daemons.slurm.common.gres import GresReader
from gdbext.daemons.slurm.ctld import usage
from gdbext.daemons.slurm.ctld.cluster import Cluster
from gdbext.daemons.slurm.ctld.job_info import UserNames
from gdbext.daemons.slurm.ctld.usage import Allocation

Groups = List[Tuple[Union[str, int], Allocation]]  # each with its name, or a job's id


class Allocations:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._active = usage.active_jobs(cluster)
        of_nodes = usage.by_node(cluster, self._active)
        # As in sinfo, a node that is only announced adds nothing to the totals.
        self._of_nodes = {
            node.index: of_nodes[node.index] for node in cluster.nodes if node.state != "FUTURE"
        }
        self.total = _sum(list(self._of_nodes.values()), len(self._active))

    def by(self, group: str) -> Groups:
        if group == "node":
            return [(self._cluster.nodes.name(index), used) for index, used in self._of_nodes.items()]
        return self._by_partition() if group == "partition" else self._by_holder(group == "job")

    def _by_partition(self) -> Groups:
        """As sinfo counts: a node in two partitions is in both."""
        jobs: Counter[str] = collections.Counter()
        for job in self._active:
            with job.reading(self._cluster.problems):
                jobs[job.record.text("partition").partition(",")[0]] += 1
        groups: Groups = []
        for name, bits in self._cluster.partitions.items():
            members = [self._of_nodes[index] for index in bitmaps.indices(bits) if index in self._of_nodes]
            groups.append((name, _sum(members, jobs[name])))
        return groups

    def _by_holder(self, is_by_job: bool) -> Groups:
        """Users or jobs, against the whole cluster."""
        reader, users = GresReader(self._cluster.controller), UserNames(self._cluster.problems)
        held: Dict[Union[str, int], Allocation] = {}
        for job in self._active:
            holder = job.id if is_by_job else users.of(job)
            jobs, cpus, _, memory_mb, _, gres, _ = held.get(holder) or _sum([], 0)
            with job.reading(self._cluster.problems):
                for share in (share for share in job.shares() if share.cpus):
                    cpus += share.cpus if job.base_state == states.RUNNING else 0
                    memory_mb += share.memory_mb
                for each in reader.of_job(job.record):
                    gres[each.name] += sum(each.counts())
            held[holder] = self.total._replace(
                jobs=jobs + 1, cpus_allocated=cpus, memory_allocated_mb=memory_mb, gres_allocated=gres
            )
        return list(held.items())


def _sum(parts: List[Allocation], jobs: int) -> Allocation:
    total = Allocation(
        jobs,
        sum(part.cpus_allocated for part in parts),
        sum(part.cpus for part in parts),
        sum(part.memory_allocated_mb for part in parts),
        sum(part.memory_mb for part in parts),
        collections.Counter(),
        collections.Counter(),
    )
    for part in parts:
        total.gres_allocated.update(part.gres_allocated)
        total.gres.update(part.gres)
    return total
