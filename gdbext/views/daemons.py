"""Each daemon's own check, as `triage` shows it. Only the view that is needed is imported."""

from gdbext.daemons.base import Daemon
from gdbext.daemons.condor import Condor
from gdbext.daemons.seg import Seg
from gdbext.daemons.slurm import Slurm
from gdbext.daemons.torque import Torque
from gdbext.report import Report


def show_check(daemon: Daemon, report: Report) -> None:
    if isinstance(daemon, Slurm):
        from gdbext.views.slurm import check

        check.show_for_triage(daemon, report)
    elif isinstance(daemon, Seg):
        from gdbext.daemons.seg import check as seg
        from gdbext.views.seg import check as seg_view

        seg_view.show(seg.check(daemon, report.problems), report)
    elif isinstance(daemon, Torque):
        from gdbext.daemons.torque import check as torque
        from gdbext.views.torque import check as torque_view

        torque_view.show(torque.check(daemon, report.problems, brief=True), report, brief=True)
    elif isinstance(daemon, Condor):
        from gdbext.daemons.condor import check as condor
        from gdbext.daemons.condor.budget import Budget
        from gdbext.views.condor import check as condor_view

        condor_view.show(condor.check(daemon, Budget(), report.problems), report)
