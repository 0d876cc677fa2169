"""The jobs that a user's ids name."""

import collections
import contextlib
import functools
from typing import Dict, Iterator, List, Optional, Sequence, Set

from gdbext.base.errors import Incomplete, UsageError
from gdbext.base.problems import Problems
from gdbext.daemons.slurm.common import typed_ids
from gdbext.daemons.slurm.common.typed_ids import JobId, Typed
from gdbext.daemons.slurm.ctld import not_found
from gdbext.daemons.slurm.ctld.job_table import Table
from gdbext.daemons.slurm.ctld.jobs import HET_ID, Job

_PURGED = "Finished jobs leave it after MinJobAge."
_ENDED = "A step leaves it as it ends; `sacct -j ID` lists those too."


def places(table: Table, typed: Typed, problems: Problems) -> Sequence[int]:
    """In the table; all of them if there are no ids. A step stands for its job."""
    ids = typed_ids.jobs(typed)
    if not ids:
        return range(len(table))
    related = _related(table, ids)
    chosen = {each: [at for at in related[each.number] if table.at(at).is_named_by(each)] for each in ids}
    if not (problems.gaps or problems.has_unread_records):
        absent = [each.typed for each in ids if not chosen[each]]
        not_found.report("job", absent, len(absent) == len(ids), (), _PURGED, problems)
        not_found.report("step", list(_absent_steps(table, chosen)), False, (), _ENDED, problems)
    return list(dict.fromkeys(place for found in chosen.values() for place in found))


def _absent_steps(table: Table, chosen: Dict[JobId, List[int]]) -> Iterator[str]:
    @functools.lru_cache(maxsize=None)
    def names(place: int) -> Optional[Set[str]]:
        """None if they are not known. Whoever lists the steps says why."""
        job = table.at(place)
        with contextlib.suppress(Incomplete):
            return None if job.has_steps_elsewhere else {step.name for step in job.steps()}
        return None

    for wanted, found in chosen.items():
        if (
            wanted.step
            and found
            and all(each is not None and wanted.step not in each for each in map(names, found))
        ):
            yield wanted.typed


def one(table: Table, typed: str) -> Job:
    """Of an array or a heterogeneous job, the record that has that very number."""
    first, *more = typed_ids.jobs([typed])
    if more:
        raise UsageError(f"`{typed}` is several ids", "Give one of them.")
    jobs = list(map(table.at, places(table, [typed], Problems())))
    exact = jobs if len(jobs) == 1 else [job for job in jobs if str(job.id) == first.typed]
    if len(exact) != 1:
        raise UsageError(f"`{typed}` names {len(jobs):,} jobs", "Give one of them.")
    return exact[0]


def _related(table: Table, ids: Sequence[JobId]) -> Dict[int, List[int]]:
    """By number, the records that have it as their own, their array's or their leader's."""
    numbers, related = {each.number for each in ids}, collections.defaultdict(list)
    paths = [path for path in ("array_job_id", HET_ID) if table.type.has(path)]
    for place, theirs in enumerate(zip(table.ids, *map(table.column, paths))):
        for number in numbers.intersection(theirs):
            related[number].append(place)
    return related
