"""How a command is declared."""

import argparse
import enum
import inspect
import os
from typing import Any, Callable, Dict, List, Mapping, NamedTuple, Optional, Sequence, Tuple, TypeVar

from gdbext.base import quantities

FAMILIES = ("Triage", "Slurm", "Memory", "Growth", "Other daemons", "Unattended", "Set-up")

TEXT, JSON, NAGIOS, PROMETHEUS = FORMATS = ("text", "json", "nagios", "prometheus")

Options = argparse.Namespace
F = TypeVar("F", bound=Callable[..., None])


class Needs(enum.Enum):
    MEMORY = "reads a core or a process"  # run(target, options, report); the launcher takes a snapshot
    CONTROL = "controls a live process"  # run(control, options, report); gdb stays attached
    HOST = "runs in the launcher, without gdb"  # run(options, report)
    MACHINE = "looks at the machine, from the launcher or from gdb"  # run(options, report)

    @property
    def has_target(self) -> bool:
        return self in (Needs.MEMORY, Needs.CONTROL)


class Argument(NamedTuple):
    flags: Tuple[str, ...]
    settings: Dict[str, Any]  # as for argparse
    completes: str  # "expression", "file", "node", "partition", "owner" or ""
    suggests: Sequence[str]  # words to complete to, where other values are allowed too

    @property
    def is_option(self) -> bool:
        return self.flags[0].startswith("-")

    @property
    def main_flags(self) -> List[str]:
        """Without the long ones that are only Slurm's spellings, which would make Tab ambiguous."""
        return [flag for flag in self.flags if not flag.startswith("--") or flag == self.flags[-1]]

    @property
    def takes_value(self) -> bool:
        return self.settings.get("action") != "store_true"

    @property
    def words(self) -> Sequence[str]:
        words: Sequence[str] = self.settings.get("choices", self.suggests)
        return words


def argument(*flags: str, completes: str = "", suggests: Sequence[str] = (), **settings: Any) -> Argument:
    if completes == "file":  # a shell leaves the ~ of --core=~/x, and gdb leaves any
        settings.setdefault("type", os.path.expanduser)
    return Argument(flags, settings, completes, suggests)


class Command(NamedTuple):
    name: str
    family: str
    summary: str
    description: str
    arguments: Sequence[Argument]
    example: str  # as typed in gdb
    example_target: str  # what the shell's example adds
    needs: Needs
    run: Callable[..., None]
    formats: Sequence[str]
    instead: Mapping[str, str]  # by an option of the tool that it resembles, what to do here


def is_for_monitoring(options: Options) -> bool:
    return options.format in (NAGIOS, PROMETHEUS)


_DECLARED: List[Command] = []


def declared(internal: bool = False) -> List[Command]:
    """In the order that help lists them. An internal one, named `_so`, serves another command."""
    wanted = (each for each in _DECLARED if internal or not each.name.startswith("_"))
    return sorted(wanted, key=lambda each: (FAMILIES.index(each.family), each.needs is Needs.CONTROL))


def command(
    name: str,
    family: str,
    example: str,
    arguments: Sequence[Argument] = (),
    needs: Needs = Needs.MEMORY,
    example_target: str = "-p slurmctld",
    can_monitor: bool = False,
    instead: Optional[Mapping[str, str]] = None,
) -> Callable[[F], F]:
    """Declare a command. The first line of the function's docstring is its summary, the rest its help.

    One that reads a daemon has the formats for monitoring, and so has any other that `can_monitor`.
    """
    formats = FORMATS if can_monitor or needs is Needs.MEMORY else (TEXT, JSON)
    advice = {flag: text for flags, text in (instead or {}).items() for flag in flags.split()}

    def declare(run: F) -> F:
        summary, _, description = (inspect.getdoc(run) or "").partition("\n\n")
        _DECLARED.append(
            Command(
                name,
                family,
                summary,
                description,
                arguments,
                example,
                example_target,
                needs,
                run,
                formats,
                advice,
            )
        )
        return run

    return declare


positive_integer, seconds, byte_count = quantities.count, quantities.seconds, quantities.byte_count
