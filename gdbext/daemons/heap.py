"""The heap of a target, read with what its daemon's folder knows."""

from gdbext.daemons import recognise
from gdbext.heap.analysis import Heap
from gdbext.heap.naming.hints import Knowledge
from gdbext.target.target import Target


def analyse(target: Target) -> Heap:
    """For a caller that will change its tables. Others share `heap_of`."""
    daemon = recognise(target)
    return Heap(target, daemon.heap_knowledge() if daemon else Knowledge())


def heap_of(target: Target) -> Heap:
    """Shared by every command until the process runs again. Raises Incomplete if there is no glibc heap."""
    return target.derived(analyse)
