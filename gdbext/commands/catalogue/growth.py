"""Snapshots, and what grows between them."""

import argparse
import os
from typing import TYPE_CHECKING

from gdbext.commands.declaration import Needs, Options, argument, command, positive_integer, seconds
from gdbext.commands.parsing import MAX_PAUSE, PID, STOP_ALL, SYMBOLS
from gdbext.report import Report

if TYPE_CHECKING:
    from gdbext.target.target import Target

_DAEMON = argument(*PID.flags, required=True, **PID.settings)


@command(
    "snapshot",
    "Growth",
    "snapshot -p slurmctld -o before.core",
    [
        _DAEMON,
        argument("-o", "--output", metavar="FILE", completes="file", required=True, help="the file to write"),
        MAX_PAUSE,
        STOP_ALL,
        argument(
            "--stream", action="store_true", help="write straight to disk: little memory, a longer pause"
        ),
    ],
    Needs.HOST,
)
def snapshot(options: Options, report: Report) -> None:
    """Copy a running daemon to a core file, in one brief pause.

    The file is a sparse ELF core that gdb opens. It also keeps open files, limits, CPU time, and any
    program or library that an upgrade replaced. If gdbext is killed, the daemon runs on.
    """
    from gdbext.commands.snapshot import store
    from gdbext.linux import processes
    from gdbext.linux.pause import Terms

    pid = processes.find(options.pid)
    processes.require_traceable(pid)
    store(pid, options.output, Terms(options.max_pause, options.stop_all), options.stream, report)


def _readable_file(text: str) -> str:
    """Checked with the arguments, so that a typing error does not cost the daemon a pause."""
    path = os.path.expanduser(text)
    if not (os.path.exists(path) and os.access(path, os.R_OK)):
        raise argparse.ArgumentTypeError(f"{text} is not a file that you can read")
    return path


@command(
    "leak-diff",
    "Growth",
    "leak-diff before.core",
    [
        argument("old", metavar="OLD_CORE", type=_readable_file, completes="file", help="an earlier core"),
        argument(
            "--interval",
            type=seconds,
            metavar="TIME",
            help="the time between the two, for plain cores (default: by their files' times)",
        ),
    ],
)
def leak_diff(target: "Target", options: Options, report: Report) -> None:
    """Show what grew since an earlier core, by owner and by type.

    Each group is leaked or reachable, and has its rate in bytes an hour. Growth that came with more jobs
    is called load. Both cores must be of one build of one program; take the first with `gdbext snapshot`.
    """
    from gdbext.growth import diff
    from gdbext.views.growth import diff as view

    view.show(diff.compare(target, options.old, options.interval, report.problems), report)


@command(
    "leak-watch",
    "Growth",
    "leak-watch -p slurmctld --every 10m -o watch.jsonl --html watch.html",
    [
        PID,
        argument("--every", type=seconds, default=600.0, metavar="TIME", help="the interval (default: 10m)"),
        argument("--count", type=positive_integer, metavar="N", help="stop after N samples"),
        argument(
            "-o",
            "--output",
            metavar="FILE",
            completes="file",
            help="keep the samples there, and go on from those it has",
        ),
        argument(
            "--read",
            metavar="FILE",
            completes="file",
            help="report on the samples in that file, and take none",
        ),
        argument(
            "--html",
            metavar="FILE",
            completes="file",
            help="draw the curves in that page, anew after each sample",
        ),
        MAX_PAUSE,
        STOP_ALL,
        *SYMBOLS,
    ],
    Needs.HOST,
    can_monitor=True,
)
def leak_watch(options: Options, report: Report) -> None:
    """Follow a daemon's growth over hours, and say when memory will run out.

    Each sample is one brief snapshot, of which only a small summary is kept. The report names the groups
    that grow steadily. It comes at Ctrl-C, after --count samples, or when the daemon exits or restarts.
    """
    from gdbext.commands import leak_watch

    leak_watch.run(options, report)


@command("_census", "Growth", "_census")
def census(target: "Target", options: Options, report: Report) -> None:
    """Summarise the heap for leak-diff or leak-watch."""
    from gdbext.base.serialise import to_plain
    from gdbext.growth.census import take

    report.summary.update(to_plain(take(target)))
