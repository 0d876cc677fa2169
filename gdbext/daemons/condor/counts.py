"""How many jobs and clusters a schedd has, and whether its counter and its heap agree."""

import re
from typing import List, NamedTuple, Optional

from gdbext.base import units
from gdbext.base.errors import UnknownLayout
from gdbext.base.problems import WARNING, Problems
from gdbext.daemons.condor.class_memory import ClassMemory
from gdbext.daemons.condor.queue import CLUSTER_CLASS, JOB_CLASS, Queue
from gdbext.stacks import functions
from gdbext.target.target import Target

# The count changes inside a transaction, and the objects when it is committed.
_IN_TRANSACTION = re.compile(
    r"handle_q|do_Q_request|Transaction|Destroy(Proc|Cluster)|actOnJobs|InitJobQueue"
)


class Counts(NamedTuple):
    stated_jobs: Optional[int]  # TotalJobsCount
    job_objects: Optional[int]
    clusters: Optional[int]

    @property
    def jobs(self) -> Optional[int]:
        return self.job_objects if self.stated_jobs is None else self.stated_jobs

    def __str__(self) -> str:
        if self.jobs is None:
            return "unknown"
        return units.plural(self.jobs, "job") + (
            f" in {units.plural(self.clusters, 'cluster')}" if self.clusters else ""
        )


def count(stated_jobs: Optional[int], queue: Queue, classes: List[ClassMemory]) -> Counts:
    # Run-time type information names a class even where its vtable is not exported.
    named = {each.name: each.objects for each in classes if each.objects}
    jobs = named.get(JOB_CLASS) if queue.jobs is None else len(queue.jobs)
    clusters = named.get(CLUSTER_CLASS) if queue.clusters is None else len(queue.clusters)
    return Counts(stated_jobs, jobs, clusters)


def cross_check(target: Target, counts: Counts, problems: Problems) -> None:
    stated, jobs = counts.stated_jobs, counts.job_objects
    sources = ("TotalJobsCount", f"the vtable of {JOB_CLASS}", f"the vtable of {CLUSTER_CLASS}")
    missing = [source for source, number in zip(sources, counts) if number is None]
    program = target.modules.executable
    if program is None or program.file is None:
        absent = target.missing_debug_info("TotalJobsCount")
        problems.gap(absent.code, absent.message, absent.advice)
    elif missing:
        consequence = (
            "memory cannot be judged against its queue"
            if counts.jobs is None
            else "counts are not cross-checked"
        )
        problems.gap(
            UnknownLayout.code,
            f"this schedd does not export {' or '.join(missing)}, so its {consequence}",
            "gdbext knows the names of 23.9. Compare the bytes in use with `condor_q -totals`.",
        )
    if stated is not None and jobs is not None and stated != jobs:
        _report_miscount(target, stated, jobs, problems)


def _report_miscount(target: Target, stated: int, found: int, problems: Problems) -> None:
    if any(
        _IN_TRANSACTION.search(name) for stack in functions.of_threads(target, depth=64) for name in stack
    ):
        problems.gap(
            "mid-update", "the queue was being changed, so its count could not be checked", "Run it again."
        )
    elif found > stated or not problems.gaps:  # a heap that was read in part has too few
        problems.find(
            "count-mismatch",
            WARNING,
            f"TotalJobsCount is {stated:,}, but the heap holds {units.plural(found, JOB_CLASS + ' object')}",
            "Compare with `condor_q -totals`. Objects beyond that are jobs that left and were never deleted.",
            counter="TotalJobsCount",
            stated=stated,
            found=found,
        )
