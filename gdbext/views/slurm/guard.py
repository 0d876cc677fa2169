"""slurm-guard"""

from gdbext.base import units
from gdbext.base.problems import ERROR
from gdbext.control.interface import HIT
from gdbext.daemons.slurm.ctld.guard import run
from gdbext.daemons.slurm.ctld.guard.run import Progress, Repair
from gdbext.report import Column, Report, Row

_COLUMNS = (
    Column("time", "TIME"),
    Column("job_id", "JOB", "id"),
    Column("gres", "GRES"),
    Column("array", "NULL ARRAY"),
    Column("function", "FUNCTION"),
    Column("change", "CHANGE"),
)


def show_counts(progress: Progress, has_started_it: bool, report: Report) -> None:
    report.summary.update(
        repairs=progress.repair_count,
        watched_functions=progress.watched,
        ended_by=progress.ended_by,
        guarded_seconds=progress.seconds or 0.0,
        started=has_started_it,
    )


def show(progress: Progress, pid: int, is_repairing: bool, report: Report) -> None:
    state, repairs = progress.daemon_state, progress.repair_count
    if state == run.HALTED:
        report.say("The controller is stopped before the crash, and answers no client meanwhile.", ERROR)
    elif state == run.LEFT_TO_CRASH:
        report.say("The controller was let go unrepaired, so it crashes as it would have.", ERROR)
    if progress.seconds is not None:
        guarded = f"Guarded for {units.duration(progress.seconds)}"
        if is_repairing:
            report.say(f"{guarded}, with {units.plural(repairs, 'repair')}.")
        elif progress.ended_by != HIT:
            report.say(f"{guarded}; no job came to the crash.")
        report.table("repairs", _COLUMNS if repairs else ()).extend(map(_row, progress.repairs))
    if state in (run.AT_PROMPT, run.RUNNING):
        where = "runs on" if state == run.RUNNING else "is stopped at the prompt"
        report.say(f"Process {pid} {where}, unguarded and with no breakpoint in it.")
    elif state == run.EXITED:
        report.say("The daemon exited normally.")


def _row(repair: Repair) -> Row:
    return {"time": repair.time, **repair.hazard.details(), "change": f"node_cnt {repair.node_count} -> 0"}
