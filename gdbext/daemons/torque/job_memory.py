"""The heap that each job and each attribute name holds."""

import collections
import contextlib
from typing import Counter, Dict, List, NamedTuple, Tuple

from gdbext.base import units
from gdbext.base.errors import NotCaptured, Unreadable
from gdbext.daemons.registry import heap_of
from gdbext.daemons.torque.attributes import Attributes
from gdbext.daemons.torque.consistency import report_damaged_job
from gdbext.daemons.torque.server import Server, state_name
from gdbext.heap.glibc.blocks import USED
from gdbext.report import Column, Report, Row

_JOB_RECORD = "(job record)"
_MOST_BAD_POINTERS = 100

_JOB_COLUMNS = (
    Column("job_id", "JOB"),
    Column("state", "STATE"),
    Column("queue", "QUEUE"),
    Column("user", "USER"),
    Column("bytes", "BYTES", "bytes"),
    Column("largest_attribute", "LARGEST ATTRIBUTE"),
)
_ATTRIBUTE_COLUMNS = (
    Column("attribute", "ATTRIBUTE"),
    Column("jobs", "JOBS", "count"),
    Column("bytes", "BYTES", "bytes"),
)


class _JobUsage(NamedTuple):
    bytes: int
    largest_attribute: str
    address: int


def check_jobs(server: Server, states: Dict[int, int], each_job: bool, report: Report) -> None:
    """`states` has the state of each job by its address."""
    usage = _Usage(server)
    jobs = sorted(map(usage.weigh, states), key=lambda job: -job.bytes)
    total = sum(job.bytes for job in jobs)
    report.summary.update(job_bytes=total, bytes_per_job=total // len(jobs) if jobs else None)
    title = f"Memory of jobs: {units.size(total)}, {units.size(total / max(len(jobs), 1))} a job"
    rows = report.table("attributes", _ATTRIBUTE_COLUMNS, title, first_rows=6)
    for name, size in usage.bytes_by_name.most_common():
        rows.append({"attribute": name, "jobs": usage.jobs_by_name[name], "bytes": size})
    for job, name, problem in usage.bad_pointers[:_MOST_BAD_POINTERS]:
        if _is_locked(server, job):
            report.gap("mid-update", f"{server.describe_job(job)} was being changed", "Run it again.")
        else:
            holder = server.all_jobs if name == _JOB_RECORD else f"{name} of {server.describe_job(job)}"
            report_damaged_job(job, f"{holder} points at {problem}", report)
    if each_job:
        rows = report.table("jobs", _JOB_COLUMNS, "Largest jobs", first_rows=5)
        rows += (usage.row(job, states[job.address]) for job in jobs)


def _is_locked(server: Server, job: int) -> bool:
    """A thread that holds the job may be between freeing an attribute and clearing it."""
    with contextlib.suppress(Unreadable):
        mutex = server.target.record(server.job_type, job).number("ji_mutex", 0)
        return bool(mutex) and server.target.memory.integer(mutex, 4) in (1, 2)
    return False


class _Usage:
    def __init__(self, server: Server) -> None:
        self.bytes_by_name: Counter[str] = collections.Counter()
        self.jobs_by_name: Counter[str] = collections.Counter()
        self.bad_pointers: List[Tuple[int, str, str]] = []  # the job, the attribute and where it leads
        self._server = server
        self._memory = server.target.memory
        self._block_at = heap_of(server.target).blocks.at
        self._array = server.job_type.field("ji_wattr")
        self._attributes = Attributes(server.target, "job_attr_def", self._array.type)
        self._owner = self._attributes.index("Job_Owner")

    def weigh(self, job: int) -> _JobUsage:
        sizes, array = [(self._bytes(job, _JOB_RECORD, [job]), _JOB_RECORD)], job + self._array.offset
        try:
            for name, addresses in self._attributes.blocks(array):
                sizes.append((self._bytes(job, name, addresses), name))
        except NotCaptured:
            raise
        except Unreadable as error:
            self.bad_pointers.append((job, "an attribute", f"{error.address:#x}, where nothing is mapped"))
        for size, name in sizes:
            self.bytes_by_name[name] += size
            self.jobs_by_name[name] += 1
        return _JobUsage(sum(size for size, _ in sizes), max(sizes[1:] or sizes)[1], job)

    def _bytes(self, job: int, name: str, addresses: List[int]) -> int:
        total = 0
        for address in filter(None, addresses):
            block = self._block_at(address)
            if block and block.state == USED:
                total += block.size
            elif block:
                self.bad_pointers.append((job, name, f"{address:#x}, which has been freed"))
            elif not self._memory.region_at(address):
                self.bad_pointers.append((job, name, f"{address:#x}, where nothing is mapped"))
        return total

    def row(self, job: _JobUsage, state: int) -> Row:
        row = {"job_id": "", "state": state_name(state), "queue": "", "user": "", "bytes": job.bytes}
        with contextlib.suppress(Unreadable):  # `weigh` has noted it
            row["job_id"] = self._server.job_text(job.address, "ji_qs.ji_jobid")
            row["queue"] = self._server.job_text(job.address, "ji_qs.ji_queue")
            owner = self._attributes.text(job.address + self._array.offset, self._owner)
            row["user"] = owner.partition("@")[0]
        return {**row, "largest_attribute": job.largest_attribute, "address": hex(job.address)}
