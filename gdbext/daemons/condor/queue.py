"""The job queue without debug info: an exported count, and the heap's objects by their vtables."""

import collections
import re
import struct
from typing import TYPE_CHECKING, Dict, List, Optional, Tuple

from gdbext.base.errors import UnknownLayout
from gdbext.base.lazy import lazy
from gdbext.target.target import Target

if TYPE_CHECKING:
    from gdbext.heap.glibc.blocks import Blocks

JOB_CLASS, CLUSTER_CLASS = "JobQueueJob", "JobQueueCluster"
_VERSION = re.compile(rb"\$CondorVersion: (\d+\.\d+\.\d+) ")
_MOST_OBJECT_BYTES = 512
_TRIED_FIRST = 64


def version(target: Target) -> Optional[str]:
    for module in (*target.modules.named("libcondor_utils"), target.modules.executable):
        match = _VERSION.search(module.file.data) if module and module.file else None
        if match:
            return match.group(1).decode()
    return None


def stated_jobs(target: Target) -> Optional[int]:
    symbol = target.symbol("TotalJobsCount")
    return target.memory.integer(symbol.address, 4, signed=True) if symbol else None


def vtable(target: Target, name: str) -> Optional[int]:
    """The first word of each object of exactly this class; None if its vtable is not exported."""
    symbol = target.symbol(f"_ZTV{len(name)}{name}")
    return symbol.address + 2 * target.arch.word if symbol else None


class Queue:
    """The addresses of the objects. Either list is None if its class's vtable is not exported."""

    def __init__(self, target: Target, blocks: "Blocks") -> None:
        self._target = target
        self._blocks = blocks
        self.jobs, self.clusters = map(self._objects, (JOB_CLASS, CLUSTER_CLASS))

    def _objects(self, name: str) -> Optional[List[int]]:
        word = vtable(self._target, name)
        return [block.address for block in self._blocks.starting_with(word)] if word else None

    def ids(self, address: int, offset: int) -> Tuple[int, int]:
        cluster, proc = struct.unpack("<ii", self._target.memory.read(address + offset, 8))
        return cluster, proc

    @lazy
    def id_offset(self) -> Optional[int]:
        """None unless exactly one offset holds ids: (cluster, -1) in clusters, and (cluster, proc) in jobs."""
        jobs, clusters = (self.jobs or [])[:_TRIED_FIRST], (self.clusters or [])[:_TRIED_FIRST]
        if not clusters:
            return None
        sizes = [block.size for block in map(self._blocks.at, (*jobs, *clusters)) if block]

        def fits(offset: int) -> bool:
            heads = {self.ids(cluster, offset) for cluster in clusters}
            members = (self.ids(job, offset) for job in jobs)
            return (
                len(heads) == len(clusters)
                and all(cluster > 0 and proc == -1 for cluster, proc in heads)
                and all(cluster > 0 and proc >= 0 for cluster, proc in members)
            )

        offsets = list(filter(fits, range(self._target.arch.word, min(*sizes, _MOST_OBJECT_BYTES) - 7, 4)))
        return offsets[0] if len(offsets) == 1 else None

    def jobs_by_cluster(self) -> Dict[int, int]:
        if not (self.jobs or self.clusters):
            return {}
        if self.id_offset is None:
            raise UnknownLayout(
                f"no one offset in {JOB_CLASS} and {CLUSTER_CLASS} holds their ids",
                "The counts above stand. Please report this schedd's version.",
            )
        counts = {self.ids(cluster, self.id_offset)[0]: 0 for cluster in self.clusters or ()}
        return {**counts, **collections.Counter(self.ids(job, self.id_offset)[0] for job in self.jobs or ())}
