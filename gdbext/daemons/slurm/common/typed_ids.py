"""Jobs and names, in every form that Slurm's commands or gdbext print them."""

import re
from typing import List, NamedTuple, Optional, Sequence

from gdbext.base import words
from gdbext.base.errors import UsageError
from gdbext.daemons.slurm.common import hostlist

Typed = Optional[Sequence[str]]  # what an option was given, each time

_MOST_TASKS = 4_000_001  # MaxArraySize
_JOB = re.compile(
    r"(?P<number>[0-9]{1,10})(?:_(?P<tasks>[0-9]{1,10}|\*|\[[^]]*\])|\+(?P<component>[0-9]{1,10}))?"
    r"(?:\.(?P<step>\w+)(?:\+[0-9]*)?)?(?:;\S*)?"
)
_TASKS = re.compile(r"([0-9]{1,7})(?:-([0-9]{1,7})(?::([1-9][0-9]{0,6}))?)?")
_NO_TASK = "4294967294"  # as squeue's %K has it in some releases
# What sbatch and scontrol print around them.
_AROUND_IDS = (
    (r"(?i)\b(submitted batch )?jobs? (?=[0-9])|(?<=[0-9]) on cluster \S+", ""),
    (r"\s(ArrayTaskThrottle|JobName)=.*", ""),
    (r"(?:JobId=[0-9]+\s+)?ArrayJobId=([0-9]+)\s+ArrayTaskId=(\S+)", r"\1_[\2]"),
    (r"(?:JobId=[0-9]+\s+)?HetJobId=([0-9]+)\s+HetJobOffset=([0-9]+)", r"\1+\2"),
    (r"HetJobIdSet=(\S+)", r"[\1]"),
    (r"(?i)\b(Array|Het)?(Job|Step)Id=", ""),
)
_FORMS = "Write it like 1234, 1234_5 or 1234_[1-5] for array tasks, or 1234+1 for a heterogeneous component."
_CUT_SHORT = "A table cuts a long list short; the number before `_` names the whole array."


class JobId(NamedTuple):
    typed: str
    number: int
    tasks: Optional[int] = None  # as bits
    component: Optional[int] = None
    step: Optional[str] = None


def names(typed: Typed) -> List[str]:
    """Of every time that an option was given, and without scontrol's `NodeName=` and the like."""
    found = [re.sub(r"^[A-Za-z]+=", "", word) for text in typed or () for word in words.split(text)]
    if typed and not all(found or [""]):
        raise UsageError("a filter is empty", "Leave it out to have everything.")
    return list(dict.fromkeys(found))


def jobs(typed: Typed) -> List[JobId]:
    texts = []
    for text in [" ".join(typed)] if typed else ():
        for pattern, replacement in _AROUND_IDS:
            text = re.sub(pattern, replacement, text)
        cut = re.search(r"[0-9]*_?\[[^]]*$", text)
        if cut:
            raise UsageError(f"`{cut.group()}` is not a job id, but the start of one", _CUT_SHORT)
        other = re.search(r"\b[A-Za-z]+=\S*", text)
        if other:
            raise UsageError(f"`{other.group()}` is not a job id", _FORMS)
        texts.append(text)
    return [each for word in names(texts) for each in _ids(word)]


def _ids(word: str) -> List[JobId]:
    if re.fullmatch(r"[0-9]*\[[-0-9,]+\]", word):  # scontrol takes a range as a list of hosts
        return [JobId(number, int(number)) for number in hostlist.expand(word)]
    match = _JOB.fullmatch(word)
    if match is None:
        raise UsageError(f"`{word}` is not a job id", _FORMS)
    tasks, component = match.group("tasks", "component")
    bits = None if tasks in (None, "*", _NO_TASK) else _task_bits(tasks.strip("[]"), word)
    step = match.group("step") and _step_name(match.group("step"))
    return [JobId(word, int(match.group("number")), bits, int(component) if component else None, step)]


def _step_name(typed: str) -> str:
    """squeue calls a step TBD until it starts."""
    name = typed.lower().lstrip("0") or "0"
    return "pending" if name == "tbd" else name


def _task_bits(ranges: str, word: str) -> int:
    flags = bytearray()
    for part in ranges.partition("%")[0].split(","):
        match = _TASKS.fullmatch(part)
        first, last, step = map(int, (match[1], match[2] or match[1], match[3] or 1)) if match else (1, 0, 1)
        if not first <= last < _MOST_TASKS:
            advice = _CUT_SHORT * ("..." in part)
            raise UsageError(f"`{word}` is not a job id: `{part}` is no range of array tasks", advice)
        flags += b"0" * (last + 1 - len(flags))
        flags[first : last + 1 : step] = b"1" * len(range(first, last + 1, step))
    return int(flags[::-1], 2)
