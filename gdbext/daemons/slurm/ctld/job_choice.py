"""The jobs that a user's ids name."""

import collections
from typing import Dict, List, Sequence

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
        steps = [each for each in ids if each.step and chosen[each]]
        absent = [each.typed for each in steps if not _may_have_step(table, chosen[each], each)]
        not_found.report("step", absent, False, (), _ENDED, problems)
    return list(dict.fromkeys(place for found in chosen.values() for place in found))


def _may_have_step(table: Table, named: Sequence[int], wanted: JobId) -> bool:
    try:
        return any(
            job.has_steps_elsewhere or any(step.name == wanted.step for step in job.steps())
            for job in map(table.at, named)
        )
    except Incomplete:  # whoever lists the steps reports that
        return True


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
