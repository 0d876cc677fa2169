"""What pbs_server holds. Each list is checked as it is read, and what was read before a failure is kept."""

import collections
import contextlib
from typing import Dict, Iterator, List, NamedTuple, Optional, Tuple, Union

from gdbext.base.problems import Problems
from gdbext.daemons.torque.attributes import Attributes, Value
from gdbext.daemons.torque.consistency import Consistency, report_damaged_job
from gdbext.daemons.torque.server import JOB_STATES, Node, Server, version

# These are stale, except while the server answers `qstat -B`.
_REFRESHED_FOR_QSTAT = ("total_jobs", "state_count", "net_counter")


class Release(NamedTuple):
    version: Optional[str]
    layout: str


class Jobs(NamedTuple):
    total: int
    by_state: Dict[int, int]


class Queue(NamedTuple):
    address: int
    name: str
    jobs: int
    attributes: Dict[str, Value]


class Queues(NamedTuple):
    total: int
    queues: Optional[List[Queue]]  # None if their attributes cannot be read


class Nodes(NamedTuple):
    nodes: List[Node]


class ServerAttributes(NamedTuple):
    values: List[Tuple[str, Value]]


class OtherLists(NamedTuple):
    lengths: Dict[str, int]


Part = Union[Release, Jobs, Queues, Nodes, ServerAttributes, OtherLists]


class Inventory:
    def __init__(self, server: Server, problems: Problems) -> None:
        self.job_states: Dict[int, int] = {}  # of each job that `read` could read, by its address
        self._server = server
        self._target = server.target
        self._problems = problems
        self._consistency = Consistency(server.target, problems)

    @contextlib.contextmanager
    def step(self, what: str) -> Iterator[None]:
        with self._problems.attempt(what), self._problems.surviving(what):
            yield

    def read(self) -> Iterator[Part]:
        with self.step("version"):
            yield self._release()
        with self.step("jobs"):
            yield from self._jobs()
        with self.step("queues"):
            yield self._queues()
        with self.step("nodes"):
            yield self._nodes()
        yield self._server_attributes()
        yield self._other_lists()

    def _release(self) -> Release:
        release, layout = version(self._target), self._server.layout
        if not f"{release}.".startswith(f"{layout}."):
            self._problems.gap(
                "unknown-version",
                f"pbs_version is {release or 'not set'}, so the numbers of states and attribute types are "
                f"assumed to be those of {layout}",
                "Compare the tables with `qstat` and `pbsnodes`, and please report the version.",
            )
        return Release(release, layout)

    def _jobs(self) -> Iterator[Jobs]:
        server = self._server
        chain, field = server.jobs(), server.job_type.field("ji_qs.ji_state")
        self._consistency.links(server.all_jobs, chain, server.describe_job)
        for job in chain.elements:
            with self._problems.surviving(f"a job of {server.all_jobs}"):
                state = self._target.memory.integer(job + field.offset, field.type.size, signed=True)
                if 0 <= state < len(JOB_STATES):
                    self.job_states[job] = state
                else:
                    message = f"{server.describe_job(job)} is in state {state}, which does not exist"
                    report_damaged_job(job, message, self._problems)
        counts = collections.Counter(self.job_states.values())
        yield Jobs(len(chain.elements), counts)
        stated = server.record.number("sv_qs.sv_numjobs")
        self._consistency.count("sv_numjobs", stated, server.all_jobs, chain)
        if stated == len(self.job_states):
            self._consistency.states("sv_jobstates", server.record.member("sv_jobstates"), counts)

    def _queues(self) -> Queues:
        server, chain = self._server, self._server.queues()
        self._consistency.links("svr_queues", chain)
        self._consistency.count("sv_numque", server.record.number("sv_qs.sv_numque"), "svr_queues", chain)
        queues: Optional[List[Queue]] = None
        with self.step("queues"):
            attributes = Attributes(self._target, "que_attr_def", server.queue_type.field("qu_attr").type)
            queues = []
            for address in chain.elements:
                with self._problems.surviving(f"the queue at {address:#x}"):
                    queues.append(self._queue(address, attributes))
        return Queues(len(chain.elements), queues)

    def _queue(self, address: int, attributes: Attributes) -> Queue:
        queue = self._target.record(self._server.queue_type, address)
        name, jobs = queue.text("qu_qs.qu_name"), self._server.jobs_of(queue)
        self._consistency.links(f"qu_jobs of queue {name}", jobs, self._server.describe_job)
        self._consistency.count(f"qu_numjobs of queue {name}", queue.number("qu_numjobs"), "its list", jobs)
        values = dict(attributes.values(queue.member("qu_attr").address))
        return Queue(address, name, len(jobs.elements), values)

    def _nodes(self) -> Nodes:
        chain, nodes = self._server.nodes(), []
        self._consistency.links("the node table", chain)
        for address in chain.elements:
            with self._problems.surviving(f"the node at {address:#x}"):
                nodes.append(self._server.node(address))
        return Nodes(list(filter(None, nodes)))

    def _server_attributes(self) -> ServerAttributes:
        server, values = self._server, []
        with self.step("server attributes"):
            for name, value in server.attributes.values(server.record.member("sv_attr").address):
                if name not in _REFRESHED_FOR_QSTAT:
                    values.append((name, value))
        return ServerAttributes(values)

    def _other_lists(self) -> OtherLists:
        lengths = {}
        with self.step("lists"):
            for name, chain in self._server.other_lists().items():
                self._consistency.links(name, chain)
                lengths[name] = len(chain.elements)
        return OtherLists(lengths)
