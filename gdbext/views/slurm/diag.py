"""slurm-diag: the figures, then the requests that come in, then what goes out."""

from typing import Optional

from gdbext.base import units
from gdbext.base.errors import MissingDebugInfo
from gdbext.daemons.slurm.common.version import Version
from gdbext.daemons.slurm.ctld.diag import figures
from gdbext.daemons.slurm.ctld.diag.diagnosis import Diagnosis
from gdbext.daemons.slurm.ctld.diag.figures import Figures, Numbers
from gdbext.report import Column, FindingsHere, Report, Row
from gdbext.triage.hang.analysis import Hang
from gdbext.views.hang import causes
from gdbext.views.slurm import controller, diag_queues, diag_rpcs

_COLUMNS = (
    Column("scheduler", "SCHEDULER"),
    Column("cycles", "CYCLES", "count"),
    Column("cycles_per_minute", "A MINUTE", "rate", optional=True),
    *(Column(f"{each}_cycle_us", each.upper(), "microseconds") for each in ("last", "mean", "max")),
    Column("mean_depth", "MEAN DEPTH", "count"),
    Column("last_queue_length", "LAST QUEUE", "count"),
)


def show(found: Diagnosis, hang: Hang, version: Optional[Version], report: Report) -> None:
    controller.show_version(version, report)
    seconds = found.readings[-1].at - found.readings[0].at if found.readings else 0
    report.summary.update(
        taken_at=round(found.now), since_at=found.since or None, watched_seconds=round(seconds, 2)
    )
    report.summary["queue_lengths"] = hang.queue_lengths
    how = f"rates over {units.duration(seconds)}" if seconds else "one look"
    since = f"counts since {units.clock(found.since)}, " * bool(found.since)
    controller.say_heading(
        f"{units.plural(len(found.requests), 'RPC')} in flight ({since}{how})", version, report
    )
    report.blocks.append(FindingsHere())
    causes.show_findings(hang, report)
    _tell_problems(found, report)
    _show_pool(found, report)
    diag_queues.show_totals(found, report)
    statistics = [each.statistics for each in found.readings if each.statistics]
    if statistics:
        _show_figures(
            figures.of(statistics[0]), figures.of(statistics[-1]), seconds, found.now - found.since, report
        )
    diag_rpcs.show(found, hang, report)
    diag_queues.show(found, hang, report)


def _tell_problems(found: Diagnosis, report: Report) -> None:
    report.problems.findings += found.problems.findings
    lacking = [gap for gap in found.problems.gaps if gap.code == MissingDebugInfo.code]
    # Every part fails alike in a stripped controller, which is said once.
    for gap in (gap for gap in found.problems.gaps if gap not in lacking[1:]):
        report.gap(*gap)
    if found.readings and found.readings[0].by_type is None:
        report.gap(
            "not-checked", "this build's tables of RPCs were not found", "Slurm keeps them from 14.11."
        )


def _show_pool(found: Diagnosis, report: Report) -> None:
    pool = found.pool
    report.summary.update(
        rpcs_in_flight=len(found.requests),
        server_threads=pool.threads,
        thread_model=pool.model if pool.threads is not None else None,
        max_server_threads=pool.most_threads,
    )
    if pool.busy_workers is not None:
        report.summary["conmgr"] = {
            "workers": pool.most_threads,
            "busy_workers": pool.busy_workers,
            "queued_work": pool.queued_work,
            "connections": pool.connections,
            "max_connections": pool.most_connections,
        }
        report.say(
            f"Server threads: {pool.threads}; conmgr has {pool.busy_workers} of {pool.most_threads} workers busy, "
            f"{pool.queued_work} tasks queued, and {pool.connections} of {pool.most_connections} connections."
        )
    elif pool.threads is not None:
        report.say(
            f"Server threads: {pool.threads}" + f" of {pool.most_threads}" * bool(pool.most_threads) + "."
        )


def _per_minute(first: Numbers, last: Numbers, key: str, seconds: float) -> Optional[float]:
    before, after = first[key], last[key]
    return (
        round(max(after - before, 0) * 60 / seconds, 1)
        if seconds and before is not None and after is not None
        else None
    )


def _show_figures(first: Figures, last: Figures, seconds: float, age: float, report: Report) -> None:
    jobs: Row = dict(first.jobs)
    counted = ("submitted", "started", "completed", "canceled", "failed")
    jobs["per_minute"] = (
        {key: _per_minute(first.jobs, last.jobs, key, seconds) for key in counted} if seconds else None
    )
    report.summary.update(jobs=jobs, gettimeofday_us=first.gettimeofday_us)
    rates = {key: f" ({rate:,.0f} a minute)" for key, rate in (jobs["per_minute"] or {}).items() if rate}
    line = "Jobs: " + ", ".join(
        f"{jobs[key]:,} {key}{rates.get(key, '')}" for key in counted if jobs[key] is not None
    )
    if jobs["counted_at"]:
        line += f"; {jobs['pending']:,} pending and {jobs['running']:,} running"
        line += f" at {units.clock(jobs['counted_at'])[11:]}"
    report.say(line + ".")
    rows = report.table("schedulers", _COLUMNS)
    for name, before, after, exits in (
        ("main", first.scheduler, last.scheduler, first.scheduler_exits),
        ("backfill", first.backfill, last.backfill, first.backfill_exits),
    ):
        whole_minutes = int(age // 60)  # as sdiag divides
        mean = (before["cycles"] or 0) // whole_minutes if whole_minutes > 0 else None
        rate = _per_minute(before, after, "cycles", seconds)
        rows.append(
            {
                "scheduler": name,
                **before,
                "cycles_per_minute": rate,
                "mean_cycles_per_minute": mean,
                "exits": exits,
            }
        )
    report.say(_backfill(first.backfill), "dim")
    for row in rows:
        ends = ", ".join(
            f"{reason.replace('_', ' ')} {count:,}" for reason, count in row["exits"].items() if count
        )
        if ends:
            report.say(f"Why {row['scheduler']} cycles ended: {ends}.", "dim")


def _backfill(numbers: Numbers) -> str:
    when = numbers["last_cycle_at"]
    if not when:
        return "Backfill has had no cycle."
    return (
        f"Backfill {'is in a cycle' if numbers['active'] else 'last ran'} {'since' if numbers['active'] else 'at'} "
        f"{units.clock(when)[11:]}: depth {numbers['last_depth']:,}, {numbers['last_depth_tried']:,} tried"
        + (f", table of {numbers['last_table_size']:,}" if numbers["last_table_size"] is not None else "")
        + f"; it has started {units.plural(numbers['jobs_since_start'] or 0, 'job')}."
    )
