"""What became of the daemon while a command ran. A report on one that is gone must say so before all else."""

from gdbext.base.problems import ERROR, WARNING, Finding
from gdbext.linux.liveness import ENDED, Liveness
from gdbext.report import Report


def show(liveness: Liveness, report: Report, is_explained: bool = False) -> None:
    """It may be called again for one report. `is_explained` if the command itself says how the daemon went."""
    for cut in liveness.cut_short:
        advice = "A program that checks what write() returns goes on unharmed. Check the reader of that data."
        report.find("write-cut-short", WARNING, str(cut), advice, **cut._asdict())
    if not liveness.is_gone or report.has_headline:
        return
    what, advice = "has started another program, or itself anew,", "Run the command again."
    if liveness.ending == ENDED:
        what = "has ended"
        advice = "Its log and `dmesg` say why. If it left a core, so does `gdbext crash-explain -c CORE`."
    who = report.target.get("program") or "The daemon"
    report.lead_with(f"{who} (pid {liveness.pid}) {what} since this command began.")
    if not is_explained:
        message = "this report is of a daemon that no longer runs"
        gone = Finding("daemon-gone", ERROR, message, advice, {"how": liveness.ending})
        report.problems.findings.insert(0, gone)
