"""`doctor`."""

from gdbext import __version__
from gdbext.base import units
from gdbext.base.problems import ERROR, WARNING
from gdbext.doctor.examination import Examination
from gdbext.report import Column, Report
from gdbext.views import target

_COLUMNS = (Column("check", "CHECK"), Column("result", "RESULT"), Column("detail", "FOUND"))


def show(examination: Examination, report: Report) -> None:
    whom = f", for {examination.process_name} (pid {examination.pid})" if examination.pid else ""
    report.say(f"gdbext {__version__}{whom}", "heading")
    if examination.daemon:
        target.show(examination.daemon, report)
    rows, to_fix = report.table("checks", _COLUMNS), 0
    for check in examination.checks():
        rows.append({"check": check.name, "result": check.severity or "ok", "detail": check.detail})
        to_fix += check.severity in (ERROR, WARNING)
    report.summary.update(version=__version__, checks=len(rows), problems=to_fix)
    if to_fix:
        report.say(f"{units.plural(to_fix, 'thing')} to fix.")
    elif examination.is_complete:
        report.say("Ready.", "clean")
    if not examination.pid:
        report.say("Add -p PID or -p slurmctld to check a daemon's debug info and core limit too.", "dim")
