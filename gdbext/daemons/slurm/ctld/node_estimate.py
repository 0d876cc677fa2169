"""The nodes that squeue shows for a job that no scheduler has yet sized, such as one that is held."""

from typing import Dict, NamedTuple, Tuple

from gdbext.cdata.types import Type
from gdbext.daemons.slurm.ctld.cluster import Cluster

_FIRST_SERIES = (14, 11)
_ROUNDING_UP = ((18, 8), (22, 5))  # the series that count a node which the tasks only part fill
_NO_VAL16 = 0xFFFE


class Asked(NamedTuple):
    """Named as in a job's details."""

    num_tasks: int
    ntasks_per_node: int
    cpus_per_task: int
    mc_ptr: int


class Estimator:
    def __init__(self, cluster: Cluster, details: Type) -> None:
        self._cluster, self._details = cluster, details
        self._series = cluster.controller.series or _ROUNDING_UP[1]
        self._largest: Dict[int, Tuple[int, int]] = {}

    def nodes(self, asked: Asked, partition: int) -> int:
        if self._series < _FIRST_SERIES:
            return 0
        if asked.ntasks_per_node:
            return asked.num_tasks // asked.ntasks_per_node
        cpus, cores = self._largest_node(partition)
        if asked.cpus_per_task > 1:
            fitting = max(cpus // asked.cpus_per_task, 1)
            rounds_up = _ROUNDING_UP[0] <= self._series <= _ROUNDING_UP[1]
            return _enough(asked.num_tasks, fitting) if rounds_up else asked.num_tasks // fitting
        per_core = self._tasks_per_core(asked.mc_ptr)
        return (
            _enough(_enough(asked.num_tasks, per_core), cores) if per_core else _enough(asked.num_tasks, cpus)
        )

    def _tasks_per_core(self, address: int) -> int:
        if not address:
            return 0
        layout = self._cluster.controller.target.record(self._details.field("mc_ptr").type.target, address)
        count = layout.number("ntasks_per_core", 0)
        return count if count < _NO_VAL16 else 0

    def _largest_node(self, partition: int) -> Tuple[int, int]:
        """Its CPUs and cores; in the whole cluster, if the partition does not say."""
        if partition not in self._largest:
            controller = self._cluster.controller
            record = controller.target.record(controller.partition_type, partition)
            if partition and record.number("max_cpu_cnt", 0):
                self._largest[partition] = record.number("max_cpu_cnt"), record.number("max_core_cnt")
            else:
                nodes = list(self._cluster.nodes)
                cores = (node.record.number("cores") for node in nodes)
                self._largest[partition] = (
                    max((node.cpus for node in nodes), default=1),
                    max(cores, default=1),
                )
        return self._largest[partition]


def _enough(count: int, each: int) -> int:
    return -(-count // max(each, 1))
