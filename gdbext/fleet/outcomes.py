"""What came from each node, and the nodes that are alike."""

import re
from typing import Dict, Iterable, List, NamedTuple, Optional, Tuple

from gdbext.base.problems import ERROR
from gdbext.render import records
from gdbext.report import Row

UNREACHABLE, FAILED, SLOW, MISSING, INTERRUPTED = "unreachable", "failed", "slow", "missing", "interrupted"
WITHOUT_REPORT = UNREACHABLE, FAILED, SLOW, MISSING, INTERRUPTED
FINDINGS, INCOMPLETE, CLEAN = "findings", "incomplete", "clean"
WORST_FIRST = (
    *("crashed", "gone", "stuck", "killed", FINDINGS),
    *(UNREACHABLE, FAILED, SLOW, MISSING, INCOMPLETE, INTERRUPTED, CLEAN),
)
_LONGEST = 1000


class Outcome(NamedTuple):
    verdict: str
    signature: str = ""
    headline: str = ""
    cause: Optional[Row] = None  # its gravest finding, or what it did not check


class Group(NamedTuple):
    outcome: Outcome  # of the first
    nodes: List[str]


def of_record(record: Row) -> Outcome:
    """Little is kept of it, as there may be ten thousand."""
    summary, cause = record["summary"], records.cause(record)
    verdict = summary.get("verdict")
    if verdict not in WORST_FIRST or (verdict == CLEAN) != (record["status"] == CLEAN):
        verdict = record["status"]
    if cause is None:
        return Outcome(verdict)
    kept: Row = {key: cause[key] for key in ("code", "severity", "message", "advice") if key in cause}
    return Outcome(verdict, records.signature(record), str(summary.get("headline") or ""), kept)


def without_report(verdict: str, node: str, said: str = "") -> Outcome:
    """Messages that differ only by the node's name and by numbers are of one cause."""
    said = said[:_LONGEST]
    return Outcome(verdict, re.sub(r"\d+", "N", said.replace(node, "NODE")), said)


def fold(outcomes: Iterable[Tuple[str, Outcome]]) -> List[Group]:
    groups: Dict[Tuple[str, str], Group] = {}
    for node, outcome in sorted(outcomes, key=lambda pair: (len(pair[0]), pair[0])):
        groups.setdefault(outcome[:2], Group(outcome, [])).nodes.append(node)
    return sorted(groups.values(), key=_rank)


def _rank(group: Group) -> Tuple[int, bool, int]:
    is_error = (group.outcome.cause or {}).get("severity") == ERROR
    return WORST_FIRST.index(group.outcome.verdict), not is_error, -len(group.nodes)
