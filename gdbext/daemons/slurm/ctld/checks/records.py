"""The records that the rules compare, read once."""

import collections
from typing import Any, Callable, ContextManager, Dict, Iterable, Iterator, List, NamedTuple, Optional

from gdbext.base.lazy import lazy
from gdbext.base.problems import ERROR, WARNING
from gdbext.daemons.slurm.common import bitmaps
from gdbext.daemons.slurm.common.gres import GresReader
from gdbext.daemons.slurm.ctld import jobs
from gdbext.daemons.slurm.ctld.cluster import Cluster
from gdbext.daemons.slurm.ctld.jobs import Job, Share
from gdbext.report import Row


class Breach(NamedTuple):
    message: str
    records: Row
    is_doubtful: bool  # a legal exception may apply, so an error is only a warning
    excuse: str = ""  # how a sound Slurm gets here too, which makes it a note


def breach(message: str, is_doubtful: bool = False, excuse: str = "", **records: Any) -> Breach:
    return Breach(message, records, is_doubtful, excuse)


class Placed(NamedTuple):
    """An active job on one node."""

    job: Job
    share: Share


class Scene:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.controller = cluster.controller
        self.nodes = cluster.nodes
        self.gres = GresReader(cluster.controller)
        self.jobs = list(jobs.walk(cluster.controller, cluster.report))
        self.active = [job for job in self.jobs if job.is_active]

    def reading(self, job: Job) -> ContextManager[None]:
        return job.reading(self.cluster.report)

    def is_older_than(self, major: int, minor: int) -> bool:
        """An unknown release may be."""
        version = self.controller.version
        return version is None or version.series < (major, minor)

    def excuse_for_suspended(self) -> str:
        """Why a node may count less memory or gres than its suspended jobs hold."""
        return (
            "up to 15.08 a reconfigure forgets what suspended jobs hold" if self.is_older_than(16, 5) else ""
        )

    def bits(self, job: Job, field: str) -> int:
        return self.controller.bitmaps.bits(job.record.number(field))

    def global_bits(self, name: str) -> Optional[int]:
        bitmap = self.controller.bitmaps.read(self.controller.variable(name).number())
        return bitmap.bits if bitmap else None

    def on_nodes(self, some: Iterable[Job], field: str) -> Dict[int, List[Job]]:
        found: Dict[int, List[Job]] = collections.defaultdict(list)
        for job in some:
            with self.reading(job):
                for index in bitmaps.indices(self.bits(job, field)):
                    found[index].append(job)
        return found

    @lazy
    def placed(self) -> Dict[int, List[Placed]]:
        """By node. Up to 15.08 a job that shrank keeps the nodes it lost, with no CPUs."""
        found: Dict[int, List[Placed]] = collections.defaultdict(list)
        for job in self.active:
            with self.reading(job):
                for share in job.shares():
                    if share.cpus:
                        found[share.node_index].append(Placed(job, share))
        return found


def ids(some: Iterable[Job]) -> List[int]:
    return sorted(job.id for job in some)


class Rule(NamedTuple):
    code: str
    severity: str
    holds: str  # what is true of a healthy controller
    advice: str
    test: Callable[[Scene], Iterator[Breach]]
    adds_up: bool  # it compares totals, which mean nothing if a record could not be read


Test = Callable[[Scene], Iterator[Breach]]
RESTART = "Keep a core for Slurm's developers. A restart rebuilds this from the saved jobs."
RESTART_SOON = "The controller may crash. Keep a core for Slurm's developers, and restart it soon."


def error(code: str, advice: str, adds_up: bool = False) -> Callable[[Test], Rule]:
    """Declare a rule; the function's docstring says what holds."""
    return lambda test: Rule(code, ERROR, test.__doc__ or "", advice, test, adds_up)


def warning(code: str, advice: str, adds_up: bool = False) -> Callable[[Test], Rule]:
    """Declare a rule whose legal exceptions may not all be known."""
    return lambda test: Rule(code, WARNING, test.__doc__ or "", advice, test, adds_up)
