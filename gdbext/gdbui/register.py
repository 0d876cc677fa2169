"""Registration of the commands with gdb."""

import functools
from typing import List, Union

import gdb

from gdbext import __version__
from gdbext.base import console, locations
from gdbext.base.errors import UsageError
from gdbext.commands import catalogue, output, parsing, running
from gdbext.commands.declaration import Command, Needs, Options
from gdbext.gdbapi.session import SESSION
from gdbext.gdbui import printers
from gdbext.linux import oom_score
from gdbext.profiles import shelf
from gdbext.report import EXIT_USAGE, Report

STATUS_VARIABLE = "_gdbext_status"
_COMPLETERS = {"expression": gdb.COMPLETE_EXPRESSION, "file": gdb.COMPLETE_FILENAME}


def _show(report: Report, options: Options) -> None:
    gdb.set_convenience_variable(STATUS_VARIABLE, output.exit_code(report, options))
    output.show(report, options)


def use_profile(options: Options) -> None:
    """--profile holds for the later commands too."""
    before = shelf.given()
    shelf.give(getattr(options, "profile", None))
    if shelf.given() != before:
        SESSION.forget_data()


class _Command(gdb.Command):
    def __init__(self, command: Command) -> None:
        self._command = command
        self._parser = parsing.parser_for(command, in_launcher=False)
        usage, _, explanation = self._parser.format_help().partition("\n\n")
        # gdb lists a command by the first line of its help.
        self.__doc__ = f"{command.summary}\n{usage}{explanation[len(command.summary) :]}".rstrip()
        super().__init__(command.name, gdb.COMMAND_USER)

    def invoke(self, argument: str, from_tty: bool) -> None:
        self.dont_repeat()
        gdb.set_convenience_variable(STATUS_VARIABLE, EXIT_USAGE)
        try:
            if self._command.needs is Needs.HOST:
                typed = f"{locations.launcher()} {self._command.name} {argument}".strip()
                raise UsageError(
                    "it traces the daemon itself, so it runs outside gdb", f"Detach, then: shell {typed}"
                )
            with oom_score.first_victim():
                self._run(self._parser.options(gdb.string_to_argv(argument)))
        except parsing.HelpWanted as wanted:
            console.OUT.write(str(wanted))
            gdb.set_convenience_variable(STATUS_VARIABLE, 0)
        except UsageError as error:
            message = console.printable(f"{self._command.name}: {error}")
            raise gdb.GdbError(message.encode("ascii", "backslashreplace").decode()) from None
        except KeyboardInterrupt:
            raise gdb.GdbError(f"{self._command.name}: interrupted") from None

    def _run(self, options: Options) -> None:
        use_profile(options)
        if self._command.needs is Needs.MACHINE:
            _show(running.run_on_host(self._command, options), options)
            return
        if self._command.needs is Needs.MEMORY:
            _show(running.run_on_target(self._command, options, SESSION.target()), options)
            return
        from gdbext.gdbapi.control import GdbControl

        control = GdbControl()
        try:
            _show(running.run_controlling(self._command, options, control), options)
        finally:
            control.pass_ending_on()

    def complete(self, text: str, word: str) -> Union[int, List[str]]:
        *before, typed = text.split(" ")
        arguments = [
            *self._command.arguments,
            *parsing.gdb_arguments(self._command),
            *parsing.output_arguments(self._command),
        ]
        # gdb breaks words at "-", so candidates lose what was typed before the last break.
        kept = len(typed) - len(word or "")
        if typed.startswith("-"):
            return [flag[kept:] for a in arguments for flag in a.flags if flag.startswith(typed)]
        previous = before[-1] if before else ""
        valued = [a for a in arguments if previous in a.flags and a.takes_value]
        for wanted in valued or [a for a in arguments if not a.is_option]:
            choices = [choice for choice in wanted.words if choice.startswith(typed)]
            if choices:
                return [choice[kept:] for choice in choices]
            return _COMPLETERS.get(wanted.completes, gdb.COMPLETE_NONE)
        return gdb.COMPLETE_NONE


class _Overview(gdb.Command):
    def __init__(self, commands: List[Command]) -> None:
        self.__doc__ = (
            f"List the commands of gdbext {__version__}.\n\n{parsing.overview(commands)}\n\n"
            f"`help COMMAND` gives its options and an example. Each takes --json and sets ${STATUS_VARIABLE}:\n"
            "0 clean, 1 findings, 2 wrong usage, 3 incomplete."
        )
        super().__init__("gdbext", gdb.COMMAND_USER, gdb.COMPLETE_NONE)

    def invoke(self, argument: str, from_tty: bool) -> None:
        console.OUT.write(f"{self.__doc__}\n")


@functools.lru_cache(maxsize=None)
def register() -> None:
    commands = [c for c in catalogue.commands().values() if (c.family, c.needs) != ("Set-up", Needs.HOST)]
    for command in commands:
        _Command(command)
    _Overview(commands)
    printers.register()
