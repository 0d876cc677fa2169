"""slurm-jobs"""

import collections
from operator import attrgetter
from typing import Any, Callable, Dict, Iterable, Optional

from gdbext.base import units
from gdbext.daemons.slurm.common import bitmaps
from gdbext.daemons.slurm.common.version import Version
from gdbext.daemons.slurm.ctld.gres_listing import Holding
from gdbext.daemons.slurm.ctld.job_columns import Columns
from gdbext.daemons.slurm.ctld.job_listing import JobListing, JobOnNode, StepInfo
from gdbext.report import Column, Report, RowsByColumn, Subject, Table
from gdbext.views.slurm import job_account
from gdbext.views.slurm.controller import by_state, say_heading

Getter = Callable[[int], Any]

_COLUMNS = (
    Column("shown_id", "JOB"),
    Column("partition", "PARTITION", spare=1),
    Column("name", "NAME"),
    Column("user", "USER"),
    Column("shown_state", "STATE"),
    Column("node_count", "NODES", "count"),
    Column("cpus", "CPUS", "count", spare=3),
    Column("time_used_seconds", "TIME", "elapsed", optional=True, spare=2),
    Column("ends_at", "END", "time", optional=True, spare=4),
    Column("exit", "EXIT", optional=True, spare=3),
    Column("nodes", "NODELIST", optional=True),
    Column("completing_nodes", "COMPLETING", optional=True),
    Column("why", "REASON", optional=True),
)
_SHARE_COLUMNS = (
    Column("shown_id", "JOB"),
    Column("node", "NODE"),
    Column("cpus", "CPUS", "count"),
    Column("cores", "CORES"),
    Column("cpu_ids", "CPU IDS"),
    Column("memory_mb", "MEMORY MB", "count"),
    Column("gres", "GRES", optional=True),
)
_STEP_COLUMNS = (
    Column("shown_id", "STEP"),
    Column("name", "NAME"),
    Column("state", "STATE", optional=True),
    Column("cpus", "CPUS", "count"),
    Column("nodes", "NODELIST"),
    Column("started_at", "STARTED", "time"),
)
_MOST_IN_WORDS = 5
_OF_KIND = {"state": "state", "flags": "flags", "shown_state": "squeue_state"}
_NONE_IF_ZERO = ("array_job_id", "het_job_id", "submitted_at", "begins_at", "expected_start_at")


def show(listing: JobListing, version: Optional[Version], is_in_detail: bool, report: Report) -> None:
    rows, kinds = listing.rows, listing.columns["kind"]
    shown = collections.Counter(kinds[row].squeue_state for row in rows)
    counts = collections.Counter(
        "COMPLETING" if "COMPLETING" in kinds[row].flags else kinds[row].state for row in rows
    )
    report.summary.update(jobs=len(rows), states=dict(counts), shown_states=dict(shown))
    say_heading(by_state(shown, "job"), version, report)
    for state, count in listing.hidden_by_flags.items():
        report.say(
            f"{count:,} more {'is' if count == 1 else 'are'} {state}, which squeue counts apart.", "dim"
        )
    # Text needs only the first of 100,000 rows, and JSON a batch at a time.
    table = RowsByColumn(
        rows, _getters(listing.columns), {"why": _why(listing.columns), "exit": _exit(listing.columns)}
    )
    report.tables["jobs"] = Table("", _COLUMNS, table, "", None)
    report.blocks.append(report.tables["jobs"])
    if is_in_detail and len(rows) <= _MOST_IN_WORDS:
        report.blocks += map(job_account.of, table[:])
    if len(rows) == 1:
        report.subject = Subject("struct job_record", listing.columns["address"][rows[0]])


def _getters(columns: Columns) -> Dict[str, Getter]:
    shown = {key: column for key, column in columns.items() if key != "kind"}
    shown.update({key: list(map(attrgetter(name), columns["kind"])) for key, name in _OF_KIND.items()})
    shown.update({key: [each or None for each in columns[key]] for key in _NONE_IF_ZERO if key in columns})
    parts = zip(columns["het_job_id"], columns["het_job_offset"])
    shown["het_job_offset"] = [offset if leader else None for leader, offset in parts]
    getters: Dict[str, Getter] = {key: column.__getitem__ for key, column in shown.items()}
    return {**getters, "address": lambda row: hex(columns["address"][row])}


def _why(columns: Columns) -> Getter:
    reasons, dependencies = columns["reason"], columns["dependency"]
    if not any(dependencies):
        return reasons.__getitem__
    return lambda row: f"{reasons[row]} {dependencies[row]}".strip().replace("(unfulfilled)", "")


def _exit(columns: Columns) -> Getter:
    """As in scontrol and sacct, and only if it failed."""
    codes, signals = columns["exit_code"], columns["exit_signal"]
    return lambda row: f"{codes[row]}:{signals[row]}" if codes[row] or signals[row] else ""


def show_on_nodes(shares: Iterable[JobOnNode], report: Report) -> None:
    report.table("job_nodes", _SHARE_COLUMNS, "On each node").extend(
        {
            "job_id": share.job_id,
            "shown_id": share.shown_id,
            "node": share.node,
            "cpus": share.cpus,
            "cores": units.ranges(share.cores),
            "cpu_ids": units.ranges(share.cpu_ids),
            "memory_mb": share.memory_mb,
            "gres": [_as_scontrol(held) for held in share.gres],
        }
        for share in shares
    )


def _as_scontrol(held: Holding) -> str:
    return f"{held.gres}:{held.amount}" + (f"(IDX:{bitmaps.ranges(held.devices)})" if held.devices else "")


def show_steps(steps: Iterable[StepInfo], report: Report) -> None:
    report.table("steps", _STEP_COLUMNS, "Steps").extend(
        {
            "step_id": f"{step.job_id}.{step.step}",
            "shown_id": f"{step.shown_job}.{step.step}",
            "job_id": step.job_id,
            "name": step.name,
            "state": step.state,
            "cpus": step.cpus,
            "nodes": step.nodes,
            "started_at": step.started_at or None,
            "address": hex(step.address),
        }
        for step in steps
    )
