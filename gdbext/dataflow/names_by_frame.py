"""How one value is named in each frame that it passed through."""

import re
from typing import Dict, List, NamedTuple, Optional

from gdbext.arch.base import signed
from gdbext.cdata.cxx_names import tidy
from gdbext.dataflow.backward_slice import Tracer
from gdbext.dataflow.expressions import Speller
from gdbext.dataflow.origins import CONSTANT, LOAD, RESULT, SUM, Origin
from gdbext.stacks.frames import Stack

_HOW = {RESULT: "returned", LOAD: "read", CONSTANT: "constant"}


class Step(NamedTuple):
    level: int
    expression: str
    how: str  # "variable", "argument", "read", "returned", "constant" or "computed"


def last_member(expression: str) -> str:
    return expression.rpartition("->")[2]


class Trail:
    """The names of one value, from the fault up to the frame that made it."""

    def __init__(self, stack: Stack, origin: Origin, own_level: int) -> None:
        self.steps: List[Step] = []
        # A caller may have passed the place itself, as `&job->name` is passed to a function that frees it.
        place = (
            origin.base
            if origin.kind == LOAD and origin.base and origin.base.kind in (SUM, CONSTANT)
            else origin
        )
        makers = {origin.level, place.level}
        last = max(own_level, *makers, *(name.level for name in origin.names))
        for level in range(min(last + 1, len(stack.frames))):
            speller = Speller(stack.target, level)
            variable = speller.variable(origin)
            if variable:
                arguments = [each.name for each in stack.frames[level].variables() if each.is_argument]
                self._add(level, variable.text, "argument" if variable.text in arguments else "variable")
            if stack.physical_level(level) in makers or (level == own_level and level > origin.level >= 0):
                self._add_derivation(speller, origin, level)
        self._own_level = own_level

    def _add_derivation(self, speller: Speller, origin: Origin, level: int) -> None:
        made = speller.derivation(origin)
        if made is None or tidy(made.text) in [step.expression for step in self.steps]:
            return
        last = self.steps[-1] if self.steps else None
        if last and last.how == "read" and last_member(last.expression) == last_member(made.text):
            # The same read, as an inlined function and its caller spell it. A variable says more than a call.
            if "()" in made.text or "()" not in last.expression:
                return
            self.steps.pop()
        self._add(level, made.text, _HOW.get(origin.kind, "computed"))

    def _add(self, level: int, expression: str, how: str) -> None:
        self.steps.append(Step(level, tidy(expression), how))

    @property
    def at_fault(self) -> Optional[Step]:
        """Its name in the daemon's first frame, or else in the nearest frame that has one."""
        return min(self.steps, key=lambda step: abs(step.level - self._own_level), default=None)

    @property
    def source(self) -> Optional[Step]:
        return self.steps[-1] if self.steps else None

    def subscripts(self, tracer: Tracer) -> Dict[str, int]:
        """The variables that index the value's array, with what they hold."""
        found = {}
        for step in reversed(self.steps):
            used = re.findall(r"\[(\w+)\b", step.expression)
            for name, _, value in tracer.variables(tracer.stack.physical_level(step.level)) if used else ():
                if name.level == step.level and name.text in used and value is not None:
                    found[name.text] = signed(value, name.type.size) if name.type.signed else value
        return found
