"""slurm-check."""

from gdbext.daemons.slurm import Slurm
from gdbext.report import Report


def show_for_triage(daemon: Slurm, report: Report) -> None:
    daemon.check(report)
