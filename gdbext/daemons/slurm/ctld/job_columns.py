"""Jobs as squeue and scontrol have them. There may be 100,000, so each fact is read as a column."""

import itertools
import re
from typing import Any, Dict, Iterable, List, NamedTuple, Optional, Sequence

from gdbext.base.errors import Unreadable
from gdbext.cdata.types import Type, Unpacker
from gdbext.daemons.slurm.common import states
from gdbext.daemons.slurm.common.constants import NO_VAL
from gdbext.daemons.slurm.ctld import jobs, node_estimate
from gdbext.daemons.slurm.ctld.cluster import Cluster
from gdbext.daemons.slurm.ctld.job_table import BATCH, Table
from gdbext.daemons.slurm.ctld.job_users import UserNames
from gdbext.daemons.slurm.ctld.jobs import HET_ID, HET_OFFSET, Job

Columns = Dict[str, List[Any]]

_BASE_OR_COMPLETING = states.JOB_BASE | states.JOB_COMPLETING
_NEEDED = ("user_id", "name", "partition", "account", "details", "state_reason", "state_desc", "start_time")
_NEEDED_COUNTS = ("total_nodes", "total_cpus", "nodes", "part_ptr")
# With what each reads as in a release that lacks it.
_OPTIONAL = {
    **dict.fromkeys(
        ("array_job_id", "array_recs", "node_cnt_wag", HET_ID, HET_OFFSET, "priority", "qos_ptr"), 0
    ),
    **dict.fromkeys(("end_time", "suspend_time", "pre_sus_time"), 0),
    **dict.fromkeys(("array_task_id", "time_limit", "exit_code"), NO_VAL),
}
_OF_DETAILS = dict.fromkeys(
    (
        *("submit_time", "begin_time", "dependency", "work_dir", "pn_min_memory"),
        *("num_tasks", "ntasks_per_node", "cpus_per_task", "mc_ptr"),
    ),
    0,
)
_OF_REQUEST = dict.fromkeys(("resv_name", "licenses", "mem_per_tres"), 0)
_PER_GPU = re.compile(r"\bgpu[:=]([0-9]{1,19})\b")  # after `gres:` or `gres/` in later releases
_LONGEST_HOSTLIST = 1 << 20


class JobKind(NamedTuple):
    """What all jobs of one state share."""

    state: str
    flags: List[str]
    squeue_state: str


class JobColumns:
    """`columns` has a list for each fact, in the order of `places`. Damage is recorded, and reads as nothing."""

    def __init__(self, cluster: Cluster, table: Table, places: Sequence[int]) -> None:
        self._cluster, self._controller, self._table, self._places = (
            cluster,
            cluster.controller,
            table,
            places,
        )
        self._ids, self._states, addresses = (
            list(map(column.__getitem__, places)) for column in (table.ids, table.states, table.addresses)
        )
        self._own = own = self._fields(table.type, addresses, (*_NEEDED, *_NEEDED_COUNTS), _OPTIONAL)
        self._details_type = table.type.field("details").type.target
        self._details = self._fields(
            self._details_type, own["details"], ("min_nodes", "min_cpus"), _OF_DETAILS
        )
        self._waits = [state & _BASE_OR_COMPLETING == states.PENDING for state in self._states]
        kinds = {
            state: JobKind(*states.job_state(state, self._controller.series)) for state in set(self._states)
        }
        self.columns: Columns = {
            "job_id": self._ids,
            "address": addresses,
            "kind": list(map(kinds.__getitem__, self._states)),
            "user_id": own["user_id"],
            "priority": own["priority"],
            **{name: self._texts(own[name]) for name in ("partition", "name", "account")},
            "dependency": self._texts(self._details["dependency"]),
            "submitted_at": self._details["submit_time"],
        }
        for add in (self._add_users, self._add_reasons, self._add_ids, self._add_sizes, self._add_times):
            add()

    def __len__(self) -> int:
        return len(self._places)

    def job(self, row: int) -> Job:
        return self._table.at(self._places[row])

    def _rows(self, flags: Iterable[object]) -> List[int]:
        return list(itertools.compress(range(len(self)), flags))

    def _record(self, failure: Unreadable, row: int) -> None:
        self._cluster.problems.record(failure, f"job {self._ids[row]}", job_id=self._ids[row])

    def _fields(
        self, type_: Type, addresses: Sequence[int], needed: Sequence[str], optional: Dict[str, int]
    ) -> Columns:
        paths, memory = [*needed, *optional], self._controller.memory
        unpack, nothing = Unpacker(type_, paths, optional), (0,) * len(needed) + tuple(optional.values())
        found: Columns = {path: [] for path in paths}

        def one(row: int) -> Sequence[int]:
            try:
                return unpack(memory.read(addresses[row], unpack.size)) if addresses[row] else nothing
            except Unreadable as failure:
                self._record(failure, row)
                return nothing

        for first in range(0, len(addresses), BATCH):
            batch = addresses[first : first + BATCH]
            try:
                columns: Iterable[Sequence[int]] = unpack.columns(memory, batch)
            except Unreadable:
                columns = zip(*map(one, range(first, first + len(batch))))
            for path, column in zip(paths, columns):
                found[path] += column
        return found

    def _texts(self, addresses: Sequence[int], limit: int = 4096) -> List[str]:
        memory, found = self._controller.memory, [""] * len(addresses)
        for first in range(0, len(addresses), BATCH) if any(addresses) else ():
            try:
                found[first : first + BATCH] = memory.texts(addresses[first : first + BATCH], limit)
            except Unreadable:
                for row in range(first, min(first + BATCH, len(addresses))):
                    try:
                        found[row] = memory.text(addresses[row], limit)
                    except Unreadable as failure:
                        self._record(failure, row)
        return found

    def _shared(self, pointer: str, path: str) -> Dict[int, Any]:
        """By address, a field of the few records that many jobs point at."""
        found: Dict[int, Any] = {0: None}
        for address, row in dict(zip(self._own[pointer], itertools.count())).items():
            job, found[address] = self.job(row), None
            with job.reading(self._cluster.problems):
                record = job.record.follow(pointer) if address else None
                if record and record.has(path):
                    found[address] = record.text(path) if path == "name" else record.number(path)
        return found

    def _add_users(self) -> None:
        users, uids = UserNames(self._cluster.problems), self._own["user_id"]
        names = {uid: users.of(self.job(row)) for uid, row in dict(zip(uids, itertools.count())).items()}
        self.columns["user"] = list(map(names.__getitem__, uids))

    def _add_reasons(self) -> None:
        numbers, told = self._own["state_reason"], self._own["state_desc"]
        known = self._cluster.reasons
        words = {each: known.get(each, f"reason {each}" * bool(each)) for each in set(numbers)}
        self.columns["reason_code"] = codes = list(map(words.__getitem__, numbers))
        self.columns["reason"] = reason = codes[:]
        for row, text in zip(range(len(self)), self._texts(told)) if any(told) else ():
            reason[row] = text if told[row] else reason[row]

    def _add_ids(self) -> None:
        own, columns = self._own, self.columns
        arrays, tasks = own["array_job_id"], own["array_task_id"]
        tasks = [task if array and task != NO_VAL else None for array, task in zip(arrays, tasks)]
        shown = [
            str(number) if task is None else f"{array}_{task}"
            for number, array, task in zip(self._ids, arrays, tasks)
        ]
        columns.update(shown_id=shown, array_job_id=arrays, array_task_id=tasks, array_tasks=[""] * len(self))
        columns.update(het_job_id=own[HET_ID], het_job_offset=own[HET_OFFSET])
        for row in {*self._rows(own["array_recs"]), *self._rows(own[HET_ID])}:
            job = self.job(row)
            with job.reading(self._cluster.problems):
                columns["array_tasks"][row], shown[row] = job.array_tasks(), job.shown_id

    def _add_sizes(self) -> None:
        own, details, cluster, count = self._own, self._details, self._cluster, len(self)
        totals, guesses = own["total_nodes"], own["node_cnt_wag"]
        nodes = [
            total or guess or least for total, guess, least in zip(totals, guesses, details["min_nodes"])
        ]
        cpus = [
            total if total and not waits else least
            for total, waits, least in zip(own["total_cpus"], self._waits, details["min_cpus"])
        ]
        estimator = node_estimate.Estimator(cluster, self._details_type)
        for row in self._rows(1 < tasks < NO_VAL for tasks in details["num_tasks"]):
            if not (totals[row] or guesses[row]):
                asked = (details[name][row] for name in node_estimate.Asked._fields)
                with cluster.problems.surviving(f"job {self._ids[row]}", job_id=self._ids[row]):
                    nodes[row] = max(
                        nodes[row], estimator.nodes(node_estimate.Asked(*asked), own["part_ptr"][row])
                    )
        held = [0 if waits else address for waits, address in zip(self._waits, own["nodes"])]
        # A finished job's bitmap may be gone, or describe a node table that has since changed.
        hosts, completing = self._texts(held, _LONGEST_HOSTLIST), [""] * count
        holding = {state for state in set(self._states) if jobs.holds_nodes(state)}
        for row in self._rows(map(holding.__contains__, self._states)):
            job, bits_at = self.job(row), self._controller.bitmaps.bits
            with job.reading(cluster.problems):
                bits = bits_at(job.record.number("node_bitmap")) if job.is_active else 0
                hosts[row] = cluster.nodes.hostlist(bits) if bits else hosts[row]
                if job.is_completing:
                    completing[row] = cluster.nodes.hostlist(bits_at(job.record.number("node_bitmap_cg")))
                if job.is_completing or bits:
                    nodes[row] = job.record.number("node_cnt") or nodes[row]
        self.columns.update(node_count=nodes, cpus=cpus, nodes=hosts, completing_nodes=completing)

    def _add_times(self) -> None:
        own, now, count = self._own, self._controller.now, len(self)
        most, limits = self._shared("part_ptr", "max_time"), own["time_limit"]
        minutes = [most[part] if limit == NO_VAL else limit for limit, part in zip(limits, own["part_ptr"])]
        seconds = {each: 60 * each if each is not None and each < NO_VAL else None for each in set(minutes)}
        limits = list(map(seconds.__getitem__, minutes))
        empty: List[Optional[int]] = [None] * count
        started, ends, used, codes, signals = (empty[:] for _ in range(5))
        for row in self._rows(not waits for waits in self._waits):
            base, start, end = (
                self._states[row] & states.JOB_BASE,
                own["start_time"][row],
                own["end_time"][row],
            )
            before, resumed = own["pre_sus_time"][row], own["suspend_time"][row]
            until = end if base > states.SUSPENDED else now
            if base == states.SUSPENDED:
                used[row] = before
            elif start and until:
                used[row] = max(0, int(until) - (resumed or start) + before * bool(resumed))
            is_open_ended = base <= states.SUSPENDED and (limits[row] is None or base != states.RUNNING)
            started[row], ends[row] = start or None, None if is_open_ended else end or None
            status = own["exit_code"][row]
            if base > states.SUSPENDED and status < NO_VAL:  # as wait() gives it
                codes[row], signals[row] = status >> 8 & 0xFF, status & 0x7F
        self.columns.update(
            started_at=started, ends_at=ends, time_used_seconds=used, time_limit_seconds=limits
        )
        self.columns.update(exit_code=codes, exit_signal=signals)

    def add_rest(self) -> None:
        """What no table shows, and only JSON or one job's account has."""
        own, details = self._own, self._details
        field = self._details_type.find("pn_min_memory")
        per_cpu = 1 << 8 * field.type.size - 1 if field else 1
        asked = [0 if each >= 2 * per_cpu - 2 else each for each in details["pn_min_memory"]]
        request = self._fields(self._table.type, self.columns["address"], ("job_id",), _OF_REQUEST)
        per_gpu = (text and _PER_GPU.search(text) for text in self._texts(request["mem_per_tres"]))
        self.columns.update(
            reservation=self._texts(request["resv_name"]),
            licenses=self._texts(request["licenses"]),
            memory_per_gpu_mb=[int(match.group(1)) if match else None for match in per_gpu],
            qos=list(map(self._shared("qos_ptr", "name").__getitem__, own["qos_ptr"])),
            work_dir=self._texts(details["work_dir"]),
            begins_at=details["begin_time"],
            expected_start_at=[start * waits for start, waits in zip(own["start_time"], self._waits)],
            memory_mb=[each % per_cpu if field else None for each in asked],
            memory_per=[("cpu" if each >= per_cpu else "node") if field else None for each in asked],
        )
