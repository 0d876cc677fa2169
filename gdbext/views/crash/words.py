"""A fault, its place and its bad value, in words."""

import re
import signal
from typing import List, Optional

from gdbext.dataflow.backward_slice import Tracer
from gdbext.dataflow.control_flow import signed
from gdbext.dataflow.names_by_frame import Trail, last_member
from gdbext.dataflow.origins import LOAD, Origin
from gdbext.stacks.frames import RUNTIME, Stack
from gdbext.triage.crash.cause import Cause
from gdbext.triage.crash.fault import Fault

_MEANINGS = {
    signal.SIGSEGV: "a bad memory access",
    signal.SIGBUS: "a bad memory access",
    signal.SIGFPE: "an arithmetic error",
    signal.SIGILL: "an illegal instruction",
    signal.SIGABRT: "abort",
}


def verdict(stack: Stack, cause: Cause, trail: Optional[Trail], level: int) -> str:
    if not (cause.bad or cause.noun):
        return cause.message
    return cause.message.replace("{}", _name(stack, cause, trail, level), 1)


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
        elsewhere = f" in {stack.places[source.level].function}" if source.level != here.level else ""
        asides += [f"from `{source.expression}`{elsewhere}"] if source.expression != here.expression else []
    asides += [] if cause.bad.is_certain else ["inferred"]
    name = f"{noun} from `{here.expression}`" if here.how == "returned" else f"`{here.expression}`"
    return f"{name} ({', '.join(asides)})" if asides else name


def _whereabouts(origin: Origin) -> str:
    """All that can be said without types."""
    place = origin.base if origin.kind == LOAD else None
    if place is None or not place.value or not place.root.value:
        return ""
    return f" at offset {place.value - place.root.value:#x} of the object at {place.root.value:#x}"


def subscripts(tracer: Tracer, trail: Trail) -> List[str]:
    """As in `i = 3`, for the variables that index the bad value's array."""
    found = {}
    for step in reversed(trail.steps):
        used = re.findall(r"\[(\w+)\b", step.expression)
        for name, _, value in tracer.variables(tracer.stack.physical_level(step.level)) if used else ():
            if name.level == step.level and name.text in used and value is not None:
                found[name.text] = signed(value, name.type.size) if name.type.signed else value
    return [f"{name} = {value}" for name, value in found.items()]


def signal_line(fault: Fault, tracer: Tracer) -> str:
    stack = fault.stack
    meaning = f" ({_MEANINGS[signal.Signals(fault.signal)]})" if fault.signal in _MEANINGS else ""
    line = f"Thread {stack.tid} got {fault.signal_name}{meaning}"
    if fault.address is not None and fault.signal in (signal.SIGSEGV, signal.SIGBUS):
        line += f" at {fault.address:#x}"
    level = stack.own_level(fault.level)
    if level > fault.level and stack.places[level - 1].pc != fault.address:
        is_library = stack.places[level - 1].role == RUNTIME
        line += f", inside {tracer.called_by(level) if is_library else stack.places[level - 1].function}"
    return line + (". Its own handler then ran." if fault.level else ".")
