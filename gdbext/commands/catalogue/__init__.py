"""The declarations. Every start loads them all, so each command imports its implementation when it runs."""

import importlib
import pkgutil
from typing import Dict

from gdbext.commands.declaration import DECLARED, FAMILIES, Command, Needs


def commands(internal: bool = False) -> Dict[str, Command]:
    """By name, in the order that help lists them. An internal one, named `_so`, serves another command."""
    for _, module, _ in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module}")
    ordered = sorted(
        DECLARED, key=lambda command: (FAMILIES.index(command.family), command.needs is Needs.CONTROL)
    )
    return {command.name: command for command in ordered if internal or not command.name.startswith("_")}
