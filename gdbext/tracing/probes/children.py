"""The children that allocate in the daemon's own heap: those of `vfork`, or of `clone` with CLONE_VM."""

import struct
from typing import Dict, Set

from gdbext.stacks.frames import is_runtime
from gdbext.target.target import Target

_FORK = struct.Struct("8xIIII")  # the child's pid, its parent's, and the thread of each


def may_have(target: Target) -> bool:
    """posix_spawn makes such children too, but they do not allocate."""
    files = (module.file for module in target.modules if not is_runtime(module))
    return any(file and not {"vfork", "clone"}.isdisjoint(file.imports()) for file in files)


class Family:
    """The processes with one heap. The kernel reports each birth, and just after that whether it shares memory."""

    def __init__(self, pids: Set[int]) -> None:
        self.pids = pids
        self._youngest: Dict[int, int] = {}  # by the thread that made it

    def note_birth(self, data: bytes, at: int) -> None:
        pid, parent, _, thread = _FORK.unpack_from(data, at)
        if pid != parent:
            self.pids.discard(pid)  # its number may have been another's
            self._youngest[thread] = pid

    def note_sharing(self, parent: int, thread: int) -> None:
        if parent in self.pids and thread in self._youngest:
            self.pids.add(self._youngest.pop(thread))
