"""The figures of a JSON record that a site's monitoring follows. No label has a value that grows with the jobs."""

import collections
from typing import Dict, Iterator, List, NamedTuple, Optional

from gdbext.base.problems import SEVERITIES
from gdbext.report import EXIT_CODES, Row

VERDICTS = ("gone", "crashed", "stuck", "killed", "findings", "incomplete", "clean")  # of triage, worst first
_THREAD_STATES = ("spinning", "blocked", "unknown", "running", "waiting", "idle")
# By the key of a summary, or of a section of triage's: the metric, and its help.
_OF_KEYS = {
    "rss_bytes": ("resident_memory_bytes", "The daemon's resident memory."),
    "virtual_bytes": ("virtual_memory_bytes", "The daemon's address space."),
    "virtual_limit_bytes": ("virtual_memory_max_bytes", "The limit on its address space."),
    "used_bytes": ("heap_used_bytes", "Heap in use."),
    "used_blocks": ("heap_used_blocks", "Blocks in use."),
    "free_bytes": ("heap_free_bytes", "Heap that malloc keeps free."),
    "leaked_bytes": ("heap_leaked_bytes", "Heap that no pointer leads to."),
    "leaked_blocks": ("heap_leaked_blocks", "Blocks that no pointer leads to."),
    "remaining_seconds": ("memory_remaining_seconds", "Until memory runs out, at the present growth."),
}
_OF_RESOURCES = {"descriptors": "fds", "threads": "threads", "mappings": "mappings"}
_OF_LISTINGS = {"slurm-jobs": "jobs", "slurm-nodes": "nodes"}


class Metric(NamedTuple):
    name: str  # without the product's prefix
    help: str
    value: float
    labels: Dict[str, str] = {}
    limit: Optional[int] = None


def of(record: Row) -> List[Metric]:
    """Where sections give one figure twice, the first stands."""
    once: Dict[object, Metric] = {}
    for metric in (*_outcome(record), *_figures(record)):
        once.setdefault((metric.name, *metric.labels.values()), metric)
    return list(once.values())


def _outcome(record: Row) -> Iterator[Metric]:
    for status in EXIT_CODES:
        yield Metric("status", "1 for the report's status.", record["status"] == status, {"status": status})
    for verdict in VERDICTS if record["command"] == "triage" else ():
        is_it = record["summary"].get("verdict") == verdict
        yield Metric("verdict", "1 for the verdict of triage.", is_it, {"verdict": verdict})
    kinds = collections.Counter((each["severity"], each["code"]) for each in record["findings"])
    for severity in SEVERITIES:
        count = sum(count for (its, _), count in kinds.items() if its == severity)
        yield Metric("findings", "Findings in the report.", count, {"severity": severity})
    for (severity, code), count in sorted(kinds.items()):
        yield Metric("findings_by_code", "Findings of one code.", count, {"severity": severity, "code": code})
    yield Metric("unchecked", "Things that could not be checked.", len(record["unchecked"]))


def _figures(record: Row) -> Iterator[Metric]:
    summary, tables = record["summary"], record["tables"]
    if record["target"].get("pause_seconds") is not None:
        yield Metric("pause_seconds", "How long the daemon was paused.", record["target"]["pause_seconds"])
    for part in (summary, *(summary.get(name) for name in ("heap", "threads", "checks"))):
        yield from _of_summary(part) if isinstance(part, dict) else ()
    for kind, count in (summary.get("load") or {}).items():
        yield Metric("load", "Records that the daemon holds.", count, {"kind": kind})
    listed = _OF_LISTINGS.get(record["command"])
    for state, count in summary.get("states", {}).items() if listed else ():
        yield Metric(f"{listed}", f"The {listed} in one state.", count, {"state": state.lower()})
    for outcome, count in summary.get("outcomes", {}).items():
        yield Metric("fleet_nodes", "The nodes with one outcome.", count, {"outcome": outcome})
    for row in tables.get("resources_resources") or tables.get("resources") or ():
        name = _OF_RESOURCES.get(row.get("name"))
        if name:
            yield Metric(f"used_{name}", f"The daemon's {row['name']}.", row["amount"], limit=row["limit"])
        if name and row["limit"]:
            yield Metric(f"max_{name}", f"The limit on its {row['name']}.", row["limit"])


def _of_summary(summary: Row) -> Iterator[Metric]:
    for key, (name, help_) in _OF_KEYS.items():
        if isinstance(summary.get(key), (int, float)):
            yield Metric(name, help_, summary[key])
    for state in (state for state in _THREAD_STATES if f"{state}_threads" in summary):
        yield Metric("threads", "The threads in one state.", summary[f"{state}_threads"], {"state": state})
    for queue, length in (summary.get("queue_lengths") or {}).items():
        yield Metric("queue_length", "Connections or messages that wait.", length, {"queue": queue})
