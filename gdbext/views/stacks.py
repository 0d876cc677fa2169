"""Frames as rows, and a stack as lines."""

from typing import List, Sequence

from gdbext.report import Row
from gdbext.stacks.frames import RUNTIME, Place, recursion


def frame_row(place: Place) -> Row:
    return {
        "function": place.function,
        "file": place.file or None,
        "line": place.line or None,
        "module": place.module or None,
        "pc": hex(place.pc),
        "role": place.role,
    }


def listing(places: Sequence[Place], marked: int = -1) -> List[str]:
    """One line a frame. Recursion is said once, and of the C library's frames only the one that was called."""
    cycle, lines = recursion(places), []
    repeated = (
        range(cycle.start + cycle.length, cycle.start + cycle.length * cycle.repeats) if cycle else range(0)
    )
    outermost = max((n for n, place in enumerate(places) if place.role != RUNTIME), default=len(places))
    for level, place in enumerate(places[: outermost + 1]):
        is_internal = place.role == RUNTIME and level + 1 < len(places) and places[level + 1].role == RUNTIME
        if cycle and level in repeated:
            if level == repeated[0]:
                lines.append(f"       ... and so on, {cycle.repeats - 1} more times")
        elif not is_internal or place.function.startswith("<") or outermost == len(places):
            lines.append(f"{'>' if level == marked else ' '} #{level:<3} {place}")
    return lines
