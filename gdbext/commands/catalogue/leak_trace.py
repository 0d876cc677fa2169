import argparse
import re
from typing import TYPE_CHECKING

from gdbext.commands.declaration import (
    Needs,
    Options,
    argument,
    byte_count,
    command,
    positive_integer,
    seconds,
)
from gdbext.commands.parsing import MAX_PAUSE
from gdbext.report import Report

if TYPE_CHECKING:
    from gdbext.control.interface import Control


def _share(text: str) -> float:
    match = re.fullmatch(r"(\d{1,3}(?:\.\d+)?) ?%?", text.strip())
    if not match or not 1 <= float(match.group(1)) <= 100:
        raise argparse.ArgumentTypeError(f"`{text}` is not a percentage from 1 to 100")
    return float(match.group(1)) / 100


@command(
    "leak-trace",
    "Growth",
    "leak-trace node_usage --for 1m",
    [
        argument(
            "group",
            nargs="*",
            metavar="GROUP",
            suggests=("node_usage", "gres"),
            help="a name from leak-scan or heap-summary, a path from heap-owners, node_usage or gres as for "
            "leak-walk, or a block's address (default: the largest leak)",
        ),
        argument("--size", type=byte_count, metavar="SIZE", help="trace requests of this size instead"),
        argument(
            "--for",
            dest="duration",
            type=seconds,
            default=30.0,
            metavar="TIME",
            help="sample for this long (default: 30s)",
        ),
        argument(
            "--count",
            type=positive_integer,
            metavar="N",
            help="end after N samples (default: no limit with probes, 2000 with breakpoints)",
        ),
        argument(
            "--method",
            choices=("auto", "probes", "breakpoints"),
            default="auto",
            help="how to see allocations (default: probes where the host allows)",
        ),
        argument(
            "--wait",
            type=seconds,
            default=2.0,
            metavar="TIME",
            help="then give the daemon this long to free them (default: 2s)",
        ),
        argument(
            "--max-overhead",
            type=_share,
            default=0.1,
            metavar="PERCENT",
            help="back off rather than take more of the daemon's time (default: 10)",
        ),
        argument(
            *MAX_PAUSE.flags,
            **{**MAX_PAUSE.settings, "help": "the limit for each of its snapshots (default: 3s)"},
        ),
    ],
    Needs.CONTROL,
)
def leak_trace(control: "Control", options: Options, report: Report) -> None:
    """Find the call stacks that allocate a leak, without a restart.

    It samples the running daemon's allocations of the group's sizes, and then reports the stacks of those
    that were lost or are still held.

    As root it uses the kernel's probes, which change none of the daemon's data and leave by themselves. Otherwise it
    uses breakpoints, and pads and tags the sampled blocks; do not kill -9 gdb then, as that can end the daemon.
    Ctrl-C ends the sampling and leaves the daemon running.
    """
    from gdbext.tracing.limits import Limits
    from gdbext.tracing.trace import Tracer
    from gdbext.views import trace as view

    limits = Limits(
        options.duration, options.count, options.max_overhead, options.wait, options.max_pause, options.method
    )
    tracer, what = Tracer(control, limits, report.problems), " ".join(options.group)
    try:
        tracer.run(what, options.size, lambda trace: view.announce(trace, limits))
    finally:
        view.show(tracer.trace, what, report)
