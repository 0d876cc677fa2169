"""The Globus Scheduler Event Generator, which turns a scheduler's log into job events."""

from typing import TYPE_CHECKING

from gdbext.base.lazy import lazy
from gdbext.daemons.base import Daemon
from gdbext.daemons.insight import Insight
from gdbext.heap.naming.hints import HeapHints
from gdbext.target.target import Target

if TYPE_CHECKING:
    from gdbext.daemons.seg.state import State

# The job manager loads a module too, libglobus_seg_job_manager, and is no SEG.
_MODULES = tuple(f"libglobus_seg_{scheduler}" for scheduler in ("lsf", "pbs", "fork", "sge", "condor"))


class Seg(Daemon):
    name = "globus-scheduler-event-generator"

    @classmethod
    def recognises(cls, target: Target) -> bool:
        # A core whose program is missing has only the first 15 letters of its name.
        named = target.program.startswith(cls.name[:15])
        return named or any(module.name.startswith(_MODULES) for module in target.modules)

    @lazy
    def state(self) -> "State":
        from gdbext.daemons.seg.state import find_state

        return find_state(self.target, lambda: self.heap.blocks)

    def heap_hints(self) -> HeapHints:
        from gdbext.daemons.seg.heap_hints import SegHeapHints

        return SegHeapHints(self.target, lambda: self.state)

    def insight(self) -> Insight:
        from gdbext.daemons.seg.insight import SegInsight

        return SegInsight(lambda: self.state)


DAEMONS = (Seg,)
