"""HTCondor's schedd, which is packaged stripped but exports its vtables."""

from typing import Dict, Optional

from gdbext.daemons.base import Daemon
from gdbext.daemons.insight import Insight
from gdbext.heap.naming.hints import HeapHints
from gdbext.report import Report
from gdbext.target.target import Target


class Condor(Daemon):
    name = "condor_schedd"

    @classmethod
    def recognises(cls, target: Target) -> bool:
        program = target.modules.executable
        return target.program == cls.name or bool(program and program.symbol("TotalJobsCount"))

    def check(self, report: Report) -> None:
        from gdbext.daemons.condor.budget import Budget
        from gdbext.daemons.condor.check import check

        check(self.target, report, Budget())

    def version(self) -> Optional[str]:
        from gdbext.daemons.condor.queue import version

        return version(self.target)

    def load(self) -> Dict[str, int]:
        from gdbext.daemons.condor.queue import load

        return load(self.target)

    def heap_knowledge(self) -> HeapHints:
        from gdbext.daemons.condor.heap_hints import CondorHeapHints

        return CondorHeapHints(self.target)

    def insight(self) -> Insight:
        from gdbext.daemons.condor.insight import CondorInsight

        return CondorInsight(self.target)


DAEMONS = (Condor,)
