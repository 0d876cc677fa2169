"""The heap that each job and each attribute name holds."""

import collections
import contextlib
from typing import Counter, Dict, Iterable, Iterator, List, NamedTuple, Tuple, Union

from gdbext.base.errors import NotCaptured, Unreadable
from gdbext.base.problems import Problems
from gdbext.daemons.torque.attributes import Attributes
from gdbext.daemons.torque.consistency import report_damaged_job
from gdbext.daemons.torque.server import Server
from gdbext.heap.glibc.blocks import USED, Blocks

STEP = "memory of jobs"

_JOB_RECORD = "(job record)"
_MOST_BAD_POINTERS = 100


class AttributeUsage(NamedTuple):
    name: str
    jobs: int
    bytes: int


class JobMemory(NamedTuple):
    jobs: int
    bytes: int
    attributes: List[AttributeUsage]  # the largest first


class Job(NamedTuple):
    address: int
    id: str
    state: int
    queue: str
    user: str
    bytes: int
    largest_attribute: str


class LargestJobs(NamedTuple):
    jobs: Iterable[Job]  # all of them, each read when its turn comes


class _JobSize(NamedTuple):
    bytes: int
    largest_attribute: str
    address: int


def check(
    server: Server, blocks: Blocks, states: Dict[int, int], each_job: bool, problems: Problems
) -> Iterator[Union[JobMemory, LargestJobs]]:
    """`states` has the state of each job by its address."""
    usage = _Usage(server, blocks)
    jobs = sorted(map(usage.measure, states), key=lambda job: -job.bytes)
    attributes = [
        AttributeUsage(name, usage.jobs_by_name[name], size)
        for name, size in usage.bytes_by_name.most_common()
    ]
    yield JobMemory(len(jobs), sum(job.bytes for job in jobs), attributes)
    for job, name, problem in usage.bad_pointers[:_MOST_BAD_POINTERS]:
        if _is_locked(server, job):
            problems.gap("mid-update", f"{server.describe_job(job)} was being changed", "Run it again.")
        else:
            holder = server.all_jobs if name == _JOB_RECORD else f"{name} of {server.describe_job(job)}"
            report_damaged_job(job, f"{holder} points at {problem}", problems)

    def described() -> Iterator[Job]:
        with problems.attempt(STEP):
            yield from (usage.describe(job, states[job.address]) for job in jobs)

    if each_job:
        yield LargestJobs(described())


def _is_locked(server: Server, job: int) -> bool:
    """A thread that holds the job may be between freeing an attribute and clearing it."""
    with contextlib.suppress(Unreadable):
        mutex = server.target.record(server.job_type, job).number("ji_mutex", 0)
        return bool(mutex) and server.target.memory.integer(mutex, 4) in (1, 2)
    return False


class _Usage:
    def __init__(self, server: Server, blocks: Blocks) -> None:
        self.bytes_by_name: Counter[str] = collections.Counter()
        self.jobs_by_name: Counter[str] = collections.Counter()
        self.bad_pointers: List[Tuple[int, str, str]] = []  # the job, the attribute and where it leads
        self._server = server
        self._memory = server.target.memory
        self._block_at = blocks.at
        self._array = server.job_type.field("ji_wattr")
        self._attributes = Attributes(server.target, "job_attr_def", self._array.type)
        self._owner = self._attributes.index("Job_Owner")

    def measure(self, job: int) -> _JobSize:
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
        return _JobSize(sum(size for size, _ in sizes), max(sizes[1:] or sizes)[1], job)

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

    def describe(self, job: _JobSize, state: int) -> Job:
        job_id = queue = user = ""
        with contextlib.suppress(Unreadable):  # `measure` has noted it
            job_id = self._server.job_text(job.address, "ji_qs.ji_jobid")
            queue = self._server.job_text(job.address, "ji_qs.ji_queue")
            user = self._attributes.text(job.address + self._array.offset, self._owner).partition("@")[0]
        return Job(job.address, job_id, state, queue, user, job.bytes, job.largest_attribute)
