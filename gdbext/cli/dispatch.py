"""From the command line to the command that it names."""

from typing import List

from gdbext import __version__
from gdbext.base import console
from gdbext.base.errors import UsageError
from gdbext.cli import habits
from gdbext.commands import catalogue, output, parsing, running
from gdbext.commands.declaration import Command, Needs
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
    if name in ("--version", "-V", "version"):
        raise parsing.HelpWanted(f"gdbext {__version__}\n")
    commands = catalogue.commands(internal=name.startswith("_"))
    name, *rest = habits.command_first(arguments, commands)
    command = commands[name]
    rest = habits.with_target_flags(command, rest)
    arguments, options = [name, *rest], parsing.parser_for(command, in_launcher=True).options(rest)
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
