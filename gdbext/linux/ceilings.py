"""How many threads and mappings a process may have, and how many count against that."""

import contextlib
import os
from typing import Iterator, List, NamedTuple, Optional

from gdbext.base.errors import UsageError
from gdbext.linux import cgroups, procfs

THREADS, MAPPINGS = "threads", "mappings"


class Ceiling(NamedTuple):
    """Field names are part of the snapshot format."""

    resource: str
    used: int  # by all that share the limit
    limit: int
    limited_by: str


def read(pid: int, most_processes: Optional[int]) -> List[Ceiling]:
    """`most_processes` is its RLIMIT_NPROC."""
    mappings = procfs.read(pid, "maps").count(b"\n")
    on_host = procfs.text_of("/proc/loadavg").partition("/")[2].partition(" ")[0]
    pairs = [
        (MAPPINGS, str(mappings), procfs.text_of("/proc/sys/vm/max_map_count"), "vm.max_map_count"),
        *(
            (THREADS, on_host, procfs.text_of(f"/proc/sys/kernel/{n}"), f"kernel.{n}")
            for n in ("threads-max", "pid_max")
        ),
        *(
            (
                THREADS,
                procfs.text_of(f"{each}/pids.current"),
                procfs.text_of(f"{each}/pids.max"),
                f"{each}/pids.max",
            )
            for each, _ in cgroups.above(pid, "pids")
        ),
    ]
    found = [
        Ceiling(name, int(used), int(most), by)
        for name, used, most, by in pairs
        if (used + most).isdecimal() and used and most
    ]
    user = procfs.status(pid)["Uid"].split()[0]
    # Root is exempt, and no user has more threads than the host.
    if most_processes and user != "0" and on_host.isdecimal() and 2 * int(on_host) > most_processes:
        found.append(Ceiling(THREADS, sum(_threads_of_user(user)), most_processes, "RLIMIT_NPROC"))
    return found


def _threads_of_user(user: str) -> Iterator[int]:
    for pid in procfs.process_ids():
        with contextlib.suppress(UsageError):
            status = procfs.status(pid)
            if status["Uid"].split()[0] == user and pid != os.getpid():
                yield int(status["Threads"])
