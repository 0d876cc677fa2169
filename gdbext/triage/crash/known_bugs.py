"""Matching a crash against the daemon's table of fixed bugs."""

import contextlib
import re
from typing import Iterator, NamedTuple, Optional, Tuple

from gdbext.base.errors import Incomplete
from gdbext.base.problems import NOTE, Problems
from gdbext.daemons import registry
from gdbext.daemons.insight import KnownBug
from gdbext.daemons.registry import insight_of
from gdbext.dataflow.names_by_frame import Trail
from gdbext.stacks.frames import Stack

_KNOWN_BUG_FRAMES = 3


class Match(NamedTuple):
    bug: KnownBug
    is_sure: bool  # both the release and the bad value confirm it


def _release(text: str) -> Tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)[:3]))


def matching(stack: Stack, level: int, trail: Optional[Trail]) -> Iterator[Match]:
    daemon, version = registry.recognise(stack.target), None
    with contextlib.suppress(Incomplete):
        version = daemon.version() if daemon else None
    functions = [place.function.partition(".")[0] for place in stack.places[: level + _KNOWN_BUG_FRAMES]]
    names = [step.expression for step in trail.steps] if trail else []
    has_types = bool(stack.places[level].file)
    for bug in insight_of(stack.target).known_bugs:
        if version and not _release(bug.first_release) <= _release(version) < _release(bug.fixed_release):
            continue
        is_named = any(bug.expression in name for name in names) or not bug.expression
        if bug.function in functions and (is_named or (not has_types and bug.function == functions[level])):
            yield Match(bug, bool(version) and is_named)


def note_match(problems: Problems, match: Match) -> None:
    bug, is_sure = match
    problems.find(
        "known-bug",
        NOTE,
        f"this {'matches' if is_sure else 'may be'} a known bug, "
        f"fixed in {bug.fixed_release} ({bug.reference}): {bug.cause}",
        bug.advice or f"Upgrade to {bug.fixed_release} or later.",
        fixed_in=bug.fixed_release,
        reference=bug.reference,
    )
