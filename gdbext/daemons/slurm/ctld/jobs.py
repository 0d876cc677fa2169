"""Jobs, their resources on each node, and their steps."""

from typing import ContextManager, Iterable, Iterator, List, NamedTuple, Optional

from gdbext.base import units
from gdbext.base.lazy import lazy
from gdbext.base.problems import NOTE, Damaged, Problems
from gdbext.cdata.records import Record
from gdbext.daemons.slurm.common import bitmaps, states
from gdbext.daemons.slurm.common.constants import JOB_MAGIC, NO_VAL
from gdbext.daemons.slurm.common.typed_ids import JobId
from gdbext.daemons.slurm.ctld.controller import Controller

HET_ID, HET_OFFSET = "het_job_id|pack_job_id", "het_job_offset|pack_job_offset"
_STEPS_MANAGED_ELSEWHERE = 1 << 41  # in bit_flags, from 24.05
_STEP_NAMES_TO_20_02 = {0xFFFFFFFE: "batch", 0xFFFFFFFF: "extern", 0xFFFFFFFD: "pending"}
_STEP_NAMES = {0xFFFFFFFB: "batch", 0xFFFFFFFC: "extern", 0xFFFFFFFD: "pending", 0xFFFFFFFA: "interactive"}


class Share(NamedTuple):
    """What a job holds on one node."""

    node_index: int
    cpus: int
    memory_mb: int
    cores: int  # as bits; bit = socket * cores per socket + core
    core_count: int  # of the node


class Job:
    __slots__ = ("controller", "id", "record", "state")

    def __init__(self, controller: Controller, record: Record, job_id: int, state: int) -> None:
        self.controller = controller
        self.record = record
        self.id = job_id
        self.state = state

    @classmethod
    def at(cls, controller: Controller, address: int) -> "Job":
        record = controller.target.record(controller.target.type("struct job_record"), address)
        if record.number("magic") != JOB_MAGIC:
            raise not_a_job(address)
        return cls(controller, record, record.number("job_id"), record.number("job_state"))

    @property
    def base_state(self) -> int:
        return self.state & states.JOB_BASE

    @property
    def is_active(self) -> bool:
        return self.base_state in (states.RUNNING, states.SUSPENDED)

    @property
    def is_completing(self) -> bool:
        return bool(self.state & states.JOB_COMPLETING)

    @property
    def resources(self) -> Optional[Record]:
        return self.record.follow("job_resrcs")

    def reading(self, problems: Problems) -> ContextManager[None]:
        """Damage within it is reported as this job's, and ends only the block."""
        return problems.surviving(f"job {self.id}", job_id=self.id)

    def node_indices(self) -> List[int]:
        """The nodes by which the job's per-node arrays are indexed."""
        holder = self.resources or self.record
        return bitmaps.indices(self.controller.bitmaps.bits(holder.number("node_bitmap")))

    def shares(self) -> List[Share]:
        resources = self.resources
        if resources is None:
            return []
        nodes = self.node_indices()[: resources.number("nhosts")]
        nothing = [0] * len(nodes)
        cpus = resources.numbers("cpus", len(nodes)) or nothing
        memory = resources.numbers("memory_allocated", len(nodes)) or nothing
        cores = self.controller.bitmaps.bits(resources.number("core_bitmap"))
        shares = []
        for position, count in enumerate(core_counts(resources, len(nodes)) or nothing):
            shares.append(
                Share(nodes[position], cpus[position], memory[position], cores & (1 << count) - 1, count)
            )
            cores >>= count
        return shares

    def steps(self) -> Iterator["Step"]:
        target = self.controller.target
        for address in self.controller.lists.items(self.record.number("step_list")):
            yield Step(self, target.record(self.controller.step_type, address))

    def _unstarted_tasks(self) -> int:
        array = self.record.follow("array_recs") if self.record.has("array_recs") else None
        return self.controller.bitmaps.bits(array.number("task_id_bitmap")) if array else 0

    def array_tasks(self) -> str:
        """The tasks not yet started, on the one record that stands for them."""
        tasks = bitmaps.indices(self._unstarted_tasks())
        stride = tasks[1] - tasks[0] if len(tasks) > 5 and tasks[-1] - tasks[0] > 10 else 1
        if stride > 1 and tasks == list(range(tasks[0], tasks[-1] + 1, stride)):
            return f"{tasks[0]}-{tasks[-1]}:{stride}"
        return units.ranges(tasks)

    def array_throttle(self) -> int:
        """How many of its tasks may run at once; 0 for any number."""
        array = self.record.follow("array_recs")
        return array.number("max_run_tasks", 0) if array else 0

    @property
    def shown_id(self) -> str:
        """As in squeue."""
        array, task = self.record.number("array_job_id", 0), self.record.number("array_task_id", NO_VAL)
        tasks, leader = self.array_tasks(), self.record.number(HET_ID, 0)
        if tasks:
            return f"{array}_[{tasks}{f'%{self.array_throttle()}' * bool(self.array_throttle())}]"
        if array and task != NO_VAL:
            return f"{array}_{task}"
        return f"{leader}+{self.record.number(HET_OFFSET)}" if leader else str(self.id)

    def is_named_by(self, wanted: JobId) -> bool:
        """A bare number names a whole array or heterogeneous job too."""
        array, leader = self.record.number("array_job_id", 0), self.record.number(HET_ID, 0)
        if wanted.tasks is not None:
            task = self.record.number("array_task_id", NO_VAL)
            return array == wanted.number and bool(
                wanted.tasks >> task & 1 or wanted.tasks & self._unstarted_tasks()
            )
        if wanted.component is not None:
            return 0 < leader == wanted.number and self.record.number(HET_OFFSET) == wanted.component
        return wanted.number in (self.id, leader or array or self.id)

    @property
    def has_steps_elsewhere(self) -> bool:
        return bool(self.record.number("bit_flags", 0) & _STEPS_MANAGED_ELSEWHERE)


def holds_nodes(state: int) -> bool:
    return state & states.JOB_BASE in (states.RUNNING, states.SUSPENDED) or bool(
        state & states.JOB_COMPLETING
    )


def note_steps_elsewhere(jobs: Iterable[Job], problems: Problems) -> None:
    ids = [job.id for job in jobs if job.is_active and job.has_steps_elsewhere]
    if ids:
        problems.find(
            "steps-elsewhere",
            NOTE,
            f"the steps of {units.plural(len(ids), 'job')}, such as {ids[0]}, are managed on the batch host, so the "
            "controller does not hold them or their gres",
            "`scontrol show step JOB` asks that host.",
            job_ids=ids,
        )


def core_counts(resources: Record, node_count: int) -> List[int]:
    """The cores of each of a job's nodes, which Slurm stores as runs of equal nodes."""
    counts: List[int] = []
    run = 0
    while len(counts) < node_count and resources.number("sock_core_rep_count"):
        repeats, sockets, cores = (
            _element(resources, array, run)
            for array in ("sock_core_rep_count", "sockets_per_node", "cores_per_socket")
        )
        if not repeats or sockets * cores > 1 << 16:
            message = (
                f"its resources at {resources.address:#x} give no plausible core count for node {len(counts)}"
            )
            raise Damaged("absurd-count", resources.address, message)
        counts += [sockets * cores] * min(repeats, node_count - len(counts))
        run += 1
    return counts


def _element(record: Record, array: str, index: int) -> int:
    size = record.type.field(array).type.target.size
    return record.memory.integer(record.number(array) + index * size, size)


class Step:
    def __init__(self, job: Job, record: Record) -> None:
        self.job = job
        self.record = record

    @lazy
    def name(self) -> str:
        """Its number, or `batch` and the like."""
        if self.record.has("step_id.step_id"):
            number = self.record.number("step_id.step_id")
            return _STEP_NAMES.get(number, str(number))
        number = self.record.number("step_id")
        series = self.job.controller.series
        if number == 0xFFFFFFFF and series and series < (15, 8):
            return "pending"
        return _STEP_NAMES_TO_20_02.get(number, str(number))

    @property
    def id(self) -> str:
        return f"{self.job.id}.{self.name}"


def not_a_job(address: int) -> Damaged:
    return Damaged("job-dangling", address, f"the job record at {address:#x} was freed, or is no job")
