"""slurm-allocs: what is in use, by partition, node, user, account or job."""

import collections
from typing import Counter, Dict, List, Tuple, Union

from gdbext.daemons.slurm.common import bitmaps, states
from gdbext.daemons.slurm.common.gres import GresReader
from gdbext.daemons.slurm.common.typed_ids import Typed
from gdbext.daemons.slurm.ctld import usage
from gdbext.daemons.slurm.ctld.cluster import Cluster
from gdbext.daemons.slurm.ctld.job_users import UserNames
from gdbext.daemons.slurm.ctld.usage import Allocation

Groups = List[Tuple[Union[str, int], Allocation]]  # each with its name, or a job's id


class Allocations:
    def __init__(self, cluster: Cluster, partition: Typed, user: Typed) -> None:
        self._cluster, self._partitions = cluster, cluster.chosen_partitions(partition)
        self._wanted = wanted = cluster.chosen_nodes(None, partition)
        active = cluster.of_users(usage.active_jobs(cluster), user)
        self._active = [job for job in active if wanted == -1 or cluster.nodes_held_by(job) & wanted]
        of_nodes = usage.by_node(cluster, self._active, is_of_all_jobs=not user)
        # As in sinfo, a node that is only announced adds nothing to the totals.
        self._of_nodes = {
            node.index: of_nodes[node.index]
            for node in cluster.nodes
            if node.state != "FUTURE" and wanted >> node.index & 1
        }
        self.total = _sum(list(self._of_nodes.values()), len(self._active))

    def shown_ids(self) -> Dict[Union[str, int], str]:
        found: Dict[Union[str, int], str] = {}
        for job in self._active:
            with job.reading(self._cluster.problems):
                found[job.id] = job.shown_id
        return found

    def by(self, group: str) -> Groups:
        if group == "node":
            return [(self._cluster.nodes.name(index), used) for index, used in self._of_nodes.items()]
        return self._by_partition() if group == "partition" else self._by_holder(group)

    def _by_partition(self) -> Groups:
        """As sinfo counts: a node in two partitions is in both."""
        jobs: Counter[str] = collections.Counter()
        for job in self._active:
            with job.reading(self._cluster.problems):
                jobs[job.record.text("partition").partition(",")[0]] += 1
        groups: Groups = []
        for name, bits in self._cluster.partitions.items():
            members = [self._of_nodes[index] for index in bitmaps.indices(bits) if index in self._of_nodes]
            if name in self._partitions or not self._partitions:
                groups.append((name, _sum(members, jobs[name])))
        return groups

    def _by_holder(self, group: str) -> Groups:
        """Users, accounts or jobs, against all the chosen nodes."""
        reader, users = GresReader(self._cluster.controller), UserNames(self._cluster.problems)
        held: Dict[Union[str, int], Allocation] = {}
        for job in self._active:
            holder: Union[str, int] = users.of(job) if group == "user" else job.id
            with job.reading(self._cluster.problems):
                holder = job.record.text("account") or "(none)" if group == "account" else holder
            jobs, cpus, _, memory_mb, _, gres, _ = held.get(holder) or _sum([], 0)
            with job.reading(self._cluster.problems):
                for share in (
                    share for share in job.shares() if share.cpus and self._wanted >> share.node_index & 1
                ):
                    cpus += share.cpus if job.base_state == states.RUNNING else 0
                    memory_mb += share.memory_mb
                for each in reader.of_job(job.record):
                    on_nodes = zip(job.node_indices(), each.counts())
                    gres[each.name] += sum(count for index, count in on_nodes if self._wanted >> index & 1)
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
