"""A name in a filter that the controller does not have. An empty listing would pass for an answer."""

from typing import Iterable, Sequence

from gdbext.base import units, words
from gdbext.base.errors import UsageError
from gdbext.base.problems import NOTE, Problems

_MOST_NAMED = 5


def report(
    noun: str, absent: Sequence[str], is_fatal: bool, known: Iterable[str], advice: str, problems: Problems
) -> None:
    if absent:
        more = [f"{len(absent) - _MOST_NAMED:,} more"] * (len(absent) > _MOST_NAMED)
        verb = "holds" if noun in ("job", "step") else "has"
        message = f"the controller {verb} no {noun} {units.listed([*absent[:_MOST_NAMED], *more])}"
        advice = words.nearest(absent[0], known) + advice
        if is_fatal:
            raise UsageError(message, advice)
        problems.find("not-found", NOTE, message, advice, kind=noun, names=list(absent))
