"""From the command line to the command that it names."""

import difflib
import os
from typing import List, Sequence

from gdbext import __version__
from gdbext.base import console
from gdbext.base.errors import UsageError
from gdbext.commands import catalogue, output, parsing, running
from gdbext.commands.declaration import Command, Needs, Options
from gdbext.profiles import shelf
from gdbext.report import EXIT_USAGE
from gdbext.runner import run_gdb, supervise
from gdbext.runner.request import Request


def usage() -> str:
    return (
        "usage: gdbext COMMAND [-p PID|NAME | -c CORE] [--json] [options]\n\n"
        f"{parsing.overview(catalogue.commands().values())}\n\n"
        "`gdbext COMMAND --help` gives its options and an example.\n"
        "Exit codes: 0 clean, 1 findings, 2 wrong usage or no target, 3 incomplete.\n"
    )


def run(arguments: List[str]) -> int:
    console.OUT.redirect(1)
    console.ERR.redirect(2)
    supervise.exit_on_signals()
    return output.to_exit_code(lambda: _run_or_help(arguments), arguments)


def _run_or_help(arguments: List[str]) -> int:
    try:
        return _dispatch(arguments)
    except parsing.HelpWanted as wanted:
        console.OUT.write(str(wanted))
        return 0


def _dispatch(arguments: List[str]) -> int:
    if not arguments:
        console.ERR.write(usage())
        return EXIT_USAGE
    name, *rest = arguments
    if name in ("help", "-h", "--help"):
        if rest:
            return _dispatch([rest[0], "--help"])
        raise parsing.HelpWanted(usage())
    if name == "--version":
        raise parsing.HelpWanted(f"gdbext {__version__}\n")
    commands = catalogue.commands(internal=name.startswith("_"))
    if name not in commands:
        guess = "".join(f"Did you mean {close}? " for close in difflib.get_close_matches(name, commands, 1))
        raise UsageError(
            f"`{name}` is not a command", f"{guess}The command comes first; see `gdbext --help`."
        )
    command = commands[name]
    options = _parsed(command, rest)
    if hasattr(options, "profile"):
        shelf.give(options.profile)
    if not command.needs.has_target:
        report = running.run_on_host(command, options)
        output.show(report, options)
        return output.exit_code(report, options)
    request = parsing.request_for(arguments, options)._replace(controls=command.needs is Needs.CONTROL)
    _require_one_target(command, request)
    return run_gdb.run(request)


def _require_one_target(command: Command, request: Request) -> None:
    if request.start and request.pid:
        raise UsageError(f"{command.name} takes -p or a command to start, not both")
    if not request.start and bool(request.core) == bool(request.pid):
        wanted = "-p PID" if request.controls else "either -p PID or -c CORE"
        raise UsageError(f"{command.name} needs {wanted}", f"See `gdbext {command.name} --help`.")


def _parsed(command: Command, arguments: Sequence[str]) -> Options:
    parser = parsing.parser_for(command, in_launcher=True)
    options, extra = parser.parse_known_args(arguments)
    # gdb, gcore and strace take a core or a pid with no option before it.
    if (
        len(extra) == 1
        and command.needs is Needs.MEMORY
        and not (options.pid or options.core or extra[0].startswith("-"))
    ):
        flag = "-c" if os.path.isfile(extra[0]) else "-p"
        raise UsageError(
            f"unrecognized arguments: {extra[0]}", f"If that is the target, put {flag} before it."
        )
    return parser.options(arguments)
