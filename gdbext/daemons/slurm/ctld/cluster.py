"""What every command starts with: the controller, its nodes, and the user's filters."""

from typing import Dict, List, Set

from gdbext.base.lazy import lazy
from gdbext.base.problems import NOTE, Problems
from gdbext.daemons.slurm.common import reasons, typed_ids
from gdbext.daemons.slurm.common.process import NotInControl
from gdbext.daemons.slurm.common.typed_ids import Typed
from gdbext.daemons.slurm.ctld import job_choice, job_table, job_users, jobs, locks, nodes, not_found
from gdbext.daemons.slurm.ctld.controller import ASK_THE_PRIMARY, Controller


class Cluster:
    def __init__(
        self,
        controller: Controller,
        problems: Problems,
        notes_writers: bool = True,
        reads_limits: bool = False,
    ) -> None:
        self.controller = controller
        self.problems = problems
        self.writers = controller.writers() or (locks.limit_writers(controller) if reads_limits else "")
        if controller.is_standing_by:
            message = (
                "this is a backup controller in standby, so its records are from when it last had control"
            )
            problems.gap(NotInControl.code, message, ASK_THE_PRIMARY)
        if self.writers and notes_writers:
            message = f"these results are provisional: {self.writers}, so records may be half changed"
            problems.find("provisional", NOTE, message, "On a running controller, look again.")
        self.nodes = nodes.table(controller, problems)

    @lazy
    def partitions(self) -> Dict[str, int]:
        return nodes.partitions(self.controller, self.problems)

    @lazy
    def reasons(self) -> Dict[int, str]:
        return reasons.in_build(self.controller)

    def chosen_partitions(self, typed: Typed) -> Set[str]:
        """Empty when nothing is asked for. sinfo marks the default one with a star."""
        names = [name if name in self.partitions else name.rstrip("*") for name in typed_ids.names(typed)]
        absent = [name for name in names if name not in self.partitions]
        if absent:
            advice = f"It has {', '.join(self.partitions)}."
            not_found.report("partition", absent, True, self.partitions, advice, self.problems)
        return set(names)

    def chosen_nodes(self, typed: Typed, partitions: Typed = None) -> int:
        """As bits; all ones when nothing is asked for."""
        bits = self.nodes.bits_of(typed_ids.names(typed), self.problems) if typed else -1
        in_partitions = 0
        for name in self.chosen_partitions(partitions):
            in_partitions |= self.partitions[name]
        return bits & in_partitions if partitions else bits

    def chosen_jobs(self, typed: Typed) -> List[jobs.Job]:
        table = job_table.read(self.controller, self.problems)
        return list(map(table.at, job_choice.places(table, typed, self.problems)))

    def of_users(self, found: List[jobs.Job], typed: Typed) -> List[jobs.Job]:
        if not typed:
            return found
        table, users = job_table.read(self.controller, self.problems), job_users.UserNames(self.problems)
        examples = dict(zip(table.column("user_id"), range(len(table))))
        uids = job_users.chosen(
            typed, {uid: users.of(table.at(at)) for uid, at in examples.items()}, self.problems
        )
        return [job for job in found if job.record.number("user_id") in uids]

    def nodes_held_by(self, job: jobs.Job) -> int:
        if job.is_active or job.is_completing:
            with job.reading(self.problems):
                return self.controller.bitmaps.bits(
                    job.record.number("node_bitmap" if job.is_active else "node_bitmap_cg")
                )
        return 0
