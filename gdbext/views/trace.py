"""`leak-trace`."""

import collections
from typing import Callable, Counter, Iterable, List, Optional, Sequence

from gdbext.base import console, units
from gdbext.control.interface import KILL_RISK
from gdbext.report import Column, Listing, Report, Row
from gdbext.tracing.breakpoints import PADDINGS
from gdbext.tracing.bursts import MOST_SAMPLES
from gdbext.tracing.folding import Fold
from gdbext.tracing.limits import BREAKPOINTS, PROBES, Limits
from gdbext.tracing.outcomes import Outcome
from gdbext.tracing.selection import LEAK, Choice
from gdbext.tracing.sites import CHAIN_LENGTH, Frame, Site
from gdbext.tracing.trace import Trace
from gdbext.views import target

_OPEN_SITES, _MOST_ROWS = 3, 10
_WIDEST_NAME = 48
_COLUMNS = (
    Column("number", "#", "id"),
    Column("lost", "LOST", "count", optional=True),
    Column("held", "HELD", "count", optional=True),
    Column("freed", "FREED", "count", optional=True),
    Column("calls", "CALLS", "count"),
    Column("block", "BLOCK", optional=True),
    Column("source", "AT", optional=True),
    Column("site", "ALLOCATED IN"),
)


def announce(trace: Trace, limits: Limits) -> None:
    assert trace.choice
    most = limits.samples or (MOST_SAMPLES if trace.method == BREAKPOINTS else 0)
    console.tell(
        f"tracing `{trace.choice.group.name}` ({_amount(trace.choice)}) for up to {units.duration(limits.seconds)}"
        f"{' or ' + units.plural(most, 'sample') if most else ''}. Ctrl-C ends it early."
    )
    if trace.method == PROBES:
        console.tell(
            f"this puts kernel probes on malloc, and slows the daemon by up to {limits.overhead:.0%} on average."
        )
        return
    if trace.why_no_probes:
        console.tell(f"it uses breakpoints, since {trace.why_no_probes}.")
    console.tell(
        f"this puts breakpoints in malloc, slows the daemon by up to about {limits.overhead:.0%}, and makes "
        f"each sampled block {PADDINGS[0]} bytes or so larger. {KILL_RISK}"
    )


def _amount(chosen: Choice) -> str:
    amount = units.amount(chosen.bytes, chosen.blocks)
    return f"{amount} lost" if chosen.group.kind == LEAK else amount


def show(trace: Trace, what: str, report: Report) -> None:
    chosen, outcomes = trace.choice, trace.outcomes
    report.stays_short = True  # hundreds of sites free all that they make
    if trace.target:
        target.show(trace.target, report)
        target.show_profile(trace.profile, report)
    report.summary.update(
        group=chosen and chosen.group.name,
        group_blocks=chosen and chosen.blocks,
        group_bytes=chosen and chosen.bytes,
        method=trace.method,
        ended_by=trace.ended_by,
        lost=None if outcomes is None else sum(outcome.lost for outcome in outcomes),
        held=None if outcomes is None else sum(outcome.held for outcome in outcomes),
        freed=None if outcomes is None else sum(outcome.freed for outcome in outcomes),
        unsure=None if outcomes is None else sum(outcome.unsure for outcome in outcomes),
        lost_events=trace.lost_events,
        windows=trace.windows,
        calls=trace.calls,
        matching_calls=trace.matching_calls,
        sampled=trace.sampled,
        traced_seconds=trace.timing.traced_seconds,
        watched_seconds=trace.timing.watched_seconds,
        overhead=trace.timing.overhead,
        pause_seconds=trace.pause_seconds,
    )
    report.table("stacks", ())
    report.table("sites", ())
    if trace.has_no_leak:
        report.say(f"Nothing was traced: {'`' + what + '` has no leak' if what else 'no block is lost'}.")
        report.say("For memory that grows but is still held, give a path from `heap-owners`.")
    if chosen:
        report.say(f"{chosen.group.name}: {_amount(chosen)} at the start", "heading")
    if trace.is_over:
        _show_stacks(trace, report)
        if trace.are_all_freed:
            report.say("Every sampled block was freed.", "clean")
        _say_cost(trace, report)


def _show_stacks(trace: Trace, report: Report) -> None:
    """With no fates, the stacks themselves; otherwise their sites."""
    outcomes = trace.outcomes
    sites = trace.sites if outcomes is None else [outcome.site for outcome in outcomes]
    stacks = report.table("stacks", _COLUMNS if sites and outcomes is None else (), first_rows=_MOST_ROWS)
    stacks.extend(_row(n + 1, site, outcomes[n] if outcomes else None) for n, site in enumerate(sites))
    for number, site in enumerate(sites if outcomes is None else (), 1):
        report.blocks.append(Listing(f"Stack {number}", _stack_lines(site.frames), number <= _OPEN_SITES))
    telling = sum(fold.first.is_telling for fold in trace.folds)
    rows = report.table("sites", _COLUMNS if trace.folds else (), first_rows=min(max(telling, 3), _MOST_ROWS))
    for number, fold in enumerate(trace.folds, 1):
        rows.append(_site_row(number, fold))
        report.blocks.append(
            Listing(f"Site {number}", _site_lines(fold), number <= min(telling, _OPEN_SITES))
        )


def _site_row(number: int, fold: Fold) -> Row:
    first = fold.first
    return {
        "number": number,
        **{key: sum(getattr(each, key) for each in fold.all) for key in ("lost", "held", "freed", "unsure")},
        "calls": sum(each.site.calls for each in fold.all),
        "block": first.block,
        "owner": first.owner,
        "in_group": any(each.in_group for each in fold.all),
        "site": fold.name,
        "function": first.site.own_frames[0].function,
        "source": first.site.own_frames[0].source,
        "stacks": sorted([*fold.own, *fold.parts]),
    }


def _site_lines(fold: Fold) -> List[str]:
    """Its first stack as far as the others agree, and then where they part."""
    frames, shared = fold.first.site.frames, fold.shared
    callers = _tally(fold.own.values(), lambda each: _chain(each.site.own_frames[len(shared) :]))
    if callers[1:]:
        lines = [*_stack_lines(frames[: frames.index(shared[-1]) + 1]), "called from", *callers]
    else:
        lines = _stack_lines(frames)
    parts = _tally(fold.parts.values(), lambda each: f"{each.block}, from {_chain(each.site.own_frames[:1])}")
    return lines + ["lost with them"] * bool(parts) + parts


def _chain(frames: Sequence[Frame]) -> str:
    first = frames[0].name + f" ({frames[0].source})" * bool(frames[0].source) if frames else "nowhere else"
    return " < ".join([first, *(frame.name for frame in frames[1:CHAIN_LENGTH])])


def _tally(outcomes: Iterable[Outcome], name: Callable[[Outcome], str]) -> List[str]:
    counts: Counter[str] = collections.Counter()
    for each in outcomes:
        counts[name(each)] += each.lost or each.held or each.freed
    lines = [f"{count:7,}  {text}" for text, count in counts.most_common(_MOST_ROWS)]
    return lines + [f"{'':9}and {len(counts) - _MOST_ROWS:,} more"] * (len(counts) > _MOST_ROWS)


def _row(number: int, site: Site, outcome: Optional[Outcome]) -> Row:
    return {
        "number": number,
        "lost": outcome and outcome.lost,
        "held": outcome and outcome.held,
        "freed": outcome and outcome.freed,
        "unsure": outcome and outcome.unsure,
        "block": outcome and outcome.block,
        "owner": outcome and outcome.owner,
        "in_group": bool(outcome and outcome.in_group),
        "calls": site.calls,
        "sampled": site.sampled,
        "addresses": list(map(hex, outcome.addresses if outcome else ())),
        "site": site.name,
        "function": site.own_frames[0].function,
        "source": site.own_frames[0].source,
        "frames": [
            {"function": function, "file": file, "line": line, "module": module, "offset": hex(offset)}
            for function, file, line, module, offset in site.frames
        ],
    }


def _stack_lines(frames: Sequence[Frame]) -> List[str]:
    width = min(max(len(frame.name) for frame in frames), _WIDEST_NAME)
    return [f"{frame.name:{width}}  {frame.source or frame.module or ''}" for frame in frames]


def _say_cost(trace: Trace, report: Report) -> None:
    traced, watched, overhead = trace.timing
    report.say(
        f"Watched for {min(watched / max(traced, 0.001), 1):.0%} of {units.duration(traced)}: "
        f"{units.plural(trace.calls, 'allocation')}, {trace.matching_calls:,} of a matching size, "
        f"{trace.sampled:,} sampled."
    )
    report.say(
        f"Overhead: {overhead:.1%} of that time; the longest pause was "
        f"{units.duration(trace.pause_seconds)}. No {'probe' if trace.method == PROBES else 'breakpoint'} is left."
    )
