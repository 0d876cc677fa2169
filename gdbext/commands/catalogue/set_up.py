"""Getting gdbext to work on a machine."""

from typing import Iterable

from gdbext.base import console, locations
from gdbext.base.errors import UsageError
from gdbext.commands.declaration import Needs, Options, argument, command, declared
from gdbext.commands.parsing import GDB, PID, PROFILE
from gdbext.report import Report


@command("doctor", "Set-up", "doctor -p slurmctld", [PID, PROFILE, GDB], Needs.MACHINE, can_monitor=True)
def doctor(options: Options, report: Report) -> None:
    """Check that gdbext can work here, and say what to fix.

    It checks gdb and its Python, the heap kernel, the right to trace, and where cores go. With -p it adds
    where the daemon's types will come from, and its core limit. It changes nothing, and never stops the daemon.
    """
    from gdbext.doctor.examination import Examination
    from gdbext.views import doctor as view

    view.show(Examination(options.pid, options.gdb, report.problems), report)


def print_lines(lines: Iterable[str], report: Report) -> None:
    report.summary["text"] = text = "".join(f"{line}\n" for line in lines)
    for line in text.splitlines():
        report.say(line)


@command("gdbinit", "Set-up", "gdbinit >> ~/.gdbinit", needs=Needs.HOST)
def gdbinit(options: Options, report: Report) -> None:
    """Print the line that loads gdbext into gdb.

    gdb's Python need not be the one that installed gdbext.
    """
    if console.printable(locations.LOADER) != locations.LOADER:
        raise UsageError(
            f"the path {locations.LOADER} cannot be written in this locale",
            "Set LC_ALL=C.UTF-8, or move gdbext to a folder with a plain name.",
        )
    print_lines([f"source {locations.LOADER}"], report)


@command(
    "completion",
    "Set-up",
    "completion bash > /etc/bash_completion.d/gdbext",
    [argument("shell", choices=("bash", "zsh"), help="the shell that will load it")],
    Needs.HOST,
)
def completion(options: Options, report: Report) -> None:
    """Print a script that completes gdbext's commands and options."""
    from gdbext.commands.reference import completion

    print_lines(completion.script(options.shell, declared()), report)


@command("man", "Set-up", "man | man -l -", needs=Needs.HOST)
def man(options: Options, report: Report) -> None:
    """Print the man page, which pip also installs."""
    from gdbext.commands.reference import man_page

    print_lines(man_page.page(declared()), report)
