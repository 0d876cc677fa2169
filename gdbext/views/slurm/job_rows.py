"""A job as one row. This loop runs 100,000 times on a large controller, so it unpacks and caches."""

import pwd
from typing import Dict, Tuple

from gdbext.base.errors import Unreadable
from gdbext.base.problems import Damaged
from gdbext.cdata.types import Unpacker
from gdbext.daemons.slurm.common import states
from gdbext.daemons.slurm.common.constants import NO_VAL
from gdbext.daemons.slurm.ctld.cluster import Cluster
from gdbext.daemons.slurm.ctld.jobs import HET_ID, HET_OFFSET, Job, user_name
from gdbext.report import Row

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
        self._starts: Dict[Tuple[int, int, int], Row] = {}
        self._users: Dict[int, str] = {}

    def _start(self, job: Job, kind: Tuple[int, int, int]) -> Row:
        """What all jobs of one state, user and reason share. Copying a row is far quicker than making one."""
        state, uid, reason = kind
        base, flags, shown_state = states.job_state(state, self._cluster.controller.series)
        self._starts[kind] = {
            "job_id": None,
            "shown_id": "",
            "state": base,
            "flags": flags,
            "shown_state": shown_state,
            "partition": "",
            "name": "",
            "user": self.user(job),
            "user_id": uid,
            "account": "",
            "node_count": 0,
            "cpus": 0,
            "nodes": "",
            "completing_nodes": "",
            "reason": self._reason(reason),
            "started_at": None,
            "array_job_id": None,
            "array_task_id": None,
            "array_tasks": "",
            "het_job_id": None,
            "het_job_offset": None,
            "address": "",
        }
        return self._starts[kind]

    def row(self, job: Job) -> Row:
        """Whatever can be read of it; damage is reported."""
        (array_id, task, array, uid, name, partition, account, details, reason, description, started, node_count,
         guessed_nodes, cpus, nodes, leader, component) = self._unpack(
            self._memory.read(job.record.address, self._unpack.size))  # fmt: skip
        kind = job.state, uid, reason
        row = (self._starts.get(kind) or self._start(job, kind)).copy()
        is_waiting = row["state"] == "PENDING" and not job.state & states.JOB_COMPLETING
        row["job_id"], row["address"] = job.id, hex(job.record.address)
        row["node_count"], row["cpus"] = node_count, cpus
        if array_id and task != NO_VAL:
            row["shown_id"], row["array_task_id"] = f"{array_id}_{task}", task
        else:
            row["shown_id"] = f"{leader}+{component}" if leader else str(job.id)
        if array_id:
            row["array_job_id"] = array_id
        if leader:
            row["het_job_id"], row["het_job_offset"] = leader, component
        if started and not is_waiting:
            row["started_at"] = started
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
        except (Damaged, Unreadable) as failure:
            self._cluster.report.problems.record(failure, f"job {job.id}", job_id=job.id)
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
        reasons = self._cluster.controller.target.types.find_type("enum job_state_reason")
        name = reasons.enumerators.get(number) if reasons else None
        if name is None:
            return f"reason {number}" if number else ""
        return _REASONS.get(name, "".join(_WORDS.get(part, part.title()) for part in name.split("_")[1:]))


def _local_user(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)
