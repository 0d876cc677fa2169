"""Which job, step, node, partition or RPC a pointer in a crashed thread stands for."""

import contextlib
import itertools
from typing import Callable, Dict, Iterator, List, Optional, Sequence, Set

from gdbext.base.errors import Incomplete
from gdbext.base.lazy import lazy
from gdbext.base.problems import Problems
from gdbext.cdata.records import Record
from gdbext.daemons.insight import Subject
from gdbext.daemons.slurm.common import states
from gdbext.daemons.slurm.common.constants import JOB_MAGIC, NO_VAL
from gdbext.daemons.slurm.common.insight.frames import kind
from gdbext.daemons.slurm.ctld import job_table, job_users, nodes
from gdbext.daemons.slurm.ctld.controller import Controller
from gdbext.daemons.slurm.ctld.jobs import Job, Step

_GRES_LISTS = ("gres_list", "gres_list_req", "gres_list_alloc")
_JOB_PARTS = ("details", "job_resrcs", "step_list", "array_recs", *_GRES_LISTS)
_MARKS = {
    "*": "not responding",
    "~": "powered down",
    "#": "powering up",
    "%": "powering down",
    "!": "to be powered down",
    "$": "in maintenance",
    "@": "to be rebooted",
    "^": "rebooting",
    "+": "completing",
    "-": "planned",
}
_LONGEST_NAME = 256


def node_state(base: str, flags: Sequence[str]) -> str:
    """As sinfo has it, but with its mark spelled out."""
    state = states.sinfo_state(base, flags)
    return f"{state[:-1]}, {_MARKS[state[-1]]}" if state[-1] in _MARKS else state


class Subjects:
    def __init__(self, controller: Controller) -> None:
        self._controller = controller
        self._target = controller.target
        self._readers: Dict[str, Callable[[Record], List[Subject]]] = {
            "job_record": self._job,
            "step_record": self._step,
            "node_record": self._node,
            "part_record": self._partition,
            "slurm_msg": self._rpc,
        }

    @lazy
    def _jobs(self) -> List[Job]:
        return list(job_table.read(self._controller, Problems()))  # slurm-check reports any damage

    @lazy
    def _nodes(self) -> Dict[int, Record]:
        return {node.record.address: node.record for node in nodes.NodeTable(self._controller, Problems())}

    @lazy
    def _partitions(self) -> Set[int]:
        return set(self._controller.lists.items(self._controller.variable("part_list").number()))

    def of(self, record: Record) -> List[Subject]:
        reader = self._readers.get(kind(record))
        if reader:
            return reader(record)
        # Queue entries and the arguments of callbacks.
        field = record.type.find("job_ptr")
        job = record.follow("job_ptr") if field and field.type.kind == "pointer" else None
        return self._job(job) if job and kind(job) == "job_record" else []

    def is_freed(self, record: Record) -> bool:
        """Only for what always has a block of its own: xfree clears the block's mark."""
        is_block = kind(record) in ("job_record", "step_record", "part_record", "job_resources")
        if not is_block or self._controller.xmalloc.size(record.address) is not None:
            return False
        # A few functions build a job on their stack, and a pointer may simply be wild.
        return kind(record) == "job_record" and record.number("magic") == ~JOB_MAGIC & 0xFFFFFFFF

    def _job(self, record: Record) -> List[Subject]:
        if record.number("magic") != JOB_MAGIC:
            return []
        details = {"state": states.job_state(record.number("job_state"), self._controller.series)[2]}
        with contextlib.suppress(Incomplete):
            details["user"] = self.user(record)
            details["name"] = record.text("name", _LONGEST_NAME)
        found = [Subject("job", str(record.number("job_id")), record.address, details)]
        with contextlib.suppress(Incomplete):
            partition = record.follow("part_ptr")
            found += self._partition(partition) if partition else []
        return found

    def user(self, job: Record) -> str:
        return job_users.user_name(job)[:_LONGEST_NAME] or f"uid {job.number('user_id')}"

    def _step(self, record: Record) -> List[Subject]:
        job = Job.at(self._controller, record.number("job_ptr"))
        details = {}
        with contextlib.suppress(Incomplete):
            details["name"] = record.text("name", _LONGEST_NAME)
        return [Subject("step", Step(job, record).id, record.address, details), *self._job(job.record)]

    def _node(self, record: Record) -> List[Subject]:
        # A loop's pointer may be past the table's end, and old releases set no magic.
        if record.address not in self._nodes:
            return []
        node = nodes.Node(self._controller, 0, record)
        return [Subject("node", node.name, record.address, {"state": node_state(node.state, node.flags)})]

    def _partition(self, record: Record) -> List[Subject]:
        if record.address not in self._partitions:
            return []
        return [Subject("partition", record.text("name", _LONGEST_NAME), record.address)]

    def _rpc(self, record: Record) -> List[Subject]:
        rpc = self.numbered("msg_type", record.number("msg_type"))
        return [rpc._replace(address=record.address)] if rpc else []

    def numbered(self, variable: str, number: int) -> Optional[Subject]:
        if variable == "msg_type":
            name = self._target.type("slurm_msg_type_t").enumerators.get(number)
            return Subject("rpc", name, 0) if name else None
        if variable != "job_id" or not 0 < number < NO_VAL:
            return None
        job = next((job for job in self._jobs if job.id == number), None)
        return (
            self._job(job.record)[0] if job else Subject("job", str(number), 0, {"state": "not in job_list"})
        )

    def at(self, addresses: Sequence[int]) -> Dict[int, List[Subject]]:
        wanted, found = set(addresses), {}
        self._controller.require_types()
        for node in self._nodes.values():
            with contextlib.suppress(Incomplete):
                parts = itertools.chain([node.address], self._gres(node.number("gres_list", 0)))
                for address in filter(wanted.__contains__, parts):
                    found[address] = self._node(node)
        with contextlib.suppress(Incomplete):
            for address in wanted & self._partitions:
                type_ = self._target.type("struct part_record", "part_record_t")
                found[address] = self._partition(self._target.record(type_, address))
        for job in self._jobs:
            with contextlib.suppress(Incomplete):
                for address in filter(wanted.__contains__, self._parts(job)):
                    found[address] = self._job(job.record)
                for step in job.steps() if job.is_active or job.is_completing else ():
                    if step.record.address in wanted:
                        found[step.record.address] = self._step(step.record)
        return found

    def _parts(self, job: Job) -> Iterator[int]:
        record = job.record
        yield record.address
        yield from (record.number(field, 0) for field in _JOB_PARTS)
        for field in _GRES_LISTS:
            yield from self._gres(record.number(field, 0))

    def _gres(self, header: int) -> Iterator[int]:
        for item in self._controller.lists.items(header):
            yield item
            offset = self._target.type("gres_state_t").field("gres_data").offset
            yield self._controller.memory.word(item + offset)
