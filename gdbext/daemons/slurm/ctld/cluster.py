"""What every view starts with: the controller, its nodes, and the user's filters."""

import contextlib
import re
from typing import Dict, List, Optional, Sequence, Set, Tuple

from gdbext.base.errors import Incomplete, UsageError
from gdbext.base.lazy import lazy
from gdbext.base.problems import NOTE
from gdbext.daemons import registry
from gdbext.daemons.slurm import Slurm
from gdbext.daemons.slurm.ctld import jobs, locks, nodes
from gdbext.daemons.slurm.ctld.controller import Controller
from gdbext.report import Report
from gdbext.target.target import Target


class NotInControl(Incomplete):
    code = "not-in-control"


class Cluster:
    def __init__(self, target: Target, report: Report) -> None:
        self.controller: Controller = registry.require(target, Slurm).controller
        self.report = report
        version = self.controller.version
        report.summary["version"] = str(version) if version else None
        self.controller.require_types()
        self._require_control()
        self.writers = ""
        with contextlib.suppress(Incomplete):
            self.writers = locks.writers(self.controller)
        report.summary["provisional"] = bool(self.writers)
        if self.writers:
            message = f"these results are provisional: {self.writers}, so records may be half changed"
            report.find("provisional", NOTE, message, "On a running controller, look again.")
        self.nodes = nodes.NodeTable(self.controller, report)

    def _require_control(self) -> None:
        """The tables of any other slurmctld process are empty or stale, which says nothing of the cluster."""
        advice = "Look at the controller that is in control: `scontrol ping` names its host."
        if self.controller.is_standing_by:
            what = "this is a backup controller in standby"
            if not self.controller.job_list:
                raise NotInControl(f"{what}, which holds no jobs or nodes", advice)
            self.report.gap(
                NotInControl.code, f"{what}, so its records are from when it last had control", advice
            )
        elif not self.controller.job_list:
            raise NotInControl(
                "this process has no job list: it is slurmscriptd, or a controller that is starting or ending",
                "`-p slurmctld` chooses the controller. If it was starting, look again.",
            )

    @property
    def title(self) -> str:
        return f"slurmctld {self.controller.version or '(unknown release)'}"

    @lazy
    def partitions(self) -> Dict[str, int]:
        return nodes.partitions(self.controller, self.report)

    def chosen_partitions(self, names: Optional[str]) -> Optional[Set[str]]:
        if names is None:
            return None
        for name in names.split(","):
            if name not in self.partitions:
                raise UsageError(
                    f"the controller has no partition {name}", f"It has {', '.join(self.partitions)}."
                )
        return set(names.split(","))

    def chosen_nodes(self, hostlist: Optional[str], partitions: Optional[str] = None) -> int:
        """As bits; all ones when nothing is asked for."""
        bits = -1 if hostlist is None else self.nodes.bits_of(hostlist)
        in_partitions = 0
        for name in self.chosen_partitions(partitions) or ():
            in_partitions |= self.partitions[name]
        return bits if partitions is None else bits & in_partitions

    def chosen_jobs(self, typed: Optional[str]) -> List[jobs.Job]:
        """All jobs, or those that a list of ids names. A step stands for its job."""
        ids = {word: _job_id(word) for word in typed.split(",")} if typed else {}
        everything = list(jobs.walk(self.controller, self.report))
        chosen: Dict[int, jobs.Job] = {}
        for word, parts in ids.items():
            named = {job.record.address: job for job in everything if job.is_named_by(*parts)}
            if not named and self.report.status == "clean":
                raise UsageError(
                    f"the controller holds no job {word}", "Finished jobs leave it after MinJobAge."
                )
            chosen.update(named)
        return list(chosen.values()) if ids else everything

    def nodes_held_by(self, job: jobs.Job) -> int:
        if job.is_active or job.is_completing:
            with job.reading(self.report):
                return self.controller.bitmaps.bits(
                    job.record.number("node_bitmap" if job.is_active else "node_bitmap_cg")
                )
        return 0


def _job_id(word: str) -> Tuple[int, Optional[int], Optional[int]]:
    """The number, then the array task and the heterogeneous component, if it has them."""
    match = re.fullmatch(r"([0-9]{1,10})(?:_([0-9]{1,10})|\+([0-9]{1,10}))?(?:\.\w+)?", word)
    if match is None:
        raise UsageError(
            f"`{word}` is not a job id",
            "Write it like 1234, 1234_5 for an array task, or 1234+1 for a heterogeneous component.",
        )
    task, component = (int(part) if part else None for part in match.group(2, 3))
    return int(match.group(1)), task, component


def chosen_states(typed: Optional[str], words: Sequence[str], short: Dict[str, str]) -> Optional[Set[str]]:
    if typed is None or typed.lower() == "all":
        return None
    chosen = {short.get(word, word) for word in typed.upper().split(",")}
    for word in chosen.difference(words):
        raise UsageError(
            f"`{word}` is not a state", f"Choose from {', '.join(dict.fromkeys(words)).lower()}."
        )
    return chosen
