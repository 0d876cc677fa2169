"""Node names to and from Slurm's short form, such as `n[1-3,7]`."""

import itertools
import re
from typing import Iterable, List, Tuple

from gdbext.base.errors import UsageError

_MOST_NAMES = 1_000_000
_NUMBERED = re.compile(r"(.*?)([0-9]{0,18})", re.DOTALL)
_ITEM = re.compile(r"(?:[^,\[\]]|\[[^\[\]]*\])+")
_RANGE = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18}))?")


def compress(names: Iterable[str]) -> str:
    items = []
    split = sorted(map(_split, names), key=lambda pair: (_natural(pair[0]), len(pair[1]), pair[1]))
    for (prefix, is_numbered), pairs in itertools.groupby(split, lambda pair: (pair[0], bool(pair[1]))):
        numbers = [digits for _, digits in pairs]
        if is_numbered and len(numbers) > 1:
            items.append(f"{prefix}[{_ranges(numbers)}]")
        else:
            items += [prefix + digits for digits in numbers]
    return ",".join(items)


def _split(name: str) -> Tuple[str, str]:
    match = _NUMBERED.fullmatch(name)
    assert match
    return match.group(1), match.group(2)


def _natural(prefix: str) -> List[Tuple[int, str]]:
    """So that rack2 comes before rack10."""
    return [(len(part) if index % 2 else 0, part) for index, part in enumerate(re.split("([0-9]+)", prefix))]


def _ranges(numbers: List[str]) -> str:
    runs = [[numbers[0], numbers[0]]]
    for digits in numbers[1:]:
        first, last = runs[-1]
        if digits == str(int(last) + 1).zfill(len(first)):
            runs[-1][1] = digits
        else:
            runs.append([digits, digits])
    return ",".join(first if first == last else f"{first}-{last}" for first, last in runs)


def expand(hostlist: str) -> List[str]:
    items = _ITEM.findall(hostlist)
    if not items or ",".join(items) != hostlist:
        raise _malformed(hostlist)
    names: List[str] = []
    for item in items:
        parts = re.split(r"\[(.*?)\]", item)
        choices = [_numbers(part, hostlist) if index % 2 else [part] for index, part in enumerate(parts)]
        names += itertools.islice(map("".join, itertools.product(*choices)), _MOST_NAMES + 1)
        if len(names) > _MOST_NAMES:
            raise _too_long(hostlist)
    return names


def _numbers(ranges: str, hostlist: str) -> List[str]:
    numbers: List[str] = []
    for part in ranges.split(","):
        match = _RANGE.fullmatch(part)
        if not match:
            raise _malformed(hostlist)
        first, last = int(match.group(1)), int(match.group(2) or match.group(1))
        if last < first:
            raise _malformed(hostlist)
        if len(numbers) + last - first > _MOST_NAMES:
            raise _too_long(hostlist)
        numbers += (str(number).zfill(len(match.group(1))) for number in range(first, last + 1))
    return numbers


def _malformed(hostlist: str) -> UsageError:
    return UsageError(f"`{hostlist}` is not a list of nodes", "Write it like n1,n[3-5].")


def _too_long(hostlist: str) -> UsageError:
    return UsageError(f"`{hostlist}` names more than {_MOST_NAMES:,} nodes")
