"""What gdbext knows about particular daemons. Each folder exports `DAEMON`, a subclass of `base.Daemon`."""

import importlib
import pkgutil
from typing import List, Optional, Type, TypeVar

from gdbext.base.errors import UsageError
from gdbext.daemons.base import Daemon
from gdbext.target.target import Target

D = TypeVar("D", bound=Daemon)


def known() -> List[Type[Daemon]]:
    folders = [name for _, name, is_package in pkgutil.iter_modules(__path__) if is_package]
    return [importlib.import_module(f"{__name__}.{name}").DAEMON for name in folders]


def _recognise(target: Target) -> Optional[Daemon]:
    return next((daemon(target) for daemon in known() if daemon.recognises(target)), None)


def recognise(target: Target) -> Optional[Daemon]:
    return target.derived(_recognise)


def require(target: Target, wanted: Type[D]) -> D:
    daemon = recognise(target)
    if not isinstance(daemon, wanted):
        raise UsageError(
            f"this is {daemon.name if daemon else target.program or 'an unknown program'}, not {wanted.name}",
            "`triage`, `heap-summary` and `leak-scan` work on any program.",
        )
    return daemon
