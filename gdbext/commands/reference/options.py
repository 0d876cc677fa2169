"""What every form of the reference says about an argument."""

from typing import List

from gdbext.commands import parsing
from gdbext.commands.declaration import Argument, Command

EXIT_CODES = {
    0: "Clean: checked, and nothing above a note.",
    1: "Findings: an error or warning about the daemon.",
    2: "Wrong usage, or the target cannot be opened.",
    3: "Incomplete: nothing found, but something could not be checked.",
}
VARIABLES = {
    "GDBEXT_GDB": "The gdb to run, unless `--gdb` names one.",
    "GDBEXT_GDB_TIMEOUT": "How long gdb may be stuck on a core before it is ended, as in `30m`.",
    "GDBEXT_KERNEL": "`python` makes the heap commands use the kernel's Python twin.",
    "GDBEXT_DEBUG": "`1` shows the traceback of an internal error; `gdb` also shows all that gdb said.",
    "NO_COLOR": "Turns colour off. There is none anyway unless the output is a terminal.",
    "TMPDIR": "Where the temporary snapshot, the tables and gdb's heap go when memory is short.",
    "DEBUGINFOD_URLS": "The servers that `--debuginfod` asks.",
}


def spelling(argument: Argument) -> str:
    """As in `-p, --pid PID|NAME`."""
    value: str = argument.settings.get("metavar") or "|".join(argument.words)
    if not argument.is_option:
        return value
    return ", ".join(argument.flags) + (f" {value}" if argument.takes_value else "")


def explanation(argument: Argument) -> str:
    return str(argument.settings["help"]).replace("%%", "%")


def synopsis(command: Command) -> str:
    """Without the options that it shares with others."""
    words = [command.name]
    for argument in sorted(command.arguments, key=lambda argument: argument.is_option):
        word = spelling(argument._replace(flags=argument.flags[:1]))
        is_needed = argument.settings.get("required") or (
            not argument.is_option and argument.settings.get("nargs") in (None, "+")
        )
        words.append(word if is_needed else f"[{word}]")
    return " ".join(words)


def everything_for(command: Command) -> List[Argument]:
    return [*command.arguments, *parsing.target_arguments(command), *parsing.output_arguments(command)]
