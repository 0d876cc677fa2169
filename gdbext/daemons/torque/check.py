"""`torque-check`: what pbs_server holds, whether its lists agree, and where its memory went."""

from typing import Iterator, List, Union

from gdbext.base.errors import Incomplete
from gdbext.base.problems import Problems
from gdbext.daemons.torque import Torque, connections, inventory, job_memory, lost_memory
from gdbext.daemons.torque.connections import Connections
from gdbext.daemons.torque.job_memory import JobMemory, LargestJobs
from gdbext.daemons.torque.lost_memory import Leaks, Owners
from gdbext.daemons.torque.server import Server
from gdbext.heap.glibc.blocks import Totals

Part = Union[inventory.Part, JobMemory, LargestJobs, Connections, Totals, Owners, Leaks]


def check(torque: Torque, problems: Problems, brief: bool = False) -> Iterator[Part]:
    """Each part comes as it is read, so that a failure costs none before it.

    `brief` leaves out the single jobs, and the heap's owners and leaks.
    """
    waste: List[Union[Connections, Leaks]] = []
    try:
        for part in _parts(torque, problems, brief):
            if isinstance(part, (Connections, Leaks)):
                waste.append(part)
            yield part
    finally:
        # Damage comes first, and then the largest loss.
        for part in sorted(waste, key=lambda part: -part.wasted_bytes):
            if isinstance(part, Leaks):
                lost_memory.report_waste(part, problems)
            else:
                connections.report_waste(part, problems)


def _parts(torque: Torque, problems: Problems, brief: bool) -> Iterator[Part]:
    with problems.attempt():
        server = torque.target.derived(Server)
        held = inventory.Inventory(server, problems)
        yield from held.read()
        with held.step(job_memory.STEP):
            yield from job_memory.check(server, torque.heap.blocks, held.job_states, not brief, problems)
        with held.step("connection buffers"):
            buffers = connections.read(torque.target, server.is_linked)
            if buffers:
                yield buffers
                if not buffers.open_from:
                    raise Incomplete(
                        "a core has no file information, and svr_conn is missing", "Use -p, or a snapshot."
                    )
    if not brief:
        with problems.attempt("lost memory"):
            yield from lost_memory.read(torque.heap, problems)
