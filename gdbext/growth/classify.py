"""Why each group grew: it leaks, it follows the daemon's load, or something keeps it."""

from typing import List, NamedTuple, Optional, Sequence

from gdbext.growth import series, trend
from gdbext.growth.census import FOR_EVER, FREE_LIST, NOTHING, ORDINARY, THREAD, Census
from gdbext.growth.series import Series

LEAK, LOAD, RETAINED, BUSY, SPARE = "leak", "load", "retained", "busy", "spare"

NOTABLE_BYTES = 64_000
# A stale pointer can hide an old loss from one look and not from the next, so a few blocks prove nothing.
_MANY_BLOCKS, _SEVERAL_BLOCKS, _SEVERAL_BLOCKS_BYTES = 20, 3, 4000
# One more job may cost a group twice what each did before, but within these bounds.
_LEAST_PER_JOB, _MOST_PER_JOB = 32_000, 1_000_000
_PER_FIRST_JOB, _PER_JOB_IN_A_TABLE = 250_000, 4000
_LEAST_CORRELATION = 0.8
# Reachable growth raises an alarm from this size or share of the heap. Two looks prove less than a trend.
_LARGE_BYTES, _STEADY_SHARE, _SUDDEN_SHARE = 1_000_000, 0.05, 0.25
_WARM_UP_SECONDS = 3600


class Judged(NamedTuple):
    series: Series
    verdict: str  # "" unless it grew notably
    steady_since: Optional[int]  # the index of a census
    bytes_per_hour: Optional[int]

    @property
    def grown_bytes(self) -> int:
        """Since it began to grow steadily, if it does."""
        return self.series.bytes[-1] - self.series.bytes[self.steady_since or 0]

    @property
    def is_steady(self) -> bool:
        return self.steady_since is not None

    @property
    def grown_blocks(self) -> int:
        return self.series.blocks[-1] - self.series.blocks[self.steady_since or 0]

    @property
    def is_sure_leak(self) -> bool:
        if self.verdict != LEAK:
            return False
        if self.grown_blocks >= _SEVERAL_BLOCKS and (
            self.is_steady or self.grown_bytes >= _SEVERAL_BLOCKS_BYTES
        ):
            return True
        return self.grown_blocks >= _MANY_BLOCKS or self.grown_bytes >= NOTABLE_BYTES


class Growth:
    """Two or more censuses of one program, oldest first. `seconds` is from the first to the last, if known."""

    def __init__(self, censuses: Sequence[Census], seconds: Optional[float]) -> None:
        self.censuses = censuses
        self.old, self.new = censuses[0], censuses[-1]
        self.seconds = seconds
        self.times = [census.taken_at for census in censuses]
        self.knows_leaks = self.old.leaked_bytes is not None and self.new.leaked_bytes is not None
        shared = [name for name in self.new.load if all(name in census.load for census in censuses)]
        self.loads = {name: [census.load[name] for census in censuses] for name in shared}
        self.load_name = "jobs" if "jobs" in shared else shared[0] if shared else ""
        self.load = self.loads.get(self.load_name, [])
        owners = series.disjoint(series.aligned([census.owners for census in censuses]), self._stands_out)
        self.owners = self._changed(owners)
        self.types = self._changed(series.aligned([census.types for census in censuses]))
        attributes = [census.attributes for census in censuses if census.attributes]
        self.attributes = (
            self._changed(series.aligned(attributes)) if len(attributes) == len(censuses) else []
        )

    def _changed(self, every: Sequence[Series]) -> List[Judged]:
        judged = (self.judge(each) for each in every if min(each.bytes) != max(each.bytes))
        changed = (each for each in judged if each.series.change or each.is_steady)
        return sorted(changed, key=lambda each: (-each.grown_bytes, each.series.name))

    def _stands_out(self, path: Series, root: Series) -> bool:
        """Such as one field that grows steadily, in records whose number rises and falls by far more."""
        if len(self.times) < trend.FEWEST_SAMPLES or max(path.bytes) - min(path.bytes) < NOTABLE_BYTES:
            return False
        own, whole = self.judge(path), self.judge(root)
        return (own.is_steady, own.verdict) == (True, RETAINED) != (whole.is_steady, whole.verdict)

    def is_warming_up(self, group: Judged) -> bool:
        """Threads, arenas and caches multiply for a while whenever a daemon gets busy."""
        return self.times[-1] - self.times[group.steady_since or 0] < _WARM_UP_SECONDS

    def is_alarming(self, group: Judged) -> bool:
        if group.verdict != RETAINED:
            return group.is_sure_leak
        if group.series.held_by == ORDINARY:
            return False
        if group.is_steady:
            is_large = group.grown_bytes >= min(_LARGE_BYTES, _STEADY_SHARE * self.old.used_bytes)
            return is_large or not self.is_warming_up(group)
        if len(self.times) >= trend.FEWEST_SAMPLES or not self.load:
            return False
        # Memory that only passed to another owner leaves the total as it was.
        is_new = (
            2 * (self.new.used_bytes - self.old.used_bytes) > group.grown_bytes
            or self.load[-1] < self.load[0]
        )
        return is_new and group.grown_bytes >= max(_LARGE_BYTES, _SUDDEN_SHARE * self.old.used_bytes)

    def per_hour(self, change: int) -> Optional[int]:
        return round(change * 3600 / self.seconds) if self.seconds else None

    def judge(self, group: Series) -> Judged:
        since = trend.steady_since(self.times, group.bytes)
        if since is None:
            rate = self.per_hour(group.change)
        else:
            rate = round(3600 * trend.slope(self.times[since:], group.bytes[since:]))
        return Judged(group, self._verdict(group, since), since, rate)

    def _verdict(self, group: Series, steady_since: Optional[int]) -> str:
        first = steady_since or 0
        grown = group.bytes[-1] - group.bytes[first]
        if group.held_by == NOTHING:
            return LEAK if grown > 0 and self._is_leaking(group, first) else ""
        if grown < NOTABLE_BYTES:
            return ""
        if group.held_by == FREE_LIST:
            return SPARE
        if group.held_by not in (FOR_EVER, ORDINARY) and _follows(
            group.bytes[first:], group.blocks[first:], self.load[first:]
        ):
            return LOAD
        return BUSY if group.held_by == THREAD and steady_since is None else RETAINED

    def _is_leaking(self, group: Series, first: int) -> bool:
        before, after = self.censuses[first].leaked_bytes, self.new.leaked_bytes
        # Lost blocks are named by guesses, and a group that only got another name leaves the total as it was.
        return (
            before is not None
            and after is not None
            and 2 * (after - before) > group.bytes[-1] - group.bytes[first]
        )


def _follows(sizes: Sequence[int], blocks: Sequence[int], load: Sequence[int]) -> bool:
    added = load[-1] - load[0] if load else 0
    if added <= 0 or trend.correlation(sizes, load) < _LEAST_CORRELATION:
        return False
    if 2 * (blocks[-1] - blocks[0]) < added:  # no job has a block of its own here, so it is a table at most
        each = _PER_JOB_IN_A_TABLE
    elif load[0]:
        each = min(max(2 * sizes[0] // load[0], _LEAST_PER_JOB), _MOST_PER_JOB)
    else:
        each = _PER_FIRST_JOB
    return sizes[-1] - sizes[0] <= added * each
