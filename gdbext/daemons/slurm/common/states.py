"""Job and node states. They are macros, which DWARF lacks, and some bits changed meaning."""

import functools
from typing import Dict, List, Optional, Sequence, Tuple, TypeVar, Union

T = TypeVar("T")
Series = Tuple[int, int]
# A flag's name, or its names by the first series to use each.
_Flags = Dict[int, Union[str, Dict[Series, str]]]

JOB_STATES = (
    *("PENDING", "RUNNING", "SUSPENDED", "COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "NODE_FAIL"),
    *("PREEMPTED", "BOOT_FAIL", "DEADLINE", "OUT_OF_MEMORY"),
)
PENDING, RUNNING, SUSPENDED = range(3)
JOB_BASE = 0xFF
JOB_COMPLETING = 1 << 15
_JOB_FLAGS: _Flags = {
    8: "LAUNCH_FAILED",
    9: {(0, 0): "UPDATE_DB", (25, 5): "GETENV_FAILED"},
    10: "REQUEUED",
    11: "REQUEUE_HOLD",
    12: "SPECIAL_EXIT",
    13: "RESIZING",
    14: "CONFIGURING",
    15: "COMPLETING",
    16: "STOPPED",
    17: "RECONFIG_FAIL",
    18: "POWER_UP_NODE",
    19: "REVOKED",
    20: "REQUEUE_FED",
    21: "RESV_DEL_HOLD",
    22: "SIGNALING",
    23: "STAGE_OUT",
    24: {(0, 0): "REQUEUE_CRON", (25, 11): "EXPEDITING"},
}
# squeue shows the first of these flags instead of the base state.
_SHOWN_JOB_FLAGS = (
    *("COMPLETING", "STAGE_OUT", "CONFIGURING", "EXPEDITING", "RESIZING", "REQUEUED", "REQUEUE_FED"),
    *("REQUEUE_HOLD", "SPECIAL_EXIT", "STOPPED", "REVOKED", "RESV_DEL_HOLD", "SIGNALING"),
)

NODE_STATES = ("UNKNOWN", "DOWN", "IDLE", "ALLOCATED", "ERROR", "MIXED", "FUTURE")
NODE_BASE = 0xF
_NODE_FLAGS: _Flags = {
    4: {(0, 0): "NET", (25, 5): "EXTERNAL"},
    5: "RESERVED",
    6: "UNDRAIN",
    7: "CLOUD",
    8: "RESUME",
    9: "DRAIN",
    10: "COMPLETING",
    11: "NOT_RESPONDING",
    12: "POWERED_DOWN",
    13: "FAIL",
    14: "POWERING_UP",
    15: "MAINTENANCE",
    16: "REBOOT_REQUESTED",
    17: "REBOOT_CANCELED",
    18: "POWERING_DOWN",
    19: "DYNAMIC_FUTURE",
    20: "REBOOT_ISSUED",
    21: "PLANNED",
    22: "INVALID_REG",
    23: "POWER_DOWN",
    24: "POWER_UP",
    25: "POWER_DRAIN",
    26: "DYNAMIC_NORM",
    27: "BLOCKED",
}
SINFO_MARKS = "$^@#%~!*+-"
# sinfo appends the mark of the first of these flags.
NODE_MARKS = (
    *(("MAINTENANCE", "$"), ("REBOOT_ISSUED", "^"), ("REBOOT_REQUESTED", "@"), ("POWERING_UP", "#")),
    *(("POWERING_DOWN", "%"), ("POWERED_DOWN", "~"), ("POWER_DOWN", "!"), ("NOT_RESPONDING", "*")),
)


def in_series(by_first_series: Dict[Series, T], series: Series) -> T:
    return by_first_series[max(first for first in by_first_series if first <= series)]


def _all_names(flags: _Flags) -> List[str]:
    return [
        name for names in flags.values() for name in ([names] if isinstance(names, str) else names.values())
    ]


JOB_WORDS = (*JOB_STATES, *_all_names(_JOB_FLAGS))
NODE_WORDS = (*NODE_STATES, *_all_names(_NODE_FLAGS), "DRAINING", "DRAINED", "FAILING")


def _base(number: int, names: Sequence[str]) -> str:
    return names[number] if number < len(names) else f"STATE_{number}"


def _flags(bits: int, flags: _Flags, series: Optional[Series]) -> List[str]:
    found = []
    for bit in (bit for bit in range(bits.bit_length()) if bits >> bit & 1):
        names = flags.get(bit)
        if isinstance(names, dict):
            names = in_series(names, series) if series else None
        found.append(names or f"BIT_{bit}")
    return found


def job_state(state: int, series: Optional[Series]) -> Tuple[str, List[str], str]:
    """The base state, the flags, and what squeue shows."""
    base, flags = _base(state & JOB_BASE, JOB_STATES), _flags(state & ~JOB_BASE, _JOB_FLAGS, series)
    return base, flags, next((flag for flag in _SHOWN_JOB_FLAGS if flag in flags), base)


@functools.lru_cache(maxsize=1024)
def node_state(state: int, series: Optional[Series]) -> Tuple[str, List[str]]:
    return _base(state & NODE_BASE, NODE_STATES), _flags(state & ~NODE_BASE, _NODE_FLAGS, series)


def sinfo_state(base: str, flags: Sequence[str]) -> str:
    """As in `sinfo -o %T`."""
    is_allocated, is_completing = base in ("ALLOCATED", "MIXED"), "COMPLETING" in flags
    mark = next((mark for flag, mark in NODE_MARKS if flag in flags), "")
    silent = "*" if "NOT_RESPONDING" in flags else ""
    if "INVALID_REG" in flags:
        return "inval"
    if "MAINTENANCE" in flags and not (is_allocated or base == "DOWN" or "DRAIN" in flags):
        return "maint" + silent
    if ("REBOOT_REQUESTED" in flags or "REBOOT_ISSUED" in flags) and not is_allocated:
        return "reboot" + ("^" if "REBOOT_ISSUED" in flags else silent)
    if "DRAIN" in flags:
        return ("draining" if is_allocated or is_completing else "drained") + mark
    if "FAIL" in flags:
        return ("failing" if is_allocated or is_completing else "fail") + silent
    if is_completing and base != "DOWN":
        return "allocated" + (mark or "+") if base == "ALLOCATED" else "completing" + mark
    if base == "IDLE" and not mark:
        return next((flag for flag in ("RESERVED", "BLOCKED", "PLANNED") if flag in flags), base).lower()
    return base.lower() + (mark or ("-" if base == "MIXED" and "PLANNED" in flags else ""))
