"""Snapshots, and what grows between them."""

from gdbext.commands.declaration import Needs, Options, argument, command
from gdbext.commands.parsing import MAX_PAUSE, PID
from gdbext.report import Report

_DAEMON = argument(*PID.flags, required=True, **PID.settings)


@command(
    "snapshot",
    "Growth",
    "snapshot -p slurmctld -o before.core",
    [
        _DAEMON,
        argument("-o", "--output", metavar="FILE", completes="file", required=True, help="the file to write"),
        MAX_PAUSE,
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
    from gdbext.growth.snapshot import store
    from gdbext.target import processes

    pid = processes.find(options.pid)
    processes.require_traceable(pid)
    store(pid, options.output, options.max_pause, options.stream, report)
