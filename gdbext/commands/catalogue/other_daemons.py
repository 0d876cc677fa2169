"""The Globus SEG, Torque's pbs_server and HTCondor's schedd."""

from typing import TYPE_CHECKING

from gdbext.commands.declaration import Options, argument, byte_count, command
from gdbext.report import Report

if TYPE_CHECKING:
    from gdbext.target.target import Target

_FAMILY = "Other daemons"


@command("seg-check", _FAMILY, "seg-check", example_target="-p 4242")
def seg_check(target: "Target", options: Options, report: Report) -> None:
    """Say why a Globus SEG grows, spins or misses events.

    Finds the state of the lsf, pbs, fork or sge module, in a stripped daemon too, and checks its log, its
    buffer and the callback queues. With -p, a busy SEG is watched for a moment to tell spinning from work.
    """
    from gdbext.daemons.registry import require
    from gdbext.daemons.seg import Seg
    from gdbext.daemons.seg.check import check
    from gdbext.views.seg.check import show

    show(check(require(target, Seg), report.problems), report)


@command("torque-check", _FAMILY, "torque-check", example_target="-p pbs_server")
def torque_check(target: "Target", options: Options, report: Report) -> None:
    """Show what Torque's pbs_server holds, and check its lists and its memory.

    Lists jobs by state, queues, nodes and server attributes, and the memory of each job and attribute name.
    Reports broken links and counts, buffers kept for closed connections, and lost memory, largest first.
    Needs debug info.
    """
    from gdbext.daemons.registry import require
    from gdbext.daemons.torque import Torque
    from gdbext.daemons.torque.check import check
    from gdbext.views.torque.check import show

    show(check(require(target, Torque), report.problems), report)


@command(
    "condor-check",
    _FAMILY,
    "condor-check --job-budget 10kB",
    [
        argument(
            "--base-budget", type=byte_count, metavar="SIZE", help="heap allowed with no jobs (default: 32MB)"
        ),
        argument("--job-budget", type=byte_count, metavar="SIZE", help="more for each job (default: 32kB)"),
        argument(
            "--cluster-budget", type=byte_count, metavar="SIZE", help="more for each cluster (default: 64kB)"
        ),
    ],
    example_target="-p condor_schedd",
)
def condor_check(target: "Target", options: Options, report: Report) -> None:
    """Say whether an HTCondor schedd's memory fits its queue, and what holds it.

    Counts jobs and clusters in a stripped schedd, sums the heap by attribute and class, and compares the bytes in use
    with a budget. Free space that the allocator keeps after jobs have left is told apart from growth.
    """
    from gdbext.daemons.condor import Condor
    from gdbext.daemons.condor.budget import Budget
    from gdbext.daemons.condor.check import check
    from gdbext.daemons.registry import require
    from gdbext.views.condor.check import show

    given = (options.base_budget, options.job_budget, options.cluster_budget)
    budget = Budget(*(default if size is None else size for size, default in zip(given, Budget())))
    show(check(require(target, Condor), budget, report.problems), report)
