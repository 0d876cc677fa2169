"""Which daemon a target is, and its heap as that daemon's folder reads it."""

from typing import TYPE_CHECKING, Optional, Tuple, Type, TypeVar

from gdbext.base.errors import UsageError
from gdbext.daemons import condor, seg, slurm, torque
from gdbext.daemons.base import Daemon
from gdbext.heap.naming.hints import Knowledge
from gdbext.target.target import Target

if TYPE_CHECKING:
    from gdbext.heap.analysis import Heap

D = TypeVar("D", bound=Daemon)

KNOWN: Tuple[Type[Daemon], ...] = (*condor.DAEMONS, *seg.DAEMONS, *slurm.DAEMONS, *torque.DAEMONS)


def _recognise(target: Target) -> Optional[Daemon]:
    return next((daemon(target) for daemon in KNOWN if daemon.recognises(target)), None)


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


def analyse(target: Target) -> "Heap":
    """For a caller that will change its tables. Others share `heap_of`."""
    from gdbext.heap.analysis import Heap

    daemon = recognise(target)
    return Heap(target, daemon.heap_knowledge() if daemon else Knowledge())


def heap_of(target: Target) -> "Heap":
    """Shared by every command until the process runs again. Raises Incomplete if there is no glibc heap."""
    daemon = recognise(target)
    return daemon.heap if daemon else target.derived(analyse)
