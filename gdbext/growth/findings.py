"""What `leak-diff` and `leak-watch` both find: groups that grow, and what spoilt a census."""

from typing import Sequence

from gdbext.base import units
from gdbext.base.problems import NOTE, WARNING, Details, Problems
from gdbext.growth import classify, resources, trend
from gdbext.growth.census import ORDINARY, Census
from gdbext.growth.classify import Growth, Judged

_MOST_FINDINGS, _MOST_ATTRIBUTES = 20, 3


def record_growth(growth: Growth, problems: Problems) -> bool:
    """Whether any of it is alarming."""
    _record_leaks(growth, problems)
    attributes = [group for group in growth.attributes if group.verdict == classify.RETAINED][
        :_MOST_ATTRIBUTES
    ]
    for group in attributes:
        severity = WARNING if growth.is_alarming(group) else NOTE
        advice = "`condor-check` says which jobs have it, and whose they are."
        message = f"attribute {_grew(growth, group)}"
        problems.find("attribute-growth", severity, message, advice, **_details(group))
    retained = [group for group in growth.owners if group.verdict == classify.RETAINED][:_MOST_FINDINGS]
    for group in retained:
        _record_retained(growth, group, problems)
    _record_load(growth, problems)
    resources.record(growth, problems)
    return any(group.is_sure_leak for group in growth.owners) or any(
        map(growth.is_alarming, retained + attributes)
    )


def _record_load(growth: Growth, problems: Problems) -> None:
    followers = [group for group in growth.owners if group.verdict == classify.LOAD]
    grown = sum(group.series.change for group in followers)
    added = growth.load[-1] - growth.load[0] if growth.load else 0
    if grown > 0 and added > 0:
        message = (
            f"{units.size(grown)} of the growth came with {added:,} more {growth.load_name}, "
            f"{units.size(grown / added)} for each, and most of it is in {followers[0].series.name}"
        )
        if growth.attributes and 2 * growth.attributes[0].series.change > grown:
            message += f", as attribute {growth.attributes[0].series.name}"
        advice = f"That is load, as long as it goes when the {growth.load_name} do."
        problems.find("growth-follows-load", NOTE, message, advice, bytes_change=grown)


def _record_leaks(growth: Growth, problems: Problems) -> None:
    leaks = [group for group in growth.owners if group.verdict == classify.LEAK]
    for group in [group for group in leaks if group.is_sure_leak][:_MOST_FINDINGS]:
        blocks = f" in {units.plural(group.grown_blocks, 'block')}"
        advice = "`leak-scan` shows the lost blocks, and `leak-trace` finds the code that allocates them."
        message = f"the leak of {_grew(growth, group, blocks)}"
        problems.find("leak-growing", WARNING, message, advice, **_details(group))
    small = sum(group.grown_bytes for group in leaks if not group.is_sure_leak)
    if small:
        message = f"{units.size(small)} more are lost in groups that grew by too few blocks to tell a trend"
        problems.find("small-loss", NOTE, message, "Compare over a longer time.", bytes_change=small)


def _grew(growth: Growth, group: Judged, detail: str = "") -> str:
    text = (
        f"{group.series.name} grew {'steadily ' * group.is_steady}by {units.size(group.grown_bytes)}{detail}"
    )
    if group.steady_since:
        text += f" since {units.clock(growth.times[group.steady_since])}"
    return text if group.bytes_per_hour is None else f"{text} ({units.size(group.bytes_per_hour)} an hour)"


def _record_retained(growth: Growth, group: Judged, problems: Problems) -> None:
    first, message = group.steady_since or 0, _grew(growth, group)
    if growth.load:
        before, after = growth.load[first], growth.load[-1]
        went = f"stayed at {after:,}" if before == after else f"went from {before:,} to {after:,}"
        message += f", while the {growth.load_name} {went}"
    advice = "It is still reachable, so `leak-scan` does not list it. `heap-owners` shows what it holds."
    severity = WARNING if growth.is_alarming(group) else NOTE
    if group.series.held_by == ORDINARY:
        advice = "It never shrinks, but this much is ordinary."
    elif group.is_steady:
        advice += " Watch for an hour or more, as it may be warming up." * (severity == NOTE)
    elif len(growth.times) >= trend.FEWEST_SAMPLES:
        advice += " The growth is not steady."
    else:
        advice += " `leak-watch` tells whether it goes on."
    code = "steady-growth" if group.is_steady else "retained-growth"
    problems.find(code, severity, message, advice, **_details(group))


def _details(group: Judged) -> Details:
    return {
        "name": group.series.name,
        "bytes_change": group.grown_bytes,
        "bytes_per_hour": group.bytes_per_hour,
    }


def record_flaws(census: Census, problems: Problems, prefix: str = "", skipped: Sequence[str] = ()) -> None:
    for message in census.damage:
        problems.damage("heap-corrupt", prefix + message)
    for gap in census.unchecked:
        if gap.code not in skipped:
            problems.gap(gap.code, prefix + gap.message, gap.advice)
