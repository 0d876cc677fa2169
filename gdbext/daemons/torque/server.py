"""The server's jobs, queues and nodes, in whichever layout its types show."""

import contextlib
from typing import Dict, List, NamedTuple, Optional

from gdbext.base.errors import Incomplete, Unreadable
from gdbext.cdata.records import Record
from gdbext.cdata.types import Type, unknown_layout
from gdbext.daemons.torque.attributes import Attributes
from gdbext.daemons.torque.chains import MOST_ELEMENTS, Chain, Damage, walk_links, walk_slots
from gdbext.target.target import Target

JOB_STATES = ("TRANSIT", "QUEUED", "HELD", "WAITING", "RUNNING", "EXITING", "COMPLETE")

_NODE_DELETED = 0x04
_NODE_STATES = {
    0x02: "down",
    0x01: "offline",
    0x08: "reserve",
    0x10: "job-exclusive",
    0x20: "job-sharing",
    0x40: "busy",
    0x100: "state-unknown",
}
_LATER_NODE_STATES = {0x80: "MOM-list-not-sent", 0x200: "network-failures"}


class Node(NamedTuple):
    address: int
    name: str
    states: List[str]
    slots: Optional[int]
    gpus: int


class Server:
    """Raises Incomplete without debug info, and for a layout other than those two."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.record = target.variable("server")
        self.job_type = target.type("struct job", "job")
        self.queue_type = target.type("struct pbs_queue", "pbs_queue")
        self.all_jobs = "svr_alljobs" if target.symbol("svr_alljobs") else "alljobs"
        self.is_linked = _is_linked(target.variable(self.all_jobs).type)
        self.layout = "2.5" if self.is_linked else "6.1"
        self.attributes = Attributes(target, "svr_attr_def", self.record.type.field("sv_attr").type)

    def _walk(self, container: Record, element: Type, link: str) -> Chain:
        if _is_linked(container.type):
            return walk_links(self.target.memory, container.address, element.field(link).offset)
        return walk_slots(container)

    def job_text(self, job: int, field: str) -> str:
        """A `char[]` field, read without the kilobytes around it."""
        _, offset, type_, _, _ = self.job_type.field(field)
        return self.target.memory.text(job + offset, type_.size)

    def describe_job(self, job: int) -> str:
        with contextlib.suppress(Unreadable):
            return f"job {self.job_text(job, 'ji_qs.ji_jobid')}"
        return f"the job at {job:#x}"

    def jobs(self) -> Chain:
        return self._walk(self.target.variable(self.all_jobs), self.job_type, "ji_alljobs")

    def queues(self) -> Chain:
        return self._walk(self.target.variable("svr_queues"), self.queue_type, "qu_link")

    def jobs_of(self, queue: Record) -> Chain:
        jobs = queue.member("qu_jobs")
        container = jobs.follow() if jobs.type.kind == "pointer" else jobs
        return self._walk(container, self.job_type, "ji_jobque") if container else Chain([])

    def other_lists(self) -> Dict[str, Chain]:
        """The global lists that no table shows, but whose links can break too."""
        tasks = ("struct work_task", "wt_linkall")
        lists = {
            "svr_newjobs" if self.is_linked else "newjobs": ("struct job", "ji_alljobs"),
            "svr_jobs_array_sum" if self.is_linked else "array_summary": ("struct job", "ji_jobs_array_sum"),
        }
        if self.is_linked:
            lists.update(task_list_immed=tasks, task_list_timed=tasks, task_list_event=tasks)
            lists.update(svr_requests=("struct batch_request", "rq_link"))
        return {
            name: self._walk(self.target.variable(name), self.target.type(element), link)
            for name, (element, link) in lists.items()
            if self.target.symbol(name)
        }

    def nodes(self) -> Chain:
        if not self.is_linked:
            return self._walk(
                self.target.variable("allnodes"), self.target.type("struct pbsnode", "pbsnode"), ""
            )
        count = self.target.variable("svr_totnodes")
        if not 0 <= count.number() <= MOST_ELEMENTS:
            return Chain([], Damage(count.address, f"svr_totnodes is {count.number():,}", 0))
        nodes = self.target.variable("pbsndmast" if self.target.symbol("pbsndmast") else "pbsndlist")
        return Chain(list(filter(None, nodes.numbers("", count.number()))))

    def node(self, address: int) -> Optional[Node]:
        """None for a deleted one, whose record 2.5 keeps."""
        node = self.target.record(self.target.type("struct pbsnode", "pbsnode"), address)
        state = node.number("nd_state")
        if state & _NODE_DELETED:
            return None
        names = _NODE_STATES if self.is_linked else {**_NODE_STATES, **_LATER_NODE_STATES}
        states = [name for bit, name in names.items() if state & bit] or ["free"]
        return Node(address, node_name(node), states, _slots(node), node.number("nd_ngpus", 0))


def _is_linked(container: Type) -> bool:
    if container.has("slots") and container.field("slots").type.target.has("pItem"):
        return False
    if container.has("ll_next"):
        return True
    raise unknown_layout(f"{container.name} is neither the list_link of 2.5 nor the item_container of 6.1")


def node_name(node: Record) -> str:
    return node.text("nd_name._M_dataplus._M_p|nd_name")


def _slots(node: Record) -> Optional[int]:
    if node.has("nd_nsn"):
        return node.number("nd_nsn")
    if not node.has("nd_slots.slots._M_impl._M_finish._M_offset"):
        return None
    bits = node.member("nd_slots.slots._M_impl")  # a std::vector<bool>
    return 8 * (bits.number("_M_finish._M_p") - bits.number("_M_start._M_p")) + bits.number(
        "_M_finish._M_offset"
    )


def state_name(state: int) -> str:
    return JOB_STATES[state] if 0 <= state < len(JOB_STATES) else f"UNKNOWN({state})"


def version(target: Target) -> Optional[str]:
    with contextlib.suppress(Incomplete):
        server = target.derived(Server)
        array = server.record.member("sv_attr").address
        return server.attributes.text(array, server.attributes.index("pbs_version")) or None
    return None


def load(target: Target) -> Dict[str, int]:
    counts = {}
    with contextlib.suppress(Incomplete):
        server = target.derived(Server)
        counts["jobs"] = len(server.jobs().elements)
        counts["nodes"] = sum(1 for address in server.nodes().elements if server.node(address))
    return counts
