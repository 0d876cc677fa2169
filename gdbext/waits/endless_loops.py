"""Proof from one look that a thread cannot finish: it walks a chain that never reaches NULL."""

import contextlib
from typing import Dict, NamedTuple, Optional, Tuple

from gdbext.arch.instructions import Kind
from gdbext.base import units
from gdbext.base.errors import Incomplete
from gdbext.cdata.memory import Memory
from gdbext.dataflow.backward_slice import Point, Tracer
from gdbext.dataflow.expressions import Speller
from gdbext.stacks.frames import RUNTIME, Stack
from gdbext.waits.hints import WaitHints

_MOST_FRAMES = 8
_LONGEST_CHAIN = 2_000_000
_TEST_WITHIN = 4  # instructions after the step


class EndlessLoop(NamedTuple):
    level: int  # of the frame that loops, if that is known; else 0
    evidence: str
    code: Tuple[int, ...] = ()  # addresses of instructions in the loop


def find(stack: Stack, hints: WaitHints) -> Optional[EndlessLoop]:
    levels = [
        n for n, frame in enumerate(stack.frames) if not frame.inlined and stack.places[n].role != RUNTIME
    ]
    levels, tracer = levels[:_MOST_FRAMES], Tracer(stack)
    with contextlib.suppress(Incomplete):
        known = hints.endless_list([v for n in levels for v in stack.registers(n).values()])
        if known:
            return EndlessLoop(0, known)
    for point in filter(None, map(tracer.point, levels)):
        for index in range(len(point.function.instructions)):
            found = _endless_step(tracer, point, index)
            if found:
                return EndlessLoop(point.level, found, (point.function.instructions[index].address,))
    return None


def _endless_step(tracer: Tracer, point: Point, index: int) -> Optional[str]:
    """A `p = p->next` that is tested for NULL, in the loop that the frame is in."""
    function, memory = point.function, tracer.target.memory
    step = function.instructions[index]
    if not step.is_a(Kind.MOVE) or [operand.kind for operand in step.operands] != ["memory", "register"]:
        return None
    source, cursor = step.operands
    following = function.instructions[index + 1 : index + 1 + _TEST_WITHIN]
    if source.register != cursor.register or source.scaled or cursor.register not in point.registers:
        return None
    if not any(each.is_a(Kind.TEST) and set(each.operands) == {cursor} for each in following):
        return None
    writers = function.writers(index, cursor.register)
    if not any(reach.at == index for reach in writers):
        return None
    cycle = _cycle(memory, point.registers[cursor.register], source.number)
    if cycle is None or not (function.leads_to(index, point.at) and function.leads_to(point.at, index)):
        return None
    link = tracer.operand(point._replace(at=index, registers={}), source)
    spellings = (Speller(tracer.target, level).derivation(link) for level in range(point.level + 1))
    name = next((f"`{spelled.text}`" for spelled in spellings if spelled), "pointers")
    return f"the chain of {name} loops back to {cycle[0]:#x} every {units.plural(cycle[1], 'link')}"


def _cycle(memory: Memory, address: int, offset: int) -> Optional[Tuple[int, int]]:
    positions: Dict[int, int] = {}
    with contextlib.suppress(Incomplete):
        while address and len(positions) < _LONGEST_CHAIN:
            if address in positions:
                return address, len(positions) - positions[address]
            positions[address] = len(positions)
            address = memory.word(address + offset)
    return None
