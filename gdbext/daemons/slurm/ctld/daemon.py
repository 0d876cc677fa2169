"""slurmctld's answers to the hooks of `Daemon`."""

import contextlib
from typing import TYPE_CHECKING, Dict, Optional

from gdbext.base.errors import Incomplete
from gdbext.base.problems import NOTE, Problems
from gdbext.cdata.records import Record
from gdbext.daemons.base import Daemon, LeakWalk
from gdbext.daemons.insight import Insight
from gdbext.heap.naming.hints import HeapHints
from gdbext.target.target import Target

if TYPE_CHECKING:
    from gdbext.daemons.slurm.ctld.checks.run import Check
    from gdbext.daemons.slurm.ctld.controller import Controller


class Slurm(Daemon):
    """Imports its readers on first use, as every command on every daemon loads this file."""

    name = "slurmctld"
    printers = {
        "slurm-bitmap": ("bitstr_t",),
        "slurm-list": ("struct xlist", "struct list"),
        "slurm-job": ("struct job_record",),
        "slurm-node": ("struct node_record",),
    }

    @classmethod
    def recognises(cls, target: Target) -> bool:
        program = target.modules.executable
        if program is None or program.file is None:
            return target.program.startswith("slurmctld")
        return program.symbol("lock_slurmctld") is not None and program.symbol("job_list") is not None

    @property
    def controller(self) -> "Controller":
        from gdbext.daemons.slurm.ctld.controller import Controller

        return self.target.derived(Controller)

    def version(self) -> Optional[str]:
        version = self.controller.version
        return str(version) if version else None

    def load(self) -> Dict[str, int]:
        return self.controller.load()

    def check(self, problems: Problems) -> "Check":
        from gdbext.daemons.slurm.ctld.checks import run

        return run.check(self.controller, problems)

    def describe_pointer(self, printer: str, address: int) -> str:
        from gdbext.daemons.slurm.ctld import printers

        return printers.describe(self.controller, printer, address)

    def evaluate(self, expression: str) -> Record:
        return self.controller.evaluate(expression)

    def leak_walk(self, what: str, count: Optional[int], problems: Problems) -> Optional[LeakWalk]:
        from gdbext.daemons.slurm.ctld.gres_leaks import job_gres, node_usage

        if what == "gres":
            return job_gres.JobGresWalk(self.controller, problems)
        if node_usage.is_meant(self.controller, what):
            return node_usage.NodeUsageWalk(self.controller, problems, what, count)
        return None

    def explain_leaks(self, problems: Problems) -> None:
        from gdbext.daemons.slurm.ctld.gres_leaks import node_usage

        with contextlib.suppress(Incomplete):
            leaks = node_usage.NodeUsageWalk(self.controller, Problems(), "node_usage").leaks
            if leaks.discarded_copies:
                node_usage.record(leaks, self.controller, problems, NOTE)

    def heap_hints(self) -> HeapHints:
        from gdbext.daemons.slurm.common.heap.hints import SlurmHints

        return SlurmHints(self.controller)

    def insight(self) -> Insight:
        from gdbext.daemons.slurm.ctld.insight.hooks import SlurmInsight

        return SlurmInsight(self.controller)
