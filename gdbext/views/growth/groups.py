"""What `leak-diff` and `leak-watch` both report: the totals and the groups."""

from typing import Dict, Optional

from gdbext.base import units
from gdbext.growth import trend
from gdbext.growth.census import NOTHING, Census
from gdbext.growth.classify import Growth, Judged
from gdbext.report import Column, Report, Row, Table

_FIRST_ROWS = 10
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
    return {
        **census.load,
        "rss_bytes": census.rss_bytes,
        "used_bytes": census.used_bytes,
        "leaked_bytes": census.leaked_bytes,
        "reachable_bytes": census.reachable_bytes,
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
    tables = [("attribute", growth.attributes)] * bool(growth.new.attributes and growth.old.attributes)
    for noun, groups in (*tables, ("owner", growth.owners), ("type", growth.types)):
        columns = [
            Column("bytes_change", "CHANGE", "bytes-change"),
            Column("bytes_per_hour", "PER HOUR", "bytes-change", optional=True),
            Column("blocks_change", "BLOCKS", "change"),
            Column("bytes", "NOW", "bytes"),
            *([Column("curve", "CURVE"), Column("trend", "TREND")] if with_trend else []),
            Column("verdict", "WHY", optional=True) if noun != "type" else Column("state", "STATE"),
            Column("name", noun.upper()),
        ]
        rows = report.table(f"{noun}s", columns, f"By {noun}", f"No {noun} changed in size.", _FIRST_ROWS)
        rows += [_row(growth, group, with_trend, noun != "type") for group in groups]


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
