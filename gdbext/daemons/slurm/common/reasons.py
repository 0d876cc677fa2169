"""squeue's word for why a job waits or failed, from the name of its enumerator."""

import re
from typing import Dict, Optional

from gdbext.daemons.slurm.common.process import SlurmProcess
from gdbext.daemons.slurm.common.states import Series

_IRREGULAR = {
    "WAIT_NO_REASON": "",
    "WAIT_HELD": "JobHeldAdmin",
    "WAIT_HELD_USER": "JobHeldUser",
    "WAIT_TIME": "BeginTime",
    "WAIT_NODE_NOT_AVAIL": "ReqNodeNotAvail",
    "WAIT_DEP_INVALID": "DependencyNeverSatisfied",
    "WAIT_ARRAY_TASK_LIMIT": "JobArrayTaskLimit",
    "WAIT_QOS": "QOSNotAllowed",
    "WAIT_QOS_THRES": "QOSUsageThreshold",
    "WAIT_QOS_MAX_JOB_PER_USER": "QOSMaxJobsPerUserLimit",
    "WAIT_QOS_MAX_SUB_JOB": "QOSMaxSubmitJobPerUserLimit",
    "WAIT_QOS_MAX_BB_MINS_PER_JOB": "AssocMaxBBMinutesPerJob",
    "WAIT_QOS_MIN_CPU": "QOSMinCpuNotSatisfied",
    "WAIT_QOS_MIN_CPUS": "QOSMinCPUsNotSatisfied",
    "WAIT_QOS_GRP_MEM": "QOSGrpMemLimit",
    "WAIT_ASSOC_MAX_SUB_JOB": "AssocMaxSubmitJobLimit",
    "WAIT_ACCOUNT": "AccountNotAllowed",
    "WAIT_ACCOUNT_POLICY": "AccountingPolicy",
    "WAIT_MAX_REQUEUE": "JobHoldMaxRequeue",
    "WAIT_MAX_POWERED_NODES": "MaxPoweredUpNodes",
    "WAIT_PN_MEM_LIMIT": "MaxMemPerLimit",
    "WAIT_BURST_BUFFER_RESOURCE": "BurstBufferResources",
    "WAIT_BURST_BUFFER_STAGING": "BurstBufferStageIn",
    "WAIT_FRONT_END": "FrontEndDown",
    "WAIT_BLOCK_MAX_ERR": "BlockMaxError",
    "WAIT_BLOCK_D_ACTION": "BlockFreeAction",
    "FAIL_BURST_BUFFER_OP": "BurstBufferOperation",
    "FAIL_DEADLINE": "DeadLine",
    "FAIL_DEFER": "SchedDefer",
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
_WORDS = {"QOS": "QOS", "PART": "Partition", "RESV": "Reservation", "ASSOC": "Association"}
_WORDS_OF_LIMITS = {
    **{word: word for word in ("GRES", "BB")},
    "UNK": "Unknown",
    "LIC": "License",
    "SUB": "Submit",
    "ACCT": "Account",
    "JOB": "Jobs",
    **dict.fromkeys(("MIN", "MINS"), "Minutes"),
}
_LIMIT = re.compile(r"WAIT_(QOS|ASSOC)_(GRP|MAX|MIN)_(\w+?)(?:_PER_(\w+))?")


def in_build(process: SlurmProcess) -> Dict[int, str]:
    """By their numbers."""
    enum = process.target.types.find_type("enum job_state_reason")
    names = enum.enumerators.items() if enum else ()
    return {number: word_for(name, process.series) for number, name in names if name != "REASON_END"}


def word_for(enumerator: str, series: Optional[Series]) -> str:
    if enumerator in _IRREGULAR:
        return _IRREGULAR[enumerator]
    limit = _LIMIT.fullmatch(enumerator)
    if limit is None:
        return "".join(_WORDS.get(part, part.title()) for part in enumerator.split("_")[1:])
    word = _of_limit(*limit.groups(""))
    if series == (14, 11):  # the first release to have them
        return re.sub("(Cpu|Node)(?=Mins|Per)", r"\1s", word.replace("Minutes", "Mins"))
    return word


def _of_limit(owner: str, kind: str, what: str, per: str) -> str:
    resource = what.partition("_")[0]
    words = dict(_WORDS_OF_LIMITS, MEM="Memory" if owner == "QOS" else "Mem")
    words.update({"CPU": "CPU"} if kind == "GRP" and what != "CPU" else {})
    words.update({"WALL": "WallDuration"} if kind == "MAX" else {})
    words.update({"MINS": "Mins"} if what.endswith("RUN_MINS") else {})
    middle = "".join(words.get(part, part.title()) for part in what.split("_"))
    ending = f"Per{'Account' if per == 'ACCT' else per.title()}" * bool(per)
    if per == "ACCT" or what.endswith("RUN_MINS"):
        return f"Max{middle}{ending}"
    # Those from before TRES kept their ending.
    is_old = resource in ("CPU", "CPUS", "JOB", "JOBS", "SUB", "WALL") or what in ("NODE", "NODES", "MEMORY")
    is_old = (is_old or (kind, what) == ("GRP", "MEM")) and kind != "MIN" and per != "NODE"
    return f"{'QOS' if owner == 'QOS' else 'Assoc'}{kind.title()}{middle}{ending}{'Limit' * is_old}"
