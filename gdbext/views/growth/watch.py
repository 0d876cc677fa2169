"""What a watch has seen so far: as a report, and as curves to draw."""

from typing import List

from gdbext.base import units
from gdbext.base.problems import NOTE
from gdbext.growth import classify, forecast, trend
from gdbext.growth.classify import Growth
from gdbext.growth.history import History
from gdbext.report import Chart, Curve, Report
from gdbext.views.growth import groups

_MOST_GROUP_CHARTS = 8
_TONES = {classify.LEAK: "error", classify.RETAINED: "warning", classify.LOAD: "busy"}


def describe(history: History, report: Report) -> List[Chart]:
    censuses = history.censuses
    room = history.latest and history.latest.room
    report.summary.update(
        samples=history.samples,
        missed_samples=None,
        ended=None,
        room_bytes=room and room.bytes,
        room_limit=room and room.limit,
        remaining_seconds=None,
        growth_bytes_per_hour=None,
    )
    charts = []
    if len(censuses) > 1:
        seconds = censuses[-1].taken_at - censuses[0].taken_at
        growth = Growth(censuses, seconds if seconds > 0 else None)
        report.say(
            f"{growth.new.program}, pid {growth.new.pid}: {history.samples:,} samples from "
            f"{units.clock(growth.old.taken_at)} to {units.clock(growth.new.taken_at)} "
            f"({units.duration(seconds)})"
        )
        groups.show_totals(growth, report)
        groups.show_groups(growth, report, with_trend=True)
        groups.add_findings(growth, report)
        if len(censuses) >= trend.FEWEST_SAMPLES:
            forecast.show(growth, report)
        charts = _charts(growth)
    _add_caveats(history, report)
    return charts


def _add_caveats(history: History, report: Report) -> None:
    if history.latest:
        # One look that caught malloc halfway does not spoil a trend.
        groups.add_problems(history.latest, report, skipped=["heap-busy"])
    if history.samples < trend.FEWEST_SAMPLES:
        report.gap(
            "too-few-samples",
            f"a trend takes {trend.FEWEST_SAMPLES} samples, and this run of the daemon has {history.samples}",
            "Watch for longer. With -o FILE, the next watch goes on from this one.",
        )
    if history.earlier_samples:
        message = (
            f"left out {units.plural(history.earlier_samples, 'sample')} from before the daemon last restarted, "
            "or got its debug info"
        )
        report.find("earlier-run", NOTE, message, samples=history.earlier_samples)
    if history.damaged_lines:
        message = f"skipped {units.plural(history.damaged_lines, 'damaged line')} of the file"
        report.find("damaged-samples", NOTE, message, lines=history.damaged_lines)


def _charts(growth: Growth) -> List[Chart]:
    figures = [groups.figures(census) for census in growth.censuses]
    totals = [
        Curve(label, tone, [each[key] for each in figures])
        for key, label, tone in (
            ("rss_bytes", "resident", "off"),
            ("used_bytes", "heap in use", "busy"),
            ("leaked_bytes", "leaked", "error"),
        )
    ]
    charts = [Chart("Memory", growth.times, totals, is_wide=True)]
    if growth.load:
        curve = Curve(growth.load_name, "idle", growth.load)
        charts.append(Chart("Load", growth.times, [curve], is_bytes=False))
    grown = (group for group in growth.owners if group.verdict)
    ranked = sorted(grown, key=lambda group: group.verdict != classify.LEAK and not group.is_steady)
    for group in ranked[:_MOST_GROUP_CHARTS]:
        label = group.verdict + ", steady" * group.is_steady
        curve = Curve(label, _TONES.get(group.verdict, "off"), group.series.bytes)
        charts.append(Chart(group.series.name, growth.times, [curve]))
    return charts
