"""How a command is declared."""

import argparse
import enum
import inspect
from typing import Any, Callable, Dict, List, NamedTuple, Sequence, Tuple, TypeVar

from gdbext.runner import quantities

FAMILIES = ("Triage", "Slurm", "Memory", "Growth", "Other daemons", "Set-up")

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
    completes: str  # "expression", "file" or ""
    suggests: Sequence[str]  # words to complete to, where other values are allowed too

    @property
    def is_option(self) -> bool:
        return self.flags[0].startswith("-")

    @property
    def takes_value(self) -> bool:
        return "action" not in self.settings

    @property
    def words(self) -> Sequence[str]:
        words: Sequence[str] = self.settings.get("choices", self.suggests)
        return words


def argument(*flags: str, completes: str = "", suggests: Sequence[str] = (), **settings: Any) -> Argument:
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
) -> Callable[[F], F]:
    """Declare a command. The first line of the function's docstring is its summary, the rest its help."""

    def declare(run: F) -> F:
        summary, _, description = (inspect.getdoc(run) or "").partition("\n\n")
        _DECLARED.append(
            Command(name, family, summary, description, arguments, example, example_target, needs, run)
        )
        return run

    return declare


def positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"`{text}` is not a whole number above 0")
    return int(text)


seconds = quantities.seconds


def byte_count(text: str) -> int:
    units = {"": 1, "b": 1}
    for power, prefix in enumerate("kmgt", 1):
        units.update({prefix: 1000**power, f"{prefix}b": 1000**power, f"{prefix}ib": 1024**power})
    return int(quantities.parse(text, units, "a size above 0, such as 500MB or 2GiB"))
