"""A command line as other tools have taught people to type it, put in the form that the parsers take."""

import os
from typing import Iterator, List, Mapping, Sequence

from gdbext.base import words
from gdbext.base.errors import UsageError
from gdbext.commands import parsing
from gdbext.commands.declaration import Argument, Command, Needs
from gdbext.commands.reference import options
from gdbext.elf import reader

_OF_OTHER_TOOLS = {
    "squeue": "slurm-jobs",
    "sacct": "slurm-jobs",
    "sinfo": "slurm-nodes",
    "sdiag": "slurm-diag",
    "scontrol": "slurm-show",
    "sacctmgr": "slurm-show",
    "qstat": "torque-check",
    "condor_q": "condor-check",
    "bt": "crash-explain",
    "backtrace": "crash-explain",
    "pstack": "hang-explain",
    "gcore": "snapshot",
    "valgrind": "leak-scan",
    "leaks": "leak-scan",
    "clush": "fleet",
    "pdsh": "fleet",
}
_TARGET_FLAGS = ("-p", "--pid", "-c", "--core")


def _loose(arguments: Sequence[str], declared: Sequence[Argument]) -> Iterator[int]:
    """The places of the words that are neither options nor their values."""
    valued = {flag for each in declared if each.is_option and each.takes_value for flag in each.flags}
    for place, word in enumerate(arguments):
        if (word == "-" or not word.startswith("-")) and not (place and arguments[place - 1] in valued):
            yield place


def command_first(arguments: List[str], commands: Mapping[str, Command]) -> List[str]:
    """As in `gdbext -p 4242 triage`."""
    if arguments[0] in commands:
        return arguments
    for place in _loose(arguments, [each for c in commands.values() for each in options.everything_for(c)]):
        name = arguments[place]
        if name in commands:
            return [name, *arguments[:place], *arguments[place + 1 :]]
        guess = (
            f"Did you mean {_OF_OTHER_TOOLS[name]}? "
            if name in _OF_OTHER_TOOLS
            else words.nearest(name, commands)
        )
        raise UsageError(f"`{name}` is not a command", f"{guess}See `gdbext --help`.")
    raise UsageError("no command is given", "If in doubt, use `triage`. See `gdbext --help`.")


def with_target_flags(command: Command, arguments: List[str]) -> List[str]:
    """gdb, gcore and strace take a program, a core or a pid with no option before it."""
    given = [
        word for word in arguments if word.partition("=")[0] in _TARGET_FLAGS or word[:2] in _TARGET_FLAGS
    ]
    if given[1:] and "-p" in given and any("--partition" in each.flags for each in command.arguments):
        raise UsageError(
            "there are two targets, as -p names the daemon here", "For a partition, use --partition."
        )
    own = [each for each in command.arguments if not each.is_option]
    takes_pid = parsing.PID.flags in (each.flags for each in options.everything_for(command))
    if not takes_pid or (own and command.needs is not Needs.MEMORY):
        return arguments
    places = list(_loose(arguments, options.everything_for(command)))
    if own:  # then only a file can be the target, and only after what the command needs itself
        needed = sum(each.settings.get("nargs") in (None, "+") for each in own)
        places = [place for place in places[needed:] if not given and os.path.isfile(arguments[place])]
    flags = {
        place: _flag_for(arguments[place], command, is_alone=len(places) == 1 and not given)
        for place in places
    }
    targets = given + [flag for flag in flags.values() if flag != "-e"]
    if flags and len(targets) != 1:
        return arguments  # the parser names what is left over
    return [
        part for place, word in enumerate(arguments) for part in [*filter(None, [flags.get(place)]), word]
    ]


def _flag_for(word: str, command: Command, is_alone: bool) -> str:
    elf = reader.open_if_elf(word)
    if elf and elf.type != reader.ET_CORE:
        return "-p" if is_alone else "-e"
    is_file = word == "-" or (os.path.exists(word) and (not os.path.isdir(word) or "/" in word))
    is_core = (is_file or "/" in word or word.startswith("core")) and not word.endswith(".pid")
    return "-c" if is_core and command.needs is Needs.MEMORY else "-p"
