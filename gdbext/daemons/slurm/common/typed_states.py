"""The states of jobs and nodes, as squeue -t and sinfo -t mean them, and as they and scontrol print them."""

import re
from typing import AbstractSet, Callable, Dict, Optional, Sequence

from gdbext.base import words
from gdbext.base.errors import UsageError
from gdbext.daemons.slurm.common import states, typed_ids
from gdbext.daemons.slurm.common.states import Series
from gdbext.daemons.slurm.common.typed_ids import Typed

Test = Callable[[AbstractSet[str]], bool]  # of the words that hold for a job or a node

_OF_JOBS = {
    **dict(zip(("PD", "R", "S", "CD", "CA", "F", "TO", "NF", "PR", "BF", "DL", "OOM"), states.JOB_STATES)),
    "CG": "COMPLETING",
    "CF": "CONFIGURING",
    "RQ": "REQUEUED",
    "RH": "REQUEUE_HOLD",
    "RF": "REQUEUE_FED",
    "RS": "RESIZING",
    "RD": "RESV_DEL_HOLD",
    "RV": "REVOKED",
    "SE": "SPECIAL_EXIT",
    "SI": "SIGNALING",
    "SO": "STAGE_OUT",
    "ST": "STOPPED",
    "CANCELED": "CANCELLED",
    "COMPLETE": "COMPLETED",
    **{word: word for word in states.JOB_WORDS},
}
# sinfo takes any start of a word, and tries the base states first.
_OF_NODES = {
    **{word: word for word in (*states.NODE_STATES, "DRAIN", "REBOOT", *states.NODE_WORDS)},
    "DRNG": "DRAINING",
    "FAILG": "FAILING",
    "FUTR": "FUTURE",
    "PLND": "PLANNED",
    "RESV": "RESERVED",
    "NO_RESPOND": "NOT_RESPONDING",
    "BOOT": "REBOOT",
    "CANC_R": "REBOOT_CANCELED",
    "RESM": "RESUME",
    "POW_DN": "POWER_DOWN",
    "POW_UP": "POWER_UP",
    "POWERED_DN": "POWERED_DOWN",
    "POWRING_DN": "POWERING_DOWN",
    "NPC": "NET",
    "PERFCTRS": "NET",
    "POWER": "POWERED_DOWN",
    "POWER_SAVE": "POWERED_DOWN",
}
# Before 23.11 a node that drains is MIXED+DRAIN for scontrol, but not mixed for sinfo.
_MIXED_FOR_SINFO = "mixed"
_MARKS = {**{mark: flag for flag, mark in states.NODE_MARKS}, "+": "COMPLETING", "-": "PLANNED"}
_MARKED = re.compile(rf"([~!]?)(\w+)([{re.escape(states.SINFO_MARKS)}]*)")


def _unknown(word: str, known: Dict[str, str], usual: str) -> UsageError:
    return UsageError(
        f"`{word.lower()}` is not a state", f"{words.nearest(word, map(str.lower, known))}{usual}"
    )


def of_jobs(typed: Typed) -> Optional[Test]:
    wanted = set()
    for word in map(str.upper, typed_ids.names(typed)):
        if word == "ALL":
            return None
        # sacct marks a cut word with +, and in RUNNING+CONFIGURING the flag is what counts.
        *_, last = map(_job_state, word.rstrip("+").split("+"))
        wanted.add(last)
    return (lambda held: not held.isdisjoint(wanted)) if wanted else None


def _job_state(word: str) -> str:
    started = {state for known, state in _OF_JOBS.items() if known.startswith(word)}
    if word not in _OF_JOBS and len(started) != 1:  # squeue cuts its column
        raise _unknown(word, _OF_JOBS, "squeue's states will do, such as pending, R or CG.")
    return _OF_JOBS.get(word) or started.pop()


def job_words(base: str, flags: Sequence[str]) -> AbstractSet[str]:
    """For squeue, a job with any flag is no longer in its base state."""
    return set(flags) - {"UPDATE_DB"} or {base}


def of_nodes(typed: Typed) -> Optional[Test]:
    listed = [word.upper() for word in typed_ids.names(typed)]
    if not listed or "ALL" in listed:
        return None
    parts = [re.split(r"&|\+(?=[~!]?\w)", word) for word in listed]
    choices = [[_node_term(term, is_alone=len(terms) == 1) for term in terms] for terms in parts]
    return lambda held: any(all(term(held) for term in terms) for terms in choices)


def _node_term(term: str, is_alone: bool) -> Test:
    match = _MARKED.fullmatch(term)
    negation, word, marks = match.groups() if match else ("", term or "?", "")
    state = _OF_NODES.get(word) or next(
        (each for known, each in _OF_NODES.items() if known.startswith(word)), None
    )
    if state is None:
        raise _unknown(word, _OF_NODES, "sinfo's states will do, such as idle, drain, down* or IDLE+DRAIN.")
    needed = {_MIXED_FOR_SINFO if is_alone and state == "MIXED" else state, *map(_MARKS.__getitem__, marks)}
    return lambda held: (needed <= held) != bool(negation)


def node_words(
    base: str, flags: Sequence[str], has_cpus_in_use: bool, series: Optional[Series]
) -> AbstractSet[str]:
    shown = states.sinfo_state(base, flags).rstrip(states.SINFO_MARKS).upper()
    held = {base, *flags, shown, *["ALLOCATED"] * has_cpus_in_use}
    if base == "MIXED" and not ("DRAIN" in flags and series and series < (23, 11)):
        held.add(_MIXED_FOR_SINFO)
    if "DRAIN" in flags and "DRAINING" not in held:
        held.add("DRAINING" if base in ("ALLOCATED", "MIXED") else "DRAINED")
    return held | {"REBOOT"} if held & {"REBOOT_REQUESTED", "REBOOT_ISSUED"} else held
