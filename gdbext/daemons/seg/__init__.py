"""The Globus Scheduler Event Generator, which turns a scheduler's log into job events."""

from gdbext.daemons.base import Daemon
from gdbext.daemons.insight import Insight
from gdbext.heap.naming.hints import Knowledge
from gdbext.report import Report
from gdbext.target.target import Target

# The job manager loads a module too, libglobus_seg_job_manager, and is no SEG.
_MODULES = tuple(f"libglobus_seg_{scheduler}" for scheduler in ("lsf", "pbs", "fork", "sge", "condor"))


class Seg(Daemon):
    name = "globus-scheduler-event-generator"

    @classmethod
    def recognises(cls, target: Target) -> bool:
        # A core whose program is missing has only the first 15 letters of its name.
        named = target.program.startswith(cls.name[:15])
        return named or any(module.name.startswith(_MODULES) for module in target.modules)

    def check(self, report: Report) -> None:
        from gdbext.daemons.seg.check import check

        check(self.target, report)

    def heap_knowledge(self) -> Knowledge:
        from gdbext.daemons.seg.heap_hints import SegHeapHints

        return SegHeapHints(self.target)

    def insight(self) -> Insight:
        from gdbext.daemons.seg.insight import SegInsight

        return SegInsight(self.target)


DAEMONS = (Seg,)
