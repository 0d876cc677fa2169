"""What `leak-diff` and `leak-watch` both report: the totals, the groups, and the findings about them."""

from typing import Dict, Optional, Sequence

from gdbext.base import units
from gdbext.base.problems import NOTE, WARNING
from gdbext.growth import classify, trend
from gdbext.growth.census import NOTHING, Census
from gdbext.growth.classify import Growth, Judged
from gdbext.report import Column, Report, Row, Table

_FIRST_ROWS = 10
_MOST_FINDINGS = 20
_TOTALS_TITLES = ("", "BEFORE", "AFTER", "CHANGE", "PER HOUR")
_TOTALS = (
    ("rss_bytes", "resident"),
    ("used_bytes", "heap in use"),
    ("leaked_bytes", "  leaked"),
    ("reachable_bytes", "  reachable"),
    ("free_bytes", "heap free"),
)


def _signed_count(count: float) -> str:
    return f"{count:+,}" if count else "0"


def figures(census: Census) -> Dict[str, Optional[int]]:
    leaked = census.leaked_bytes
    return {
        **census.load,
        "rss_bytes": census.rss_bytes,
        "used_bytes": census.used_bytes,
        "leaked_bytes": leaked,
        "reachable_bytes": None if leaked is None else census.used_bytes - leaked,
        "free_bytes": census.free_bytes,
    }


def show_totals(growth: Growth, report: Report) -> None:
    old, new = figures(growth.old), figures(growth.new)
    change: Dict[str, Optional[int]] = dict.fromkeys(new)
    rates = dict(change)
    rows = []
    for key, label in (*((name, name.replace("_", " ")) for name in growth.loads), *_TOTALS):
        before, after = old[key], new[key]
        if before is None or after is None:
            continue
        change[key] = after - before
        rates[key] = rate = growth.per_hour(after - before)
        plain, signed = (
            ("{:,}".format, _signed_count) if key in growth.loads else (units.size, units.signed_size)
        )
        cells = (
            label,
            plain(before),
            plain(after),
            signed(after - before),
            "" if rate is None else signed(rate),
        )
        rows.append(dict(zip(_TOTALS_TITLES, cells)))
    report.summary.update(
        elapsed_seconds=growth.seconds and round(growth.seconds, 3),
        old={"taken_at": growth.old.taken_at, **old},
        new={"taken_at": growth.new.taken_at, **new},
        change=change,
        per_hour=rates,
    )
    # Its rows differ in their units, so it is for people alone; scripts have the summary.
    columns = [Column(title, title, "id" if title else "text", optional=True) for title in _TOTALS_TITLES]
    report.blocks.append(Table("", columns, rows, "", len(rows)))


def show_groups(growth: Growth, report: Report, with_trend: bool) -> None:
    for name, noun, groups in (("owners", "owner", growth.owners), ("types", "type", growth.types)):
        columns = [
            Column("bytes_change", "CHANGE", "bytes-change"),
            Column("bytes_per_hour", "PER HOUR", "bytes-change", optional=True),
            Column("blocks_change", "BLOCKS", "change"),
            Column("bytes", "NOW", "bytes"),
            *([Column("curve", "CURVE"), Column("trend", "TREND")] if with_trend else []),
            Column("verdict", "WHY", optional=True) if groups is growth.owners else Column("state", "STATE"),
            Column("name", noun.upper()),
        ]
        rows = report.table(name, columns, f"By {noun}", f"No {noun} changed in size.", _FIRST_ROWS)
        rows += [_row(growth, group, with_trend, groups is growth.owners) for group in groups]


def _row(growth: Growth, judged: Judged, with_trend: bool, with_verdict: bool) -> Row:
    group = judged.series
    lost = "leaked" if growth.knows_leaks else "unknown"
    row: Row = {
        "name": group.name,
        "state": lost if group.held_by == NOTHING else "reachable",
        "blocks": group.blocks[-1],
        "bytes": group.bytes[-1],
        "blocks_change": group.blocks[-1] - group.blocks[0],
        "bytes_change": group.change,
        "bytes_per_hour": judged.bytes_per_hour,
    }
    if with_verdict:
        row["verdict"] = judged.verdict or None
    if with_trend:
        row["trend"] = "steady" if judged.is_steady else "up" if group.change > 0 else "down"
        row["curve"] = trend.sketch(group.bytes)
    return row


def add_findings(growth: Growth, report: Report) -> None:
    _report_leaks(growth, report)
    retained = [group for group in growth.owners if group.verdict == classify.RETAINED]
    for group in retained[:_MOST_FINDINGS]:
        _report_retained(growth, group, report)
    followers = [group for group in growth.owners if group.verdict == classify.LOAD]
    grown = sum(group.series.change for group in followers)
    added = growth.load[-1] - growth.load[0] if growth.load else 0
    if grown > 0 and added > 0:
        message = (
            f"{units.size(grown)} of the growth came with {added:,} more {growth.load_name}, "
            f"{units.size(grown / added)} for each, and most of it is in {followers[0].series.name}"
        )
        advice = f"That is load, as long as it goes when the {growth.load_name} do."
        report.find("growth-follows-load", NOTE, message, advice, bytes_change=grown)


def _report_leaks(growth: Growth, report: Report) -> None:
    leaks = [group for group in growth.owners if group.verdict == classify.LEAK]
    for group in [group for group in leaks if group.is_sure_leak][:_MOST_FINDINGS]:
        blocks = f" in {units.plural(group.grown_blocks, 'block')}"
        advice = "`leak-scan` shows the lost blocks, and `leak-trace` finds the code that allocates them."
        message = f"the leak of {_grew(growth, group, blocks)}"
        report.find("leak-growing", WARNING, message, advice, **_details(group))
    small = sum(group.grown_bytes for group in leaks if not group.is_sure_leak)
    if small:
        message = f"{units.size(small)} more are lost in groups that grew by too few blocks to tell a trend"
        report.find("small-loss", NOTE, message, "Compare over a longer time.", bytes_change=small)


def _grew(growth: Growth, group: Judged, detail: str = "") -> str:
    text = (
        f"{group.series.name} grew {'steadily ' * group.is_steady}by {units.size(group.grown_bytes)}{detail}"
    )
    if group.steady_since:
        text += f" since {units.clock(growth.times[group.steady_since])}"
    return text if group.bytes_per_hour is None else f"{text} ({units.size(group.bytes_per_hour)} an hour)"


def _report_retained(growth: Growth, group: Judged, report: Report) -> None:
    first, message = group.steady_since or 0, _grew(growth, group)
    if growth.load:
        before, after = growth.load[first], growth.load[-1]
        went = f"stayed at {after:,}" if before == after else f"went from {before:,} to {after:,}"
        message += f", while the {growth.load_name} {went}"
    advice = "It is still reachable, so `leak-scan` does not list it. `heap-owners` shows what it holds."
    severity = WARNING if growth.is_alarming(group) else NOTE
    if group.is_steady:
        advice += " Watch for an hour or more, as it may be warming up." * (severity == NOTE)
    elif len(growth.times) >= trend.FEWEST_SAMPLES:
        advice += " The growth is not steady."
    else:
        advice += " `leak-watch` tells whether it goes on."
    code = "steady-growth" if group.is_steady else "retained-growth"
    report.find(code, severity, message, advice, **_details(group))


def _details(group: Judged) -> Row:
    return {
        "name": group.series.name,
        "bytes_change": group.grown_bytes,
        "bytes_per_hour": group.bytes_per_hour,
    }


def add_problems(census: Census, report: Report, prefix: str = "", skipped: Sequence[str] = ()) -> None:
    for message in census.damage:
        report.problems.damage("heap-corrupt", prefix + message)
    for gap in census.unchecked:
        if gap.code not in skipped:
            report.gap(gap.code, prefix + gap.message, gap.advice)
