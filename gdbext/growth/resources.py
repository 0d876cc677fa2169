"""How descriptors, threads and mappings changed between censuses."""

from typing import List, NamedTuple

from gdbext.base.problems import NOTE, WARNING, Problems
from gdbext.growth import trend
from gdbext.growth.classify import Growth
from gdbext.resources import usage
from gdbext.resources.usage import Resource

_LEAST_COUNT, _LEAST_BYTES = 8, 4 << 20
# Growth of the first is told as that of the second, if that grew too.
_EXPLAINED_BY = {
    usage.DESCRIPTORS: usage.DEAD_DESCRIPTORS,
    usage.ANONYMOUS: usage.LOST_MAPPINGS,
    usage.MAPPINGS: usage.UNJOINED,
}


class Change(NamedTuple):
    latest: Resource
    amounts: List[int]
    is_steady: bool

    @property
    def change(self) -> int:
        return self.amounts[-1] - self.amounts[0]

    @property
    def is_notable(self) -> bool:
        return self.change >= (_LEAST_BYTES if self.latest.name in usage.IN_BYTES else _LEAST_COUNT)


def changes(growth: Growth) -> List[Change]:
    """Over the censuses that have each: those of 1.0.0 have none, and a plain core few."""
    found = []
    for latest in growth.new.resources:
        seen = [
            (time, each.amount)
            for time, census in zip(growth.times, growth.censuses)
            for each in census.resources
            if each.name == latest.name
        ]
        times, amounts = [time for time, _ in seen], [amount for _, amount in seen]
        if len(seen) > 1:
            found.append(Change(latest, amounts, trend.steady_since(times, amounts) is not None))
    return found


def record(growth: Growth, problems: Problems) -> None:
    usage.check_limits(growth.new.resources, problems)
    grown = {each.latest.name: each for each in changes(growth) if each.is_notable}
    follows_load = bool(growth.load) and growth.load[-1] > growth.load[0]
    for name, each in grown.items():
        if name == usage.ADDRESS_SPACE or _EXPLAINED_BY.get(name) in grown:
            continue
        latest = each.latest
        # Between two looks, more connections or threads may just be more work; more memory outside malloc seldom is.
        is_lasting = each.is_steady or (name == usage.ANONYMOUS and len(each.amounts) < trend.FEWEST_SAMPLES)
        limit = (
            f", of the {latest.figure(latest.limit)} that {latest.limited_by} allows" if latest.limit else ""
        )
        problems.find(
            "resource-growth",
            WARNING if name in usage.LEAKS or (is_lasting and not follows_load) else NOTE,
            f"{name} grew {'steadily ' * each.is_steady}from {latest.figure(each.amounts[0])} to "
            f"{latest.figure(latest.amount)}{limit}" + f": {latest.mostly}" * bool(latest.mostly),
            usage.LEAKS[name][2]
            if name in usage.LEAKS
            else "That is a leak unless it goes back when the work does.",
            name=name,
            change=each.change,
        )
