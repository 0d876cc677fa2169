"""A set of usage counters, with the limits that are tested against them."""

from typing import Dict, Iterator, List, NamedTuple, Optional, Sequence, Tuple

from gdbext.base.lazy import lazy
from gdbext.base.problems import Damaged
from gdbext.cdata.records import Record
from gdbext.daemons.slurm.ctld.controller import Controller
from gdbext.daemons.slurm.ctld.limits import members

# The counters. The first three can be worked out from the jobs; the others follow the clock.
JOBS, SUBMITTED, TRES = "jobs", "submitted", "tres"
ACCRUING, WALL, MINUTES, RUN_MINUTES = "accruing", "wall", "minutes", "run_minutes"
NO_COUNTER = ""  # a limit on each job by itself
NODES = (TRES, "node")
_FIELDS = {
    JOBS: "used_jobs|grp_used_jobs|jobs",
    SUBMITTED: "used_submit_jobs|grp_used_submit_jobs|submit_jobs",
    TRES: "grp_used_tres|tres",
    ACCRUING: "accrue_cnt",
    WALL: "grp_used_wall",
    MINUTES: "usage_tres_raw",
    RUN_MINUTES: "grp_used_tres_run_secs|tres_run_secs",
}
# sacctmgr's name for each limit, its field, and its counter. A field that ends in _ctld has a number for each TRES.
Kinds = Sequence[Tuple[str, str, str]]
Counter = Tuple[str, str]  # one of the above, and the TRES or ""


class Limit(NamedTuple):
    name: str
    tres: str
    most: int
    counter: str
    used: Optional[int]

    @property
    def is_reached(self) -> bool:
        return self.used is not None and self.used >= self.most


def spelled(tres: str, count: int) -> str:
    """As sacctmgr takes it."""
    return f"{tres}={count}{'M' * (tres == 'mem')}"


class Tres:
    """The trackable resources, which came with 15.08."""

    def __init__(self, controller: Controller) -> None:
        self._controller = controller

    @lazy
    def names(self) -> List[str]:
        controller = self._controller
        if not controller.has_variable("assoc_mgr_tres_name_array"):
            return []
        array, count = controller.variable("assoc_mgr_tres_name_array"), controller.variable("g_tres_count")
        if array.number() and count.number() > self._room(array, ""):
            message = f"g_tres_count is {count.number():,}, which is more than there are names"
            raise Damaged("absurd-count", count.address, message)
        return [controller.memory.text(name) for name in array.numbers("", count.number())]

    def _room(self, record: Record, path: str) -> int:
        size = members.block_size(self._controller, record.number(path), "TRES array")
        return size // record.member(path).type.target.size

    def length(self, record: Record, path: str) -> int:
        """For a moment after a TRES is added, some arrays are still short."""
        return min(len(self.names), self._room(record, path)) if record.number(path, 0) else 0

    def read(self, record: Record, path: str) -> Dict[str, int]:
        length = self.length(record, path)
        return dict(zip(self.names, record.numbers(path, length))) if length else {}


class Ledger:
    def __init__(self, tres: Tres, settings: Record, kinds: Kinds, counters: Optional[Record]) -> None:
        self._tres, self._settings, self._kinds, self._counters = tres, settings, kinds, counters
        self.counts: Dict[Counter, int] = {}  # those that the jobs should add up to, but for zeros
        self.counts_nodes_once = bool(counters and counters.has("grp_node_bitmap|node_bitmap"))
        if counters:
            counts = {(kind, ""): counters.number(_FIELDS[kind], 0) for kind in (JOBS, SUBMITTED)}
            counts.update({(TRES, name): used for name, used in tres.read(counters, _FIELDS[TRES]).items()})
            self.counts = {counter: count for counter, count in counts.items() if count}

    @lazy
    def limits(self) -> List[Limit]:
        """Those that are set."""
        return [
            Limit(name, tres, most, counter, self._used(counter, tres))
            for name, field, counter in self._kinds
            for tres, most in self._values(field)
            if most is not None
        ]

    def _values(self, field: str) -> Iterator[Tuple[str, Optional[int]]]:
        if field.endswith("_ctld"):
            for tres, most in self._tres.read(self._settings, field).items():
                yield tres, members.if_set(most, 8)
        else:
            yield "", members.setting(self._settings, field)

    def _used(self, counter: str, tres: str) -> Optional[int]:
        record = self._counters
        if record is None or counter == NO_COUNTER or not record.has(_FIELDS[counter]):
            return None
        field = _FIELDS[counter]
        if counter == ACCRUING:
            return record.number(field)
        if counter == RUN_MINUTES:
            return self._tres.read(record, field).get(tres, 0) // 60
        if counter == WALL:
            return _minutes(record.member(field))
        if counter == MINUTES:
            seconds = dict(zip(self._tres.names, record.elements(field, self._tres.length(record, field))))
            return _minutes(seconds[tres]) if tres in seconds else None
        return self.counts.get((counter, tres), 0)


def _minutes(seconds: Record) -> Optional[int]:
    """From a double or a long double; None if it is no plausible time."""
    value = seconds.real()
    return int(value / 60) if 0 <= value < 2**64 else None
