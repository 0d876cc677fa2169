"""The declarations. Every start loads them all, so each command imports its implementation when it runs."""

import importlib
import pkgutil
from typing import Dict

from gdbext.commands.declaration import Command, declared


def commands(internal: bool = False) -> Dict[str, Command]:
    """All that are `declared`, by name."""
    for _, module, _ in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module}")
    return {command.name: command for command in declared(internal)}
