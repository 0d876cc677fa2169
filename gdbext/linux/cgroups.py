"""The cgroups of a process."""

import os
import re
from typing import Iterator, Tuple, Union

from gdbext.linux.procfs import text_of


def above(pid: Union[int, str], controller: str) -> Iterator[Tuple[str, bool]]:
    """Each folder that may limit it, innermost first, and whether that is of version 1."""
    mounts = re.findall(
        r"^\S+ \S+ \S+ (\S+) (\S+) .* - (cgroup2?) \S+ (\S+)", text_of("/proc/self/mountinfo"), re.M
    )
    for controllers, path in re.findall(r"^\d+:([^:]*):(/.*)", text_of(f"/proc/{pid}/cgroup"), re.M):
        for root, mount, kind, options in mounts:
            is_v1 = controller in controllers.split(",") and controller in options.split(",")
            if is_v1 or (kind == "cgroup2" and not controllers):
                # A container sees only the part of the tree from its own cgroup down.
                inside = os.path.relpath(path, root)
                names = [] if inside.startswith("..") or inside == "." else inside.split("/")
                for depth in range(len(names), -1, -1):
                    yield os.path.join(mount, *names[:depth]), is_v1
