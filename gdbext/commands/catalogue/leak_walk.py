"""leak-walk, which a daemon's folder may serve better than the general method."""

from typing import TYPE_CHECKING

from gdbext.commands.declaration import Options, argument, command, positive_integer
from gdbext.report import Report

if TYPE_CHECKING:
    from gdbext.target.target import Target


@command(
    "leak-walk",
    "Memory",
    "leak-walk node_usage",
    [
        argument(
            "what",
            nargs="+",
            metavar="WHAT",
            completes="expression",
            suggests=("node_usage", "gres"),
            help="node_usage, gres, or a C expression",
        ),
        argument("--count", type=positive_integer, metavar="N", help="how many elements a pointer points at"),
    ],
)
def leak_walk(target: "Target", options: Options, report: Report) -> None:
    """Walk a structure, and count the blocks like its own that nobody owns.

    On slurmctld, `node_usage` is the selected frame's variable, or else the active select plugin's array,
    and every node gres list in the process is accounted for; `gres` does that for the lists of jobs and
    steps. Any other array, list or struct shows what each element retains.
    """
    from gdbext.daemons import registry

    what, daemon = " ".join(options.what), registry.recognise(target)
    own_walk = daemon.leak_walk(what, options.count, report.problems) if daemon else None
    if own_walk:
        from gdbext.views.slurm import gres_leaks

        gres_leaks.show(own_walk, report)
    else:
        from gdbext.heap.queries.walk import StructureWalk
        from gdbext.views.heap import walk

        record = daemon.evaluate(what) if daemon else target.evaluate(what)
        walk.show(
            StructureWalk(registry.heap_of(target), record, what, options.count, report.problems), report
        )
