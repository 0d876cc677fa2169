"""All the checks, in the order in which they would get in the way."""

from typing import Optional

from gdbext import __version__
from gdbext.base import units
from gdbext.base.errors import Incomplete, UsageError
from gdbext.base.problems import ERROR, WARNING
from gdbext.doctor import cores, debug_info, tools, tracing
from gdbext.doctor.checkup import Checkup
from gdbext.doctor.host import Host
from gdbext.linux import processes, procfs
from gdbext.report import Report
from gdbext.views import target as target_view


def examine(pid_or_name: Optional[str], gdb: Optional[str], report: Report) -> None:
    pid = processes.find(pid_or_name) if pid_or_name else None
    if pid and "VmSize" not in procfs.status(procfs.live_thread(pid)):
        raise UsageError(f"process {pid} is a kernel thread, not a daemon", "Give another pid.")
    host = Host()
    report.say(
        f"gdbext {__version__}" + (f", for {procfs.stat(pid).name} (pid {pid})" if pid else ""), "heading"
    )
    checkup = Checkup(report)
    debug_folders = tools.check(checkup, host, gdb)
    tracing.check(checkup, host, pid)
    if pid:
        with report.problems.attempt("debug info"):
            try:
                target_view.show(processes.describe(pid), report)
                debug_info.check(checkup, host, procfs.live_thread(pid), debug_folders)
            except (UsageError, OSError):
                raise Incomplete(
                    "the daemon's files cannot be opened", "Get the right to trace it first."
                ) from None
    cores.check(checkup, host, pid)

    problems = sum(row["result"] in (ERROR, WARNING) for row in checkup.rows)
    report.summary.update(version=__version__, checks=len(checkup.rows), problems=problems)
    if problems:
        report.say(f"{units.plural(problems, 'thing')} to fix.")
    elif report.status == "clean":
        report.say("Ready.", "clean")
    if not pid:
        report.say("Add -p PID or -p slurmctld to check a daemon's debug info and core limit too.", "dim")
