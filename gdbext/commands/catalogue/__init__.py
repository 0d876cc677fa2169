"""The declarations. Every start loads them all, so each command imports its implementation when it runs."""

import importlib
import pkgutil
from typing import Dict

from gdbext.commands.declaration import DECLARED, FAMILIES, Command


def commands() -> Dict[str, Command]:
    """By name, in the order that help lists them."""
    for _, module, _ in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module}")
    return {command.name: command for command in sorted(DECLARED, key=lambda c: FAMILIES.index(c.family))}
