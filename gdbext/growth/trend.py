"""Whether a series of numbers rises, and how fast."""

import itertools
import math
import statistics
from typing import List, Optional, Sequence, TypeVar

T = TypeVar("T")

FEWEST_SAMPLES = 4
_STRETCHES = 5
_LEAST_SHARE = 0.2  # of the average rise, that each stretch must add
_FEWEST_RECENT_SAMPLES = 10
_MOST_SLOPE_POINTS = 30
_HEIGHTS = "_.-'"


def steady_since(times: Sequence[float], values: Sequence[int]) -> Optional[int]:
    """The index from which the values rise steadily: over all of them, their last half or their last quarter."""
    count = len(values)
    recent = [count - length for length in (count // 2, count // 4) if length >= _FEWEST_RECENT_SAMPLES]
    return next((first for first in (0, *recent) if _is_steady(times[first:], values[first:])), None)


def _is_steady(times: Sequence[float], values: Sequence[int]) -> bool:
    """The low point of each stretch is well above the last. A spike, one step or a warm-up is not enough."""
    if len(values) < FEWEST_SAMPLES:
        return False
    count = min(_STRETCHES, len(values))
    edges = [len(values) * number // count for number in range(count + 1)]
    lows = [min(values[start:end]) for start, end in zip(edges, edges[1:])]
    starts = [times[edge] for edge in edges[:-1]]
    rise, seconds = lows[-1] - lows[0], starts[-1] - starts[0]
    if rise <= 0 or seconds <= 0:
        return False
    for index in range(1, count):
        # Samples lie far apart where a watch was resumed, and the other stretches then owe less.
        share = min(1 / (count - 1), (starts[index] - starts[index - 1]) / seconds)
        if lows[index] - lows[index - 1] <= max(0, _LEAST_SHARE * share * rise):
            return False
    return True


def slope(times: Sequence[float], values: Sequence[int]) -> float:
    """Per second. It is the median over pairs of points, which spikes do not sway."""
    points = spread(list(zip(times, values)), _MOST_SLOPE_POINTS)
    slopes = [
        (later - earlier) / (end - start)
        for (start, earlier), (end, later) in itertools.combinations(points, 2)
        if end > start
    ]
    return statistics.median(slopes) if slopes else 0.0


def correlation(first: Sequence[int], second: Sequence[int]) -> float:
    """0 if either never changes."""
    xs, ys = _centred(first), _centred(second)
    scale = math.sqrt(sum(x * x for x in xs) * sum(y * y for y in ys))
    return sum(x * y for x, y in zip(xs, ys)) / scale if scale else 0.0


def _centred(values: Sequence[int]) -> List[float]:
    mean = sum(values) / len(values)
    return [value - mean for value in values]


def spread(items: Sequence[T], most: int) -> List[T]:
    """Evenly spaced, with the first and the last."""
    if len(items) <= most:
        return list(items)
    return [items[(len(items) - 1) * number // (most - 1)] for number in range(most)]


def sketch(values: Sequence[int], width: int = 12) -> str:
    """The curve in characters that any terminal has, as in `__..--''`."""
    shown = spread(values, width)
    low, span = min(shown), max(shown) - min(shown) + 1
    return "".join(_HEIGHTS[(value - low) * len(_HEIGHTS) // span] for value in shown)
