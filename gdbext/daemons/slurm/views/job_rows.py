"""A job as one row. This loop runs 100,000 times on a large controller, so it unpacks and caches."""

import pwd
from typing import Dict, List, Tuple

from gdbext import damage
from gdbext.daemons.slurm import states
from gdbext.daemons.slurm.cluster import Cluster
from gdbext.daemons.slurm.controller import NO_VAL
from gdbext.daemons.slurm.jobs import HET_ID, HET_OFFSET, Job, user_name
from gdbext.errors import Unreadable
from gdbext.report import Row
from gdbext.target.types import Unpacker

_FIELDS = (
    *("array_job_id", "array_task_id", "array_recs", "user_id", "name", "partition", "account", "details"),
    *("state_reason", "state_desc", "start_time", "total_nodes", "node_cnt_wag", "total_cpus", "nodes"),
    *(HET_ID, HET_OFFSET),
)
_NEWER_FIELDS = {
    "array_job_id": 0,
    "array_task_id": NO_VAL,
    "array_recs": 0,
    "node_cnt_wag": 0,
    HET_ID: 0,
    HET_OFFSET: 0,
}
# Where squeue's word is not the enumerator's name in camel case.
_REASONS = {
    "WAIT_NO_REASON": "",
    "WAIT_HELD": "JobHeldAdmin",
    "WAIT_HELD_USER": "JobHeldUser",
    "WAIT_TIME": "BeginTime",
    "WAIT_NODE_NOT_AVAIL": "ReqNodeNotAvail",
    "WAIT_DEP_INVALID": "DependencyNeverSatisfied",
    "WAIT_ARRAY_TASK_LIMIT": "JobArrayTaskLimit",
    "WAIT_QOS": "QOSNotAllowed",
    "WAIT_ACCOUNT": "AccountNotAllowed",
    "FAIL_DOWN_PARTITION": "PartitionDown",
    "FAIL_DOWN_NODE": "NodeDown",
    "FAIL_SYSTEM": "SystemFailure",
    "FAIL_LAUNCH": "JobLaunchFailure",
    "FAIL_EXIT_CODE": "NonZeroExitCode",
    "FAIL_SIGNAL": "RaisedSignal",
    "FAIL_TIMEOUT": "TimeLimit",
    "FAIL_ACCOUNT": "InvalidAccount",
    "FAIL_QOS": "InvalidQOS",
    "FAIL_OOM": "OutOfMemory",
}
_WORDS = {"QOS": "QOS", "CPU": "Cpu", "PART": "Partition"}


class JobRows:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._memory = cluster.controller.memory
        type_ = cluster.controller.target.type("struct job_record")
        self._unpack = Unpacker(type_, _FIELDS, _NEWER_FIELDS)
        self._unpack_details = Unpacker(type_.field("details").type.target, ("min_nodes", "min_cpus"))
        self._states: Dict[int, Tuple[str, List[str], str]] = {}
        self._users: Dict[int, str] = {}
        self._reasons: Dict[int, str] = {}

    def state(self, job: Job) -> Tuple[str, List[str], str]:
        if job.state not in self._states:
            self._states[job.state] = states.job_state(job.state, self._cluster.controller.series)
        return self._states[job.state]

    def row(self, job: Job) -> Row:
        """Whatever can be read of it; damage is reported."""
        (array_id, task, array, uid, name, partition, account, details, reason, description, started, node_count,
         guessed_nodes, cpus, nodes, leader, component) = self._unpack(job.record.data)  # fmt: skip
        base, flags, shown_state = self._states.get(job.state) or self.state(job)
        is_task = array_id and task != NO_VAL
        is_waiting = base == "PENDING" and not job.state & states.JOB_COMPLETING
        row = {
            "job_id": job.id,
            "shown_id": f"{array_id}_{task}"
            if is_task
            else f"{leader}+{component}"
            if leader
            else str(job.id),
            "state": base,
            "flags": flags,
            "shown_state": shown_state,
            "partition": "",
            "name": "",
            "user": self._users.get(uid) or self.user(job),
            "user_id": uid,
            "account": "",
            "node_count": node_count,
            "cpus": cpus,
            "nodes": "",
            "completing_nodes": "",
            "reason": self._reasons[reason] if reason in self._reasons else self._reason(reason),
            "started_at": None if is_waiting else started or None,
            "array_job_id": array_id or None,
            "array_task_id": task if is_task else None,
            "array_tasks": "",
            "het_job_id": leader or None,
            "het_job_offset": component if leader else None,
            "address": hex(job.record.address),
        }
        text = self._memory.text
        try:
            row["partition"] = text(partition)
            row["name"] = text(name)
            if account:
                row["account"] = text(account)
            if description:
                row["reason"] = text(description)
            if details and (is_waiting or not node_count):
                unpack = self._unpack_details
                least_nodes, row["cpus"] = unpack(self._memory.read(details, unpack.size))
                row["node_count"] = guessed_nodes or least_nodes
            if array:
                row["array_tasks"] = tasks = job.array_tasks()
                if tasks:
                    throttle = job.array_throttle()
                    row["shown_id"] = (
                        f"{array_id}_[{tasks}%{throttle}]" if throttle else f"{array_id}_[{tasks}]"
                    )
            if not is_waiting:
                self._add_nodes(job, nodes, row)
        except (damage.Damaged, Unreadable) as failure:
            damage.record(self._cluster.report, failure, f"job {job.id}", job_id=job.id)
        return row

    def _add_nodes(self, job: Job, nodes_string: int, row: Row) -> None:
        record, table, bitmaps = job.record, self._cluster.nodes, self._cluster.controller.bitmaps
        # A finished job's bitmap may be gone, or describe a node table that has since changed.
        bits = bitmaps.bits(record.number("node_bitmap")) if job.is_active else 0
        row["nodes"] = table.hostlist(bits) if bits else self._memory.text(nodes_string, 1 << 20)
        if job.is_completing:
            row["completing_nodes"] = table.hostlist(bitmaps.bits(record.number("node_bitmap_cg")))
        if job.is_completing or bits:
            row["node_count"] = record.number("node_cnt")

    def user(self, job: Job) -> str:
        uid = job.record.number("user_id")
        if uid not in self._users:
            self._users[uid] = str(uid)
            with job.reading(self._cluster.report):
                self._users[uid] = user_name(job.record) or _local_user(uid)
        return self._users[uid]

    def _reason(self, number: int) -> str:
        reasons = self._cluster.controller.target.debugger.find_type("enum job_state_reason")
        name = reasons.enumerators.get(number) if reasons else None
        if name is None:
            word = f"reason {number}" if number else ""
        else:
            word = _REASONS.get(name, "".join(_WORDS.get(part, part.title()) for part in name.split("_")[1:]))
        self._reasons[number] = word
        return word


def _local_user(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)
