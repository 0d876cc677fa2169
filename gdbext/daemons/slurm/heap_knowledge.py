"""What Slurm's allocator and containers tell the heap analysis."""

from gdbext.daemons.slurm.controller import Controller
from gdbext.heap.knowledge import Knowledge


class SlurmKnowledge(Knowledge):
    def __init__(self, controller: Controller) -> None:
        self.controller = controller
