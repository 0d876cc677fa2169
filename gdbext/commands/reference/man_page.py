"""gdbext(1), in roff."""

import itertools
import re
from typing import Iterable, Iterator, Sequence, Tuple

from gdbext import __version__
from gdbext.commands import parsing
from gdbext.commands.declaration import Argument, Command
from gdbext.commands.reference import options


def page(commands: Sequence[Command]) -> Iterator[str]:
    yield f'.TH GDBEXT 1 "" "gdbext {__version__}" "User Commands"'
    yield from (".nh", ".ad l", ".SH NAME")
    yield r"gdbext \- say what a batch daemon holds, what it leaked, why it crashed and why it is stuck"
    yield ".SH SYNOPSIS"
    yield _text("`gdbext` COMMAND [-p PID|NAME | -c CORE] [--json] [options]")
    yield ".SH DESCRIPTION"
    yield _text(
        "gdbext reads a running or crashed slurmctld, Globus SEG, pbs_server or condor_schedd through gdb. "
        "With `-p` it takes a brief snapshot and reads that, so the daemon runs on. "
        "Only `slurm-guard` and `leak-trace` set breakpoints or write to it. "
        "If you do not know where to start, run `gdbext triage`. "
        "`gdbext gdbinit` prints the line that loads the same commands into gdb."
    )
    yield ".SH OPTIONS"
    yield from _arguments([*parsing.READING_ARGUMENTS, *parsing.OUTPUT_ARGUMENTS])
    for family, members in itertools.groupby(commands, lambda command: command.family):
        yield f".SH {family.upper()} COMMANDS".replace("OTHER DAEMONS COMMANDS", "COMMANDS FOR OTHER DAEMONS")
        for command in members:
            yield f".SS {_text(command.name)}"
            yield _text(f"`gdbext` {options.synopsis(command)}")
            for paragraph in filter(None, [command.summary, *command.description.split("\n\n")]):
                yield from (".PP", _text(paragraph))
            yield from _arguments(command.arguments)
            yield from (".PP", _text(f"Example: `{parsing.launcher_example(command)}`"))
    yield ".SH EXIT STATUS"
    yield from _items((str(code), meaning) for code, meaning in options.EXIT_CODES.items())
    yield ".SH ENVIRONMENT"
    yield from _items(options.VARIABLES.items())
    yield from (".SH SEE ALSO", _text("`gdb`(1), `core`(5), and the manual in gdbext's docs folder."))


def _arguments(arguments: Sequence[Argument]) -> Iterator[str]:
    return _items((options.spelling(argument), options.explanation(argument)) for argument in arguments)


def _items(items: Iterable[Tuple[str, str]]) -> Iterator[str]:
    for term, meaning in items:
        yield from (".TP", _text(f"`{term}`"), _text(meaning))


def _text(words: str) -> str:
    """One line, with `code` in bold."""
    escaped = " ".join(words.split()).replace("\\", r"\e").replace("-", r"\-")
    bold = re.sub("`(.*?)`", r"\\fB\1\\fR", escaped)
    return rf"\&{bold}" if bold.startswith((".", "'")) else bold
