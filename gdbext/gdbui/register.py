"""Registration of the commands with gdb."""

import functools
import re
from typing import Dict, List, Union

import gdb

from gdbext import __version__
from gdbext.base import console, locations, words
from gdbext.base.errors import UsageError
from gdbext.commands import catalogue, output, parsing, running
from gdbext.commands.declaration import TEXT, Command, Needs, Options
from gdbext.gdbapi.session import SESSION
from gdbext.gdbui import completion, functions, printers
from gdbext.linux import oom_score
from gdbext.profiles import shelf
from gdbext.report import EXIT_USAGE, Report

STATUS_VARIABLE = "_gdbext_status"


def _show(report: Report, options: Options) -> None:
    gdb.set_convenience_variable(STATUS_VARIABLE, output.exit_code(report, options))
    # `pipe` takes the width away, and so does a user who wants nothing cut.
    output.show(report, options, is_piped=gdb.parameter("width") is None)
    if report.subject:
        printed = functions.leave_in_history(report.subject)
        console.OUT.write(printed * (options.format == TEXT))


def use_profile(options: Options) -> None:
    """--profile holds for the later commands too."""
    before = shelf.given()
    shelf.give(getattr(options, "profile", None))
    if shelf.given() != before:
        SESSION.forget_data()


class _Command(gdb.Command):
    def __init__(self, command: Command) -> None:
        self.declared = command
        self._parser = parsing.parser_for(command, in_launcher=False)
        usage, _, explanation = self._parser.format_help().partition("\n\n")
        # gdb lists a command by the first line of its help.
        self.__doc__ = f"{command.summary}\n{usage}{explanation[len(command.summary) :]}".rstrip()
        super().__init__(command.name, gdb.COMMAND_USER)

    def invoke(self, argument: str, from_tty: bool) -> None:
        self.dont_repeat()
        gdb.set_convenience_variable(STATUS_VARIABLE, EXIT_USAGE)
        try:
            if self.declared.needs is Needs.HOST:
                raise self._only_outside(argument)
            with oom_score.first_victim():
                self._run(self._parser.options(gdb.string_to_argv(argument)))
        except parsing.HelpWanted as wanted:
            console.OUT.write(str(wanted))
            gdb.set_convenience_variable(STATUS_VARIABLE, 0)
        except UsageError as error:
            raise functions.refusal(f"{self.declared.name}: {error}") from None
        except KeyboardInterrupt:
            raise gdb.GdbError(f"{self.declared.name}: interrupted") from None

    def _only_outside(self, argument: str) -> UsageError:
        takes_pid = any("--pid" in each.flags for each in self.declared.arguments)
        is_named = re.search(r"(^|\s)(-p|--pid|--read)", argument)
        pid = gdb.selected_inferior().pid if SESSION.is_attached() else 0
        target = f"-p {pid or 'PID'}" if takes_pid and not is_named else ""
        typed = " ".join(filter(None, [locations.launcher(), self.declared.name, target, argument]))
        if not takes_pid:
            return UsageError("it runs outside gdb", f"Use: shell {typed}")
        return UsageError(
            "it traces the daemon itself, so it runs outside gdb", f"Detach, then: shell {typed}"
        )

    def _run(self, options: Options) -> None:
        use_profile(options)
        if self.declared.needs is Needs.MACHINE:
            _show(running.run_on_host(self.declared, options), options)
            return
        if self.declared.needs is Needs.MEMORY:
            _show(running.run_on_target(self.declared, options, SESSION.target()), options)
            return
        from gdbext.gdbapi.control import GdbControl

        control = GdbControl()
        try:
            _show(running.run_controlling(self.declared, options, control), options)
        finally:
            control.pass_ending_on()

    def complete(self, text: str, word: str) -> Union[int, List[str]]:
        return completion.complete(self.declared, text, word)


class _Overview(gdb.Command):
    def __init__(self, commands: Dict[str, _Command]) -> None:
        self._commands = commands
        overview = parsing.overview(each.declared for each in commands.values())
        self.__doc__ = (
            f"List the commands of gdbext {__version__}.\n\n{overview}\n\n"
            f"`help COMMAND` gives its options and an example. Each takes --json and sets ${STATUS_VARIABLE}:\n"
            "0 clean, 1 findings, 2 wrong usage, 3 incomplete."
        )
        super().__init__("gdbext", gdb.COMMAND_USER)

    def invoke(self, argument: str, from_tty: bool) -> None:
        name, _, rest = argument.strip().partition(" ")
        if name in ("", "help", "-h", "--help"):
            console.OUT.write(f"{self.__doc__}\n")
        elif name in self._commands:
            self._commands[name].invoke(rest, from_tty)
        else:
            gdb.set_convenience_variable(STATUS_VARIABLE, EXIT_USAGE)
            guess = words.nearest(name, self._commands)
            raise gdb.GdbError(f"gdbext: {name!a} is not a command. {guess}`gdbext` lists them.")

    def complete(self, text: str, word: str) -> Union[int, List[str]]:
        name, space, rest = text.partition(" ")
        if space:
            return self._commands[name].complete(rest, word) if name in self._commands else gdb.COMPLETE_NONE
        return [each[len(name) - len(word or "") :] for each in self._commands if each.startswith(name)]


@functools.lru_cache(maxsize=None)
def register() -> None:
    commands = [c for c in catalogue.commands().values() if (c.family, c.needs) != ("Set-up", Needs.HOST)]
    _Overview({command.name: _Command(command) for command in commands})
    functions.register()
    printers.register()
