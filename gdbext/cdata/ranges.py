"""Sets of addresses, as sorted lists of (start, end)."""

import bisect
from typing import Iterable, List, Optional, Tuple

Range = Tuple[int, int]


def merged(ranges: Iterable[Range]) -> List[Range]:
    found: List[Range] = []
    for start, end in sorted(ranges):
        if found and start <= found[-1][1]:
            found[-1] = found[-1][0], max(end, found[-1][1])
        elif start < end:
            found.append((start, end))
    return found


def within(ranges: List[Range], start: int, end: int) -> List[Range]:
    first = max(0, bisect.bisect_left(ranges, (start,)) - 1)
    near = ranges[first : bisect.bisect_left(ranges, (end,))]
    return [(max(low, start), min(high, end)) for low, high in near if max(low, start) < min(high, end)]


def without(ranges: Iterable[Range], holes: Iterable[Range]) -> List[Range]:
    """Neighbouring ranges stay apart."""
    cuts, found = merged(holes), []
    for start, end in ranges:
        for low, high in [*within(cuts, start, end), (end, end)]:
            if start < low:
                found.append((start, low))
            start = high
    return found


def holding(ranges: List[Range], address: int) -> Optional[Range]:
    index = bisect.bisect_left(ranges, (address + 1,)) - 1
    return ranges[index] if index >= 0 and address < ranges[index][1] else None


def total(ranges: Iterable[Range]) -> int:
    return sum(end - start for start, end in ranges)


def round_up(value: int, unit: int) -> int:
    return -(-value // unit) * unit
