"""`condor-check`: the queue, the heap by C++ class, and whether the one explains the other."""

from typing import Dict, Iterator, List, NamedTuple, Optional, Union

from gdbext.base import units
from gdbext.base.problems import ERROR, NOTE, WARNING, Problems
from gdbext.daemons.condor import Condor
from gdbext.daemons.condor.attribute_memory import Attribute, Holder
from gdbext.daemons.condor.budget import Budget
from gdbext.daemons.condor.class_memory import ClassMemory, by_class
from gdbext.daemons.condor.counts import Counts, count, cross_check
from gdbext.daemons.condor.queue import stated_jobs
from gdbext.heap.queries.footprint import MUCH_FREE_BYTES, AddressSpace, check_address_space

_LOST_WORTH_A_WARNING_BYTES = 1000000
_SHARE_WORTH_NAMING = 0.05
_MOST_ATTRIBUTES, _MOST_NAMED = 10, 3


class Schedd(NamedTuple):
    version: Optional[str]
    bits: int
    stated_jobs: Optional[int]


class Usage(NamedTuple):
    counts: Counts
    budget: Budget
    used_bytes: int
    free_bytes: int
    rss_bytes: Optional[int]  # None for a plain core
    classes: List[ClassMemory]  # the largest first
    leaked_bytes: Optional[int]  # None if no block can be called lost

    @property
    def allowed_bytes(self) -> Optional[int]:
        return None if self.counts.jobs is None else self.budget.total(self.counts.jobs, self.counts.clusters)


class Clusters(NamedTuple):
    jobs: Dict[int, int]  # by cluster id


class Attributes(NamedTuple):
    largest: List[Attribute]
    holders: Dict[str, List[Holder]]


Part = Union[Schedd, Usage, Attributes, Clusters, AddressSpace]


def check(condor: Condor, budget: Budget, problems: Problems) -> Iterator[Part]:
    """Each part comes as it is read, so that a failure costs none before it."""
    target, stated = condor.target, stated_jobs(condor.target)
    yield Schedd(condor.version(), 8 * target.arch.word, stated)
    heap, queue = condor.heap, condor.queue
    heap.note_problems(problems)
    classes: List[ClassMemory] = []
    leaked = None
    with problems.attempt("memory by class"):
        classes, leaked = by_class(heap, problems)
    counts, rss = count(stated, queue, classes), target.facts.rss_bytes if target.facts else None
    usage = Usage(counts, budget, heap.totals.used_bytes, heap.totals.free_bytes, rss, classes, leaked)
    yield usage
    attributes = Attributes([], {})
    with problems.attempt("memory by attribute"):
        attributes = _largest_attributes(condor, problems)
        yield attributes
    cross_check(target, counts, problems)
    if queue.jobs is not None and queue.clusters is not None:
        with problems.attempt("jobs by cluster"):
            yield Clusters(queue.jobs_by_cluster())
    check_budget(usage, problems, attributes)
    check_lost(usage, problems)
    check_slack(usage, problems)
    yield check_address_space(target, problems)


def _largest_attributes(condor: Condor, problems: Problems) -> Attributes:
    memory = condor.attribute_memory
    largest = memory.attributes(problems)[:_MOST_ATTRIBUTES]
    return Attributes(largest, {each.name: memory.holders(each.name) for each in largest})


def _whose(holders: List[Holder]) -> str:
    """As in `in 146 jobs of cluster 12, owned by user alice`."""
    queued = [each for each in holders if each.cluster_id is not None]
    others = [
        f"{units.plural(each.jobs, 'ad')} {'of' if each.in_queue else 'outside'} the queue"
        for each in holders
        if each.cluster_id is None
    ]
    if not queued:
        return "in " + (", and in ".join(others) or "no job")
    ids = [str(each.cluster_id) for each in queued[:_MOST_NAMED]]
    clusters = f"cluster{'s' * (len(queued) > 1)} {units.listed(_and_more(ids, len(queued)))}"
    users = list(dict.fromkeys(f"user {each.user}" for each in queued if each.user))
    owned = f", owned by {units.listed(_and_more(users[:_MOST_NAMED], len(users)))}" if users else ""
    jobs = units.plural(sum(each.jobs for each in queued), "job")
    return f"in {jobs} of {clusters}{owned}" + "".join(f", and in {each}" for each in others)


def _and_more(named: List[str], count: int) -> List[str]:
    return named + [f"{count - len(named):,} more"] * (count > len(named))


def check_budget(usage: Usage, problems: Problems, attributes: Optional[Attributes] = None) -> None:
    used, allowed = usage.used_bytes, usage.allowed_bytes
    if allowed is None or used <= allowed:
        return
    largest = [each for each in usage.classes[:3] if round(each.bytes / used, 4) >= _SHARE_WORTH_NAMING]
    named = ", ".join(f"{each.name} holds {units.size(each.bytes)}" for each in largest)
    heavy, holders = attributes or Attributes([], {})
    heavy = [each for each in heavy[:_MOST_NAMED] if each.bytes >= _SHARE_WORTH_NAMING * used]
    is_explained = 2 * sum(each.bytes for each in heavy) > used - allowed
    blamed = [holder for each in heavy for holder in holders[each.name] if holder.cluster_id]
    if is_explained:
        named = "; ".join(
            f"attribute {each.name} holds {units.size(each.bytes)}, {_whose(holders[each.name])}"
            for each in heavy
        )
    if 2 * (usage.leaked_bytes or 0) > used:
        next_step = "Most of it is lost: see `leak-scan`."
    elif is_explained and blamed:
        next_step = (
            f"Ask the owner to pass that data in a file. `condor_rm {blamed[0].cluster_id}` frees that cluster's "
            "part, and ends its jobs. If this site's ads are simply large, raise --job-budget or --cluster-budget."
        )
    else:
        next_step = (
            "`heap-owners` shows what keeps it, and `leak-watch` whether it grows. "
            "If this site's ads are simply large, raise --job-budget or --cluster-budget."
        )
    problems.find(
        "memory-over-budget",
        ERROR if used >= 2 * allowed else WARNING,
        f"{units.size(used)} is in use for {usage.counts}, against a "
        f"budget of {units.size(allowed)}" + (f": {named}" if named else ""),
        f"This is memory in use, not allocator slack. {next_step}",
        used_bytes=used,
        budget_bytes=allowed,
        classes=[each.name for each in largest],
        attributes=[each.name for each in heavy],
        cluster_ids=list(dict.fromkeys(each.cluster_id for each in blamed)),
        user=next((each.user for each in blamed), None),
    )


def check_lost(usage: Usage, problems: Problems) -> None:
    lost = usage.leaked_bytes or 0
    if lost >= _LOST_WORTH_A_WARNING_BYTES:
        worst = max(usage.classes, key=lambda each: each.leaked_bytes)
        problems.find(
            "leak",
            WARNING,
            f"nothing leads to {units.size(lost)} of the heap, the largest part held by {worst.name}",
            "`leak-scan` shows samples of it. Only a restart gets it back.",
            bytes=lost,
        )


def check_slack(usage: Usage, problems: Problems) -> None:
    used, free, rss = usage.used_bytes, usage.free_bytes, usage.rss_bytes
    if free > max(MUCH_FREE_BYTES, used):
        problems.find(
            "heap-mostly-free",
            NOTE,
            (f"RSS is {units.size(rss)}, but " if rss else "")
            + f"only {units.size(used)} of the heap is in use; malloc retains {units.size(free)} of freed memory",
            "That is allocator slack, left by a larger queue. It is no leak: new jobs will use it again.",
            bytes=free,
        )
