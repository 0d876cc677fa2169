"""`gdbext snapshot`, once its daemon is found."""

from gdbext.linux import processes
from gdbext.linux.pause import Terms
from gdbext.report import Report
from gdbext.snapshot import store as snapshots
from gdbext.views import snapshot, target


def store(pid: int, path: str, terms: Terms, stream: bool, report: Report) -> None:
    target.show(processes.describe(pid), report)
    snapshot.show(snapshots.store(pid, path, terms, stream), report)
