"""`leak-watch`: what it has seen so far, as a report, as curves to draw, and as a line for each sample."""

from typing import Iterator, List, Optional, Sequence, Set

from gdbext.base import units
from gdbext.base.problems import NOTE, Finding
from gdbext.growth import classify, forecast
from gdbext.growth.assessment import Assessment
from gdbext.growth.census import Census
from gdbext.growth.classify import Growth
from gdbext.growth.forecast import Outlook
from gdbext.growth.watch import Course
from gdbext.report import Chart, Curve, Report
from gdbext.views.growth import groups, resources

_MOST_GROUP_CHARTS = 8
_TONES = {classify.LEAK: "error", classify.RETAINED: "warning", classify.LOAD: "busy"}


def show_target(latest: Census, report: Report) -> None:
    """As much of it as a file of samples holds."""
    report.target.update(kind="process", host=None, pid=latest.pid, program=latest.program)


def title(report: Report) -> str:
    return f"Growth of {report.target.get('program') or 'a daemon'}"


def show(seen: Assessment, report: Report) -> None:
    report.summary.update(
        samples=seen.samples,
        missed_samples=None,
        ended=None,
        room_bytes=seen.room and seen.room.bytes,
        room_limit=seen.room and seen.room.limit,
        remaining_seconds=None,
        growth_bytes_per_hour=None,
    )
    growth = seen.growth
    if growth is None:
        return
    first, last = growth.old.taken_at, growth.new.taken_at
    report.say(
        f"{growth.new.program}, pid {growth.new.pid}: {seen.samples:,} samples from "
        f"{units.clock(first)} to {units.clock(last)} ({units.duration(last - first)})"
    )
    groups.show_totals(growth, report)
    groups.show_groups(growth, report, with_trend=True)
    resources.show(growth, report)
    if seen.outlook:
        _show_outlook(growth, seen.outlook, report)


def _show_outlook(growth: Growth, outlook: Outlook, report: Report) -> None:
    room, ahead = outlook
    if ahead is None:
        report.say(
            f"The daemon has {forecast.describe_room(room)}, and no lasting growth of its memory that would use it up."
        )
        return
    report.summary.update(remaining_seconds=round(ahead.seconds), growth_bytes_per_hour=ahead.bytes_per_hour)
    if not ahead.is_soon:  # or it is a finding
        report.say(f"At {forecast.describe(growth, room, ahead)}.")


def show_course(course: Course, report: Report) -> None:
    report.summary.update(ended=course.ended or None, missed_samples=course.missed_samples)


def progress_line(census: Census, previous: Optional[Census]) -> str:
    now, before = groups.figures(census), groups.figures(previous) if previous else {}
    parts = [f"{count:,} {name}" for name, count in census.load.items()][:1]
    for key, label in (("rss_bytes", "resident"), ("used_bytes", "in use"), ("leaked_bytes", "leaked")):
        size, earlier = now[key], before.get(key)
        if size is not None:
            change = 0 if earlier is None else size - earlier
            parts.append(
                f"{units.size(size)} {label}" + (f" ({units.signed_size(change)})" if change else "")
            )
    return f"{units.clock(census.taken_at)[-8:]}  {', '.join(parts)}"


class Announcer:
    """Gives each warning once, when it first arises, as the report may be days away."""

    def __init__(self) -> None:
        self._announced: Set[object] = set()

    def new_lines(self, findings: Sequence[Finding]) -> Iterator[str]:
        for finding in findings:
            key = finding.code, finding.details.get("name")
            if finding.severity != NOTE and key not in self._announced:
                self._announced.add(key)
                yield f"{finding.severity}: {finding.message}"


def charts(growth: Growth) -> List[Chart]:
    figures = [groups.figures(census) for census in growth.censuses]
    totals = [
        Curve(label, tone, [each[key] for each in figures])
        for key, label, tone in (
            ("rss_bytes", "resident", "off"),
            ("used_bytes", "heap in use", "busy"),
            ("leaked_bytes", "leaked", "error"),
        )
    ]
    drawn = [Chart("Memory", growth.times, totals, is_wide=True)]
    if growth.load:
        curve = Curve(growth.load_name, "idle", growth.load)
        drawn.append(Chart("Load", growth.times, [curve], is_bytes=False))
    grown = (group for group in growth.owners if group.verdict)
    ranked = sorted(grown, key=lambda group: group.verdict != classify.LEAK and not group.is_steady)
    for group in ranked[:_MOST_GROUP_CHARTS]:
        label = group.verdict + ", steady" * group.is_steady
        curve = Curve(label, _TONES.get(group.verdict, "off"), group.series.bytes)
        drawn.append(Chart(group.series.name, growth.times, [curve]))
    return drawn
