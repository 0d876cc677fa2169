"""Descriptors, threads and mappings against their limits, and those of them that are lost."""

from typing import List, NamedTuple, Optional, Sequence

from gdbext.base import units
from gdbext.base.problems import ERROR, WARNING, Problems
from gdbext.heap.analysis import Heap
from gdbext.heap.queries.footprint import address_space
from gdbext.linux import ceilings
from gdbext.linux.process_facts import ProcessFacts
from gdbext.resources import descriptors, mappings, threads
from gdbext.target.target import Target

DESCRIPTORS, THREADS, MAPPINGS, ADDRESS_SPACE = "descriptors", "threads", "mappings", "address space"
DEAD_DESCRIPTORS, UNJOINED = "unused descriptors", "threads never joined"
ANONYMOUS, LOST_MAPPINGS = "mapped outside malloc", "lost mappings"
IN_BYTES = (ADDRESS_SPACE, ANONYMOUS, LOST_MAPPINGS)
# By resource: the amount from which it is a leak, its code, and what to do.
LEAKS = {
    DEAD_DESCRIPTORS: (32, "descriptor-leak", "Some path misses a close(). A restart gives them back."),
    UNJOINED: (
        16,
        "threads-never-joined",
        "Each needs pthread_join() or pthread_detach(). A restart gives them back.",
    ),
    LOST_MAPPINGS: (
        8 << 20,
        "mapping-leak",
        "Some path misses a munmap(). `leak-watch` shows whether it grows.",
    ),
}
_NEARLY_FULL = 0.9


class Resource(NamedTuple):
    """Field names are part of the watch file's format."""

    name: str
    amount: int
    mostly: str = ""  # what it is
    limit: Optional[int] = None
    limited_by: str = ""
    shared_amount: Optional[int] = None  # where others count against the limit too

    @property
    def against_limit(self) -> int:
        return self.amount if self.shared_amount is None else self.shared_amount

    def figure(self, amount: int) -> str:
        return units.size(amount) if self.name in IN_BYTES else f"{amount:,}"


def measure(target: Target, heap: Optional[Heap]) -> List[Resource]:
    """A plain core tells only of what is in memory."""
    ended, space = threads.unjoined(target), address_space(target)
    what = f"{units.plural(ended.threads, 'thread')}{f' of `{ended.function}`' if ended.function else ''} never joined"
    found = [
        *(_of_facts(target.facts) if target.facts else ()),
        Resource(
            UNJOINED,
            ended.threads,
            f"{what}, with {units.size(ended.stack_bytes)} of stacks" * bool(ended.threads),
        ),
        Resource(ADDRESS_SPACE, space.used, "", space.limit, space.limited_by),
    ]
    if heap:
        anonymous = mappings.find(heap)
        first = f"; the first is at {anonymous.lost[0][0]:#x}" if anonymous.lost else ""
        what = f"{units.size(anonymous.lost_bytes)} of anonymous memory outside malloc, to which nothing points{first}"
        found += [
            Resource(ANONYMOUS, anonymous.bytes),
            Resource(LOST_MAPPINGS, anonymous.lost_bytes, what * bool(first)),
        ]
    return found


def _of_facts(facts: ProcessFacts) -> List[Resource]:
    groups, limit = descriptors.groups(facts), facts.limits.get("open_files")
    dead = [group for group in groups if group.is_dead]
    found = [
        Resource(
            DESCRIPTORS,
            len(facts.open_files),
            _listed(groups),
            limit.soft if limit else None,
            "RLIMIT_NOFILE",
        ),
        Resource(DEAD_DESCRIPTORS, sum(group.descriptors for group in dead), _listed(dead)),
    ]
    limits = facts.surroundings.ceilings if facts.surroundings else []
    for name, amount in ((ceilings.THREADS, len(facts.threads)), (ceilings.MAPPINGS, None)):
        tightest = max(
            (each for each in limits if each.resource == name),
            key=lambda each: each.used / max(each.limit, 1),
            default=None,
        )
        if tightest:
            shared = tightest.used if amount else None
            found.append(
                Resource(name, amount or tightest.used, "", tightest.limit, tightest.limited_by, shared)
            )
        elif amount:
            found.append(Resource(name, amount))
    return found


def _listed(groups: Sequence[descriptors.Group]) -> str:
    large = [group for group in groups[:3] if 10 * group.descriptors >= groups[0].descriptors]
    return units.listed([f"{group.descriptors:,} {group.name}" for group in large])


def check_limits(resources: Sequence[Resource], problems: Problems) -> List[str]:
    """The names of those that are near theirs. The address space has a check of its own."""
    near = [
        each
        for each in resources
        if each.limit and each.against_limit >= _NEARLY_FULL * each.limit and each.name != ADDRESS_SPACE
    ]
    for each in near:
        is_full = each.against_limit >= (each.limit or 0)
        own = f", {each.amount:,} of them the daemon's" * (each.against_limit != each.amount)
        problems.find(
            "resource-exhausted" if is_full else "resource-low",
            ERROR if is_full else WARNING,
            f"{'out' if is_full else 'short'} of {each.name}: {each.against_limit:,} of the {each.limit:,} that "
            f"{each.limited_by} allows{own}" + f", with {each.mostly}" * bool(each.mostly),
            "A higher limit buys time. `leak-watch` shows whether they keep growing.",
            resource=each.name,
            amount=each.against_limit,
            limit=each.limit,
        )
    return [each.name for each in near]


def check(resources: Sequence[Resource], problems: Problems) -> bool:
    """Whether all is well."""
    near = check_limits(resources, problems)
    leaks = [each for each in resources if each.name in LEAKS and each.amount >= LEAKS[each.name][0]]
    for each in leaks:
        _, code, advice = LEAKS[each.name]
        if not (each.name == DEAD_DESCRIPTORS and DESCRIPTORS in near):
            problems.find(code, WARNING, f"the daemon keeps {each.mostly}", advice, amount=each.amount)
    return not (near or leaks)
