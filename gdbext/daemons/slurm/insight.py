"""What Slurm's records and locks tell the crash and hang analyses."""

from gdbext.daemons.insight import Insight
from gdbext.daemons.slurm.controller import Controller


class SlurmInsight(Insight):
    def __init__(self, controller: Controller) -> None:
        self.controller = controller
