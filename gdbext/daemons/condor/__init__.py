"""HTCondor's schedd, which is packaged stripped but exports its vtables."""

import contextlib
from typing import TYPE_CHECKING, Dict, Optional, Tuple

from gdbext.base.errors import Incomplete
from gdbext.base.lazy import lazy
from gdbext.base.problems import Problems
from gdbext.daemons.base import Daemon
from gdbext.daemons.insight import Insight
from gdbext.heap.naming.hints import HeapHints
from gdbext.target.target import Target

if TYPE_CHECKING:
    from gdbext.daemons.condor.attribute_memory import AttributeMemory
    from gdbext.daemons.condor.queue import Queue


class Condor(Daemon):
    name = "condor_schedd"

    @classmethod
    def recognises(cls, target: Target) -> bool:
        program = target.modules.executable
        return target.program == cls.name or bool(program and program.symbol("TotalJobsCount"))

    @lazy
    def queue(self) -> "Queue":
        from gdbext.daemons.condor.queue import Queue

        return Queue(self.target, self.heap.blocks)

    @lazy
    def attribute_memory(self) -> "AttributeMemory":
        from gdbext.daemons.condor.attribute_memory import AttributeMemory

        return AttributeMemory(self.queue, self.heap.blocks)

    def attributes(self, problems: Problems) -> Dict[str, Tuple[int, int]]:
        return {each.name: (each.blocks, each.bytes) for each in self.attribute_memory.attributes(problems)}

    def version(self) -> Optional[str]:
        from gdbext.daemons.condor.queue import version

        return version(self.target)

    def load(self) -> Dict[str, int]:
        from gdbext.daemons.condor.queue import stated_jobs

        counts = {"jobs": stated_jobs(self.target)}
        with contextlib.suppress(Incomplete):
            counts["clusters"] = None if self.queue.clusters is None else len(self.queue.clusters)
        return {name: count for name, count in counts.items() if count is not None}

    def heap_hints(self) -> HeapHints:
        from gdbext.daemons.condor.heap_hints import CondorHeapHints

        return CondorHeapHints(self.target)

    def insight(self) -> Insight:
        from gdbext.daemons.condor.insight import CondorInsight

        return CondorInsight(lambda: self.queue, lambda: self.attribute_memory.people())


DAEMONS = (Condor,)
