"""slurmctld's answers to the hooks of `Daemon`."""

import contextlib
import re
from typing import TYPE_CHECKING, Dict, List, Optional, Sequence

from gdbext.base.errors import Incomplete
from gdbext.base.problems import NOTE, Problems
from gdbext.daemons.base import LeakWalk
from gdbext.daemons.function_calls import Pointer
from gdbext.daemons.insight import Insight
from gdbext.daemons.slurm.common.daemon import SlurmDaemon

if TYPE_CHECKING:
    from gdbext.daemons.slurm.ctld.checks.run import Check
    from gdbext.daemons.slurm.ctld.controller import Controller


class Slurm(SlurmDaemon):
    name = "slurmctld"
    printers = {
        **SlurmDaemon.printers,
        "slurm-job": ("struct job_record",),
        "slurm-node": ("struct node_record",),
        "slurm-step": ("struct step_record", "step_record_t"),
        "slurm-partition": ("struct part_record", "part_record_t"),
        "slurm-resources": ("struct job_resources",),
    }
    functions = {
        **SlurmDaemon.functions,
        "job": '$job(ID): the record of a job, as in $job(42) or $job("42_7").',
        "step": '$step(JOB, STEP): the record of a step, as in $step(42, 0) or $step(42, "batch").',
        "node": '$node(NAME): the record of a node, as in $node("n1").',
        "partition": '$partition(NAME): the record of a partition, as in $partition("main").',
    }
    exports = ("lock_slurmctld", "job_list")

    @property
    def controller(self) -> "Controller":
        from gdbext.daemons.slurm.ctld.controller import Controller

        return self.target.derived(Controller)

    @property
    def process(self) -> "Controller":
        return self.controller

    def load(self) -> Dict[str, int]:
        return self.controller.load()

    def check(self, problems: Problems) -> "Check":
        from gdbext.daemons.slurm.ctld.checks import run

        return run.check(self.controller, problems)

    def describe_pointer(self, printer: str, address: int) -> str:
        from gdbext.daemons.slurm.ctld import printers

        return printers.PRINTERS[printer](self.controller, address)

    def describe_number(self, address: int, size: int) -> Optional[str]:
        from gdbext.daemons.slurm.ctld import printers

        return printers.state_at(self.controller, address, size)

    def call(self, function: str, arguments: Sequence[str]) -> Pointer:
        from gdbext.daemons.slurm.ctld import lookups

        if function not in lookups.LOOKUPS:
            return super().call(function, arguments)
        self._require_count(function, arguments, (1, 2) if function == "step" else (1,))
        typed = list(arguments)
        if function in ("job", "step") and not re.match(r"\s*([0-9]|\w+Id=|$)", typed[0]):
            typed[0] = str(self._number(typed[0]))
        return lookups.LOOKUPS[function](self.controller, *typed)

    def names(self, kind: str) -> List[str]:
        from gdbext.daemons.slurm.ctld import lookups

        return lookups.names(self.controller, kind)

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

    def insight(self) -> Insight:
        from gdbext.daemons.slurm.ctld.insight.hooks import ControllerInsight

        return ControllerInsight(self.controller)
