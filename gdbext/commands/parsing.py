"""Parsers and help, made from the declarations."""

import argparse
import itertools
import re
from typing import Iterable, List, Mapping, NoReturn, Sequence

from gdbext.base import words
from gdbext.base.errors import UsageError
from gdbext.commands.declaration import (
    FORMATS,
    JSON,
    TEXT,
    Argument,
    Command,
    Needs,
    Options,
    argument,
    positive_integer,
    seconds,
)
from gdbext.runner.request import DEFAULT_MAX_PAUSE, Request

_FORMAT = argument(
    "--format",
    type=str.lower,
    choices=FORMATS,
    help="nagios and prometheus are for a site's monitoring, on the commands that read (default: text)",
)
OUTPUT_ARGUMENTS = (
    _FORMAT,
    argument("--json", action="store_true", help="print one JSON record, never cut"),
    argument("--limit", type=positive_integer, metavar="N", help="show N rows of each table"),
    argument("--all", action="store_true", help="show every row and finding, uncut"),
)

PID = argument(
    "-p", "--pid", metavar="PID|NAME", help="a running daemon, by pid, name, pid file, unit or program"
)
GDB = argument(
    "--gdb", metavar="PATH", completes="file", help="the gdb to run (default: $GDBEXT_GDB, or gdb)"
)
_CORE = argument(
    "-c", "--core", metavar="CORE", completes="file", help="a core or snapshot, packed or not; - for stdin"
)
_ATTACH = argument("--attach", action="store_true", help="keep the daemon stopped instead of copying it")
MAX_PAUSE = argument(
    "--max-pause",
    type=seconds,
    default=DEFAULT_MAX_PAUSE,
    metavar="SECONDS",
    help="never stop the daemon for longer (default: 3s)",
)
STOP_ALL = argument(
    "--stop-all", action="store_true", help="stop every thread, even one whose transfer that cuts short"
)
DEBUG_DIR = argument("--debug-dir", metavar="DIR", completes="file", help="where separate debug files are")
PROFILE = argument(
    "--profile", metavar="FILE", completes="file", help="the layout profile of a stripped Slurm's build"
)
SYMBOLS = (
    argument(
        "-e", "--exe", metavar="PROGRAM", completes="file", help="the program (default: the target's own)"
    ),
    argument("--sysroot", metavar="DIR", completes="file", help="a copy of the daemon's host's files"),
    DEBUG_DIR,
    PROFILE,
    argument("--debuginfod", action="store_true", help="let gdb fetch debug info from $DEBUGINFOD_URLS"),
    GDB,
)
READING_ARGUMENTS = (PID, _CORE, _ATTACH, MAX_PAUSE, STOP_ALL, *SYMBOLS)


def target_arguments(command: Command) -> Sequence[Argument]:
    """What the launcher adds; inside gdb the target is already open."""
    if command.needs is Needs.MEMORY:
        return READING_ARGUMENTS
    return (PID, STOP_ALL, *SYMBOLS) if command.needs is Needs.CONTROL else ()


def output_arguments(command: Command) -> Sequence[Argument]:
    return (
        _FORMAT._replace(settings={**_FORMAT.settings, "choices": command.formats}),
        *OUTPUT_ARGUMENTS[1:],
    )


def gdb_arguments(command: Command) -> Sequence[Argument]:
    """What is left of them at gdb's prompt."""
    return (PROFILE,) if command.needs.has_target else ()


def request_for(arguments: Sequence[str], options: Options) -> Request:
    """To run `arguments` on the target that the launcher's options name."""
    return Request(
        arguments, **{name: value for name, value in vars(options).items() if name in Request._fields}
    )


class HelpWanted(Exception):
    """Carries the help text out of argparse, which would print it and exit gdb."""


def _with_dashes_that_are_no_options(arguments: Sequence[str]) -> List[str]:
    """As in squeue's `-S -D`, and in `$list(job_list, -1)` or `job ->details`."""
    kept: List[str] = []
    for word in arguments:
        if kept[-1:] in (["-S"], ["--sort"]) and re.match(r"-\w", word):
            kept[-1] = f"--sort={word}"
        else:
            kept.append(f" {word}" if re.match(r"-(>|\d+[^\d.])", word) else word)
    return kept


class Parser(argparse.ArgumentParser):
    instead: Mapping[str, str] = {}

    def error(self, message: str) -> NoReturn:
        raise UsageError(message, f"See `{self.prog} --help`.")

    def print_help(self, file: object = None) -> None:
        raise HelpWanted(self.format_help())

    def options(self, arguments: Sequence[str]) -> Options:
        options, rest = self.parse_known_args(_with_dashes_that_are_no_options(arguments))
        unknown = [word for word in rest if word.startswith("-")]
        if rest and not unknown and hasattr(options, "listed"):  # argparse ends a list at the first option
            options.listed += rest
        elif rest:
            guess = self._guess(unknown[0].partition("=")[0]) if unknown else ""
            raise UsageError(f"unrecognized arguments: {' '.join(rest)}", f"{guess}See `{self.prog} --help`.")
        return self.settle_format(options)

    def _guess(self, flag: str) -> str:
        advice = self.instead.get(flag) or self.instead.get(flag[:2])
        known = [each for each in self._option_string_actions if each.startswith("--")]
        return f"{advice} " if advice else words.nearest(flag, known)

    def settle_format(self, options: Options) -> Options:
        if options.json and options.format not in (None, JSON):
            self.error(f"--json and --format {options.format} ask for two formats")
        options.format = options.format or (JSON if options.json else TEXT)
        options.json = options.format == JSON
        return options


def parser_for(command: Command, in_launcher: bool) -> Parser:
    prefix = "gdbext " if in_launcher else ""
    parser = Parser(
        prog=prefix + command.name,
        description=f"{command.summary}\n\n{command.description}".strip(),
        epilog=f"example:\n  {launcher_example(command) if in_launcher else command.example}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        # An abbreviation that works today would break when a later release adds an option.
        allow_abbrev=False,
    )
    parser.instead = command.instead
    if hasattr(parser, "color"):  # Python 3.14 colours help, which gdb would keep as text
        parser.color = False
    for declared in command.arguments:
        parser.add_argument(*declared.flags, **declared.settings)
    for title, shared in (
        ("target", target_arguments(command) if in_launcher else gdb_arguments(command)),
        ("output", output_arguments(command)),
    ):
        group = parser.add_argument_group(title)
        for declared in shared:
            group.add_argument(*declared.flags, **declared.settings)
    return parser


def launcher_example(command: Command) -> str:
    return f"gdbext {command.example}" + (f" {command.example_target}" if command.needs.has_target else "")


def overview(commands: Iterable[Command]) -> str:
    lines: List[str] = []
    for family, members in itertools.groupby(commands, lambda command: command.family):
        lines += ["", f"{family}:", *(f"  {command.name:<14} {command.summary}" for command in members)]
    return "\n".join(lines[1:])
