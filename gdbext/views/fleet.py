"""fleet: one line for the whole of it, the map, and then each cause with its nodes."""

import collections
from typing import Counter, List

from gdbext.base import units
from gdbext.daemons.slurm.common import hostlist
from gdbext.fleet import outcomes
from gdbext.fleet.outcomes import CLEAN, INCOMPLETE, Group
from gdbext.report import Column, Report, Tile, TileMap

_COLUMNS = (
    Column("count", "COUNT", "count"),
    Column("verdict", "VERDICT"),
    Column("nodes", "NODES"),
    Column("signature", "SIGNATURE", optional=True),
)
_WITHOUT_REPORT = {
    outcomes.UNREACHABLE: (
        "node-unreachable",
        "could not be reached",
        "See whether it is up, and takes your key.",
    ),
    outcomes.FAILED: ("node-failed", "gave no report", "Run the command there, or `gdbext doctor`."),
    outcomes.SLOW: (
        "node-slow",
        "did not answer in time",
        "It may be stuck itself. --timeout allows longer.",
    ),
    outcomes.MISSING: ("node-missing", "has no saved report", ""),
    outcomes.INTERRUPTED: ("node-interrupted", "had not answered when fleet was interrupted", ""),
}
_LONGEST_NODE_SET = 200


def show(groups: List[Group], report: Report) -> None:
    counts: Counter[str] = collections.Counter()
    for outcome, nodes in groups:
        counts[outcome.verdict] += len(nodes)
    report.summary.update(
        nodes=sum(counts.values()),
        verdict=groups[0].outcome.verdict,
        outcomes={verdict: counts[verdict] for verdict in outcomes.WORST_FIRST},
    )
    folded = [hostlist.compress(group.nodes) for group in groups]
    _say_headline(groups[0], folded[0], counts, report)
    rows = report.table("groups", _COLUMNS)
    for (outcome, nodes), names in zip(groups, folded):
        has_report = outcome.verdict not in _WITHOUT_REPORT
        rows.append(
            {
                "verdict": outcome.verdict,
                "signature": (has_report and outcome.signature) or None,
                "nodes": names,
                "count": len(nodes),
                "example": nodes[0],
                "message": outcome.cause["message"] if outcome.cause else outcome.headline,
            }
        )
        _show_cause(Group(outcome, nodes), names, report)


def _brief(names: str, count: int) -> str:
    return names if len(names) <= _LONGEST_NODE_SET else f"{names[:_LONGEST_NODE_SET]}... ({count:,} nodes)"


def _say_headline(worst: Group, names: str, counts: Counter[str], report: Report) -> None:
    outcome, nodes = worst
    if outcome.verdict == CLEAN:
        report.say(f"No problem found on {units.plural(len(nodes), 'node')}.", "clean")
        return
    if outcome.verdict in _WITHOUT_REPORT:
        what = outcome.verdict
    else:
        what = (outcome.headline or (outcome.cause or {}).get("message") or outcome.verdict).rstrip(".")
    rest = counts - collections.Counter({outcome.verdict: len(nodes)})
    others = [
        f"{rest[each]:,}{' more' * (each == outcome.verdict)} {'with findings' if each == outcomes.FINDINGS else each}"
        for each in outcomes.WORST_FIRST
        if rest[each] or each == CLEAN
    ]
    mood = "error" if outcome.cause and "severity" in outcome.cause else "warning"
    report.say(f"{_brief(names, len(nodes))}: {what}; {', '.join(others)}", mood)


def _show_cause(group: Group, names: str, report: Report) -> None:
    (verdict, signature, said, cause), nodes = group
    who = _brief(names, len(nodes))
    example = f"{who}, as on {nodes[0]}" if nodes[1:] else who
    if verdict in _WITHOUT_REPORT:
        code, what, advice = _WITHOUT_REPORT[verdict]
        report.gap(code, f"{who} {what}" + f": {said}" * bool(said), advice)
    elif cause and "severity" in cause:
        details = {"nodes": names, "count": len(nodes), "signature": signature}
        report.find(
            cause["code"], cause["severity"], f"{example}: {cause['message']}", cause["advice"], **details
        )
    elif verdict != CLEAN:
        cause = cause or {"message": "its report gives no reason", "advice": ""}
        report.gap("node-incomplete", f"{example}: {cause['message']}", cause["advice"])


def with_map(groups: List[Group], report: Report) -> Report:
    """For the page."""
    tiles = []
    for (verdict, signature, _, cause), nodes in groups:
        if verdict in _WITHOUT_REPORT or verdict in (CLEAN, INCOMPLETE):
            group, mood = verdict, {CLEAN: "idle", INCOMPLETE: "busy"}.get(verdict, "off")
        else:
            group, mood = f"{verdict}: {signature}", (cause or {}).get("severity", "error")
        tiles += [Tile(node, group, mood) for node in nodes]
    page = Report(report.command)
    page.problems = report.problems
    tiles.sort(key=lambda tile: (tile.label.rstrip("0123456789"), len(tile.label), tile.label))
    page.blocks = [report.blocks[0], TileMap("Nodes", tiles), *report.blocks[1:]]
    return page
