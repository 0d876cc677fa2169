"""`slurm-guard`: stop slurmctld before it indexes a NULL gres array, or put the record right."""

import contextlib
import time
from typing import List, Optional, Sequence

from gdbext.base import console, units
from gdbext.base.errors import Incomplete
from gdbext.base.problems import ERROR, NOTE, WARNING
from gdbext.control import interface as stops
from gdbext.control.interface import Breakpoints, Control, Hit, Stop
from gdbext.daemons import registry
from gdbext.daemons.slurm import Slurm
from gdbext.daemons.slurm.common.gres import GresReader
from gdbext.daemons.slurm.ctld import jobs, null_arrays
from gdbext.daemons.slurm.ctld.controller import Controller
from gdbext.daemons.slurm.ctld.guard.sites import Hazard, Sites, is_affected
from gdbext.report import Column, Report, Row
from gdbext.target.target import Target

_MOST_ROWS = 10_000
_UPGRADE = "Upgrade to 14.03.7 or later, which starts on the same state."
_COLUMNS = (
    Column("time", "TIME"),
    Column("job_id", "JOB", "id"),
    Column("gres", "GRES"),
    Column("array", "NULL ARRAY"),
    Column("function", "FUNCTION"),
    Column("change", "CHANGE"),
)


def guard(
    control: Control,
    report: Report,
    start: Sequence[str],
    repair: bool,
    seconds: Optional[float],
    force: bool,
) -> None:
    report.summary.update(
        repairs=0, watched_functions=[], ended_by=None, guarded_seconds=0.0, started=bool(start)
    )
    with contextlib.ExitStack() as starting:
        target = starting.enter_context(control.start(start)) if start else control.hold()
        report.target.update(target.describe())
        controller = registry.require(target, Slurm).controller
        report.summary["version"] = str(controller.version) if controller.version else None
        is_wanted = force or is_affected(controller)
        if is_wanted:
            Sites(target).require_types()
    if not is_wanted:
        message = (
            f"Slurm {controller.version} has no known crash on a NULL step array, so nothing was watched"
        )
        report.find(
            "nothing-to-guard", NOTE, message, "`slurm-check` checks the controller; --force watches anyway."
        )
        _say_where_it_is(control, report)
        return
    _announce_terms(control, controller, repair)
    stop = _Watch(control, report, repair).until_it_ends(seconds)
    if stop.daemon_is_gone:
        _report_departure(report, stop)
    elif stop.reason != stops.HIT:
        _say_where_it_is(control, report)
        _report_jobs_at_risk(control.hold(), report)


def _log(message: str) -> None:
    # Losing the terminal is no reason to stop guarding.
    with contextlib.suppress(OSError):
        console.tell(message)


def _announce_terms(control: Control, controller: Controller, repair: bool) -> None:
    _log(f"first copy the state folder ({_state_folder(controller)}). The guard is no cure. {_UPGRADE}")
    if repair:
        _log("at a job that would crash the controller, the guard sets its gres node_cnt to 0 and goes on.")
    elif control.has_prompt:
        _log("at a job that would crash the controller, the guard stops it and leaves you at gdb's prompt.")
    else:
        _log(
            "with no terminal and no --repair, the guard can only name the job; the controller then crashes."
        )


def _state_folder(controller: Controller) -> str:
    folder = ""
    with contextlib.suppress(Incomplete):
        folder = controller.variable("slurmctld_conf").text("state_save_location")
    return folder or "StateSaveLocation in slurm.conf"


class _Watch:
    def __init__(self, control: Control, report: Report, repair: bool) -> None:
        self._control, self._report, self._repair = control, report, repair
        self._rows: List[Row] = []

    def until_it_ends(self, seconds: Optional[float]) -> Stop:
        report, began = self._report, time.monotonic()
        try:
            with self._control.breakpoints() as breakpoints:
                sites = Sites(breakpoints.target)
                watched = report.summary["watched_functions"] = sites.watch(breakpoints, report, self._repair)
                if report.summary["started"]:
                    self._watch_for_backgrounding(breakpoints)
                _log(
                    f"watching {' and '.join(watched)} in process {breakpoints.target.pid}; Ctrl-C ends the guard, "
                    f"not the daemon. {stops.KILL_RISK}"
                )
                while True:
                    stop = breakpoints.run(None if seconds is None else began + seconds - time.monotonic())
                    if breakpoints.hit is None:
                        break
                    hazards = sites.found_at(breakpoints.hit)
                    if not self._repair:
                        self._halt(hazards)
                        break
                    self._put_right(breakpoints, hazards)
            report.summary["ended_by"] = stop.reason
            return stop
        finally:
            elapsed = report.summary["guarded_seconds"] = round(time.monotonic() - began, 3)
            self._summarise(elapsed)

    def _watch_for_backgrounding(self, breakpoints: Breakpoints) -> None:
        def note(_hit: Hit) -> bool:
            self._report.gap(
                "daemon-forked",
                "the daemon went into the background, where it is not guarded",
                "Start it with -D, which keeps it in the foreground.",
            )
            return False

        # Slurm brings its own: `daemon` in old releases, and `xdaemon` later.
        for symbol in map(breakpoints.target.symbol, ("daemon", "xdaemon")):
            if symbol and symbol.kind == "function":
                breakpoints.handlers[symbol.address] = note

    def _put_right(self, breakpoints: Breakpoints, hazards: List[Hazard]) -> None:
        for hazard in hazards:
            count = hazard.gres.state.member("node_cnt")
            change = f"node_cnt {count.number()} -> 0"
            breakpoints.write(count.address, bytes(count.type.size))
            now = time.strftime("%Y-%m-%dT%H:%M:%S")
            _log(f"{now} repaired: {hazard}; {change}")
            self._report.summary["repairs"] += 1
            if len(self._rows) < _MOST_ROWS:
                self._rows.append({"time": now, **hazard.details(), "change": change})

    def _halt(self, hazards: List[Hazard]) -> None:
        if self._control.has_prompt:
            self._control.leave_at_prompt()
            self._report.say(
                "The controller is stopped before the crash, and answers no client meanwhile.", ERROR
            )
            advice = (
                "`slurm-guard --repair` repairs it and goes on; `bt` shows the way here. "
                "`continue`, `detach` and `quit` let it crash."
            )
        else:
            self._report.say("The controller was let go unrepaired, so it crashes as it would have.", ERROR)
            advice = f"{_UPGRADE} Until then, start it with `gdbext slurm-guard --repair -- slurmctld -D`."
        for hazard in hazards:
            self._report.find(hazard.code, ERROR, str(hazard), advice, **hazard.details())

    def _summarise(self, elapsed: float) -> None:
        report, repairs = self._report, self._report.summary["repairs"]
        if self._repair:
            report.say(f"Guarded for {units.duration(elapsed)}, with {units.plural(repairs, 'repair')}.")
        elif report.summary["ended_by"] != stops.HIT:
            report.say(f"Guarded for {units.duration(elapsed)}; no job came to the crash.")
        report.table("repairs", _COLUMNS if repairs else ()).extend(self._rows)
        if repairs:
            ids = sorted({row["job_id"] for row in self._rows if row["job_id"]})
            message = f"{units.plural(repairs, 'gres record')} would have crashed the controller"
            report.find(
                "gres-repaired",
                WARNING,
                message,
                f"The next such job crashes it unguarded. {_UPGRADE}",
                job_ids=ids,
            )


def _say_where_it_is(control: Control, report: Report) -> None:
    where = "is stopped at the prompt" if control.keeps_daemon else "runs on"
    report.say(f"Process {report.target['pid']} {where}, unguarded and with no breakpoint in it.")


def _report_departure(report: Report, stop: Stop) -> None:
    stop.report_failure(report)
    if stop.reason == stops.REPLACED:
        report.gap("daemon-replaced", f"{stop}, which is not guarded", "Run the guard again.")
    elif stop == Stop(stops.EXITED, "0") and not report.problems.gaps:
        report.say("The daemon exited normally.")


def _report_jobs_at_risk(target: Target, report: Report) -> None:
    controller = target.derived(Controller)
    reader, tally = GresReader(controller), null_arrays.Tally(controller, report)
    for job in jobs.walk(controller, report):
        with report.problems.attempt(f"job {job.id}"):
            for gres in reader.of_job(job.record):
                tally.judge(job, gres)
