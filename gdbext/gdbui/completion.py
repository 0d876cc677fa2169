"""Tab, for a command's options and for the names that the daemon holds."""

import contextlib
import glob
import os
from typing import List, Sequence, Union

import gdb

from gdbext.base import console
from gdbext.base.errors import GdbextError
from gdbext.commands import parsing
from gdbext.commands.declaration import Command
from gdbext.daemons import registry
from gdbext.gdbapi.session import SESSION

_HELD = ("node", "partition", "owner")


def complete(command: Command, text: str, word: str) -> Union[int, List[str]]:
    *before, typed = text.split(" ")
    arguments = [*command.arguments, *parsing.gdb_arguments(command), *parsing.output_arguments(command)]

    def offered(choices: Sequence[str], start: str) -> List[str]:
        """gdb breaks words at "-" and the like, so candidates lose what was typed before the last break."""
        kept = max(0, len(start) - len(word or ""))
        return [each[kept:] for each in choices if each.startswith(start) and console.printable(each) == each]

    if typed.startswith("-"):
        return offered([flag for each in arguments for flag in each.main_flags], typed)
    valued = [each for each in arguments if before[-1:] and before[-1] in each.flags and each.takes_value]
    for wanted in valued or [each for each in arguments if not each.is_option]:
        if wanted.completes == "file":  # gdb's own would take the whole line for the name
            paths = glob.glob(f"{glob.escape(typed)}*")
            return offered([path + "/" * os.path.isdir(path) for path in paths], typed)
        choices = _held(wanted.completes) if wanted.completes in _HELD else wanted.words
        otherwise = gdb.COMPLETE_EXPRESSION if wanted.completes == "expression" else gdb.COMPLETE_NONE
        return offered(choices, typed.rpartition(",")[2]) or otherwise
    return gdb.COMPLETE_NONE


def _held(kind: str) -> List[str]:
    with contextlib.suppress(GdbextError):
        target = SESSION.target()
        if kind == "owner":
            return [each.path for each in registry.heap_of(target).owners().subtree() if each.path]
        daemon = registry.recognise(target)
        return daemon.names(kind) if daemon else []
    return []
