"""The sentence of a crash's finding: the cause, its bad value by name, the place, and the job."""

from typing import Optional, Sequence

from gdbext.dataflow.names_by_frame import Trail, last_member
from gdbext.dataflow.origins import LOAD, Origin
from gdbext.stacks.frames import Stack
from gdbext.triage.crash.cause import Cause
from gdbext.triage.involved import HOLDS_BAD_VALUE, Involved


def sentence(
    stack: Stack, level: int, cause: Cause, trail: Optional[Trail], involved: Sequence[Involved]
) -> str:
    text = cause.message
    if cause.bad or cause.noun:
        text = text.replace("{}", _name(stack, cause, trail, level), 1)
    if cause.code == "killed-by-signal":
        return text
    return f"{text}, in {stack.located(level)}{_on_behalf_of(involved)}"


def _name(stack: Stack, cause: Cause, trail: Optional[Trail], level: int) -> str:
    noun = cause.noun or "the pointer"
    here, source = (trail.at_fault, trail.source) if trail else (None, None)
    if cause.bad is None:
        return noun
    if here is None or source is None:
        return noun + (_whereabouts(cause.bad) or " (optimised out)" * bool(stack.places[level].file))
    if source.how == "constant":
        name = noun if here is source else f"`{here.expression}`"
        return f"{name} (a constant in {stack.places[source.level].function})"
    is_same_code = here.how == "returned" and stack.physical_level(here.level) == stack.physical_level(level)
    asides = [] if here.level == level or is_same_code else [f"in {stack.places[here.level].function}"]
    if last_member(source.expression) != last_member(here.expression) or "->" not in here.expression:
        where = f" in {stack.places[source.level].function}" if source.level != here.level else ""
        asides += [f"from `{source.expression}`{where}"] if source.expression != here.expression else []
    asides += [] if cause.bad.is_certain else ["inferred"]
    name = f"{noun} from `{here.expression}`" if here.how == "returned" else f"`{here.expression}`"
    return f"{name} ({', '.join(asides)})" if asides else name


def _whereabouts(origin: Origin) -> str:
    """All that can be said without types."""
    place = origin.base if origin.kind == LOAD else None
    if place is None or not place.value or not place.root.value:
        return ""
    return f" at offset {place.value - place.root.value:#x} of the object at {place.root.value:#x}"


def _on_behalf_of(involved: Sequence[Involved]) -> str:
    # A partition that is merely in scope says less than any job or node.
    nearest = min(
        (each for each in involved if each.subject.kind != "rpc"),
        key=lambda each: each.subject.kind == "partition" and each.evidence.kind != HOLDS_BAD_VALUE,
        default=None,
    )
    if nearest:
        return f", {'likely ' * nearest.is_inferred}for {nearest.subject.kind} {nearest.subject.id}"
    return f", serving {involved[0].subject.id}" if involved else ""
