"""How long the daemon can go on growing."""

import contextlib
from typing import List, NamedTuple, Optional

from gdbext.base import units
from gdbext.base.errors import UsageError
from gdbext.base.problems import NOTE, WARNING, Problems
from gdbext.growth import classify
from gdbext.growth.census import GLOBAL, Room
from gdbext.growth.classify import Growth, Judged
from gdbext.growth.series import Series
from gdbext.linux import memory_budget, process_facts, procfs

_LIMITS = {"host": "on this host", "cgroup": "in its cgroup", "address-space": "in its address space"}
_SOON = 7 * 86400
_NEVER = 3650 * 86400
_NOTABLE_RSS_BYTES = 16_000_000


class Forecast(NamedTuple):
    seconds: float
    bytes_per_hour: int
    is_load: bool

    @property
    def is_soon(self) -> bool:
        return self.seconds < _SOON


class Outlook(NamedTuple):
    room: Room
    forecast: Optional[Forecast]  # None if no lasting growth would use the room up


def room_of(pid: int) -> Optional[Room]:
    """The tightest limit. A daemon that lives in swap, or is throttled past `memory.high`, is as good as down."""
    with contextlib.suppress(UsageError):
        thread = procfs.live_thread(pid)
        rooms = [
            Room(memory_budget.host_room().once_written, "host"),
            *(Room(room.once_written, "cgroup") for room in memory_budget.Cgroups(pid).rooms()),
        ]
        limit = process_facts.limits_of(thread)["address_space"].soft or 1 << 64
        mapped = procfs.kilobytes(procfs.status(thread).get("VmSize"))
        tightest = min(
            [*rooms, Room(min(limit, 1 << 8 * procfs.arch(thread).word) - mapped, "address-space")]
        )
        return tightest._replace(bytes=max(tightest.bytes, 0))
    return None


def outlook(growth: Growth, has_alarming_group: bool, problems: Problems) -> Optional[Outlook]:
    """None if the daemon's room is not known."""
    used = _total(growth, [census.used_bytes for census in growth.censuses])
    resident = _total(growth, [census.rss_bytes or 0 for census in growth.censuses])
    outside = _record_growth_outside_blocks(growth, resident, problems)
    room = growth.new.room
    if room is None:
        return None
    heap_room = room.bytes + growth.new.free_bytes  # malloc fills its free chunks first
    # Under a load that rises and falls, the totals may hide a leak that its group shows.
    rates = [(heap_room, sum(g.bytes_per_hour or 0 for g in growth.owners if growth.is_alarming(g)), False)]
    for space, total in [(heap_room, used)] + [(room.bytes, resident)] * (outside != NOTE):
        if total.is_steady and (total.verdict == classify.LOAD or growth.is_alarming(total)):
            rates.append((space, total.bytes_per_hour or 0, total.verdict == classify.LOAD))
    forecasts = [Forecast(3600 * space / rate, rate, is_load) for space, rate, is_load in rates if rate > 0]
    # A queue stops filling, and a leak does not.
    first = min(forecasts, key=lambda forecast: (forecast.is_load, forecast.seconds), default=None)
    if first and first.is_soon:
        has_cause = has_alarming_group or outside == WARNING
        problems.find(
            "memory-running-out",
            WARNING if has_cause and not first.is_load else NOTE,
            f"at {describe(growth, room, first)}",
            "Plan a restart before then, and keep a `gdbext snapshot` from just before it.",
            remaining_seconds=round(first.seconds),
        )
    return Outlook(room, first)


def describe_room(room: Room) -> str:
    return f"{units.size(room.bytes)} left {_LIMITS.get(room.limit, '')}"


def describe(growth: Growth, room: Room, forecast: Forecast) -> str:
    seconds, rate, is_load = forecast
    when = "more than 10 years"
    if seconds < _NEVER:
        when = f"{units.duration(seconds)}, until {units.clock(growth.new.taken_at + seconds)[:-3]}"
    proviso = f", if the {growth.load_name} keep rising" * is_load
    return f"{units.size(rate)} an hour, the {describe_room(room)} will last {when}{proviso}"


def _total(growth: Growth, sizes: List[int]) -> Judged:
    return growth.judge(Series("", GLOBAL, "", sizes, sizes))


def _record_growth_outside_blocks(growth: Growth, resident: Judged, problems: Problems) -> str:
    """Returns the finding's severity, or "" if there is none."""
    first = growth.censuses[resident.steady_since or 0]
    in_blocks = growth.new.used_bytes - first.used_bytes
    unexplained = resident.grown_bytes - max(in_blocks, 0)
    if not resident.is_steady or resident.verdict == classify.LOAD:
        return ""
    if unexplained < max(_NOTABLE_RSS_BYTES, resident.grown_bytes / 2):
        return ""
    severity = WARNING
    if growth.new.free_bytes - first.free_bytes > unexplained / 2:
        cause, advice = "free chunks that malloc keeps", "That is fragmentation; `heap-summary` shows it."
        if growth.is_warming_up(resident):
            severity, advice = NOTE, "Each thread's arena fills up at first. Watch for an hour or more."
    else:
        cause = "not in the heap's blocks"
        advice = "Look for threads that nobody joins, and for mappings that grow, with `pmap -x PID`."
    message = (
        f"resident memory grew steadily by {units.size(resident.grown_bytes)}, and most of that is {cause}"
    )
    details = {"bytes_change": resident.grown_bytes, "bytes_per_hour": resident.bytes_per_hour}
    problems.find("resident-growth", severity, message, advice, **details)
    return severity
