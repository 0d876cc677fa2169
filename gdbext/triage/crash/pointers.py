"""In what way a pointer is bad: NULL, wild, overwritten by text, or read from an object that was freed."""

import contextlib
import re
from typing import List, Optional

from gdbext.base.errors import Incomplete
from gdbext.daemons.registry import heap_of, insight_of
from gdbext.dataflow.expressions import Speller, type_of
from gdbext.dataflow.origins import RESULT, Origin
from gdbext.heap.glibc.blocks import FREE
from gdbext.target.target import Target
from gdbext.triage.crash import exhaustion
from gdbext.triage.crash.cause import FIND_WRITER, KEEP_CORE, Cause

_FIND_FREE = (
    "Other code freed the object while a pointer to it was kept. valgrind or -fsanitize=address on a "
    "test system shows which. " + KEEP_CORE
)
_LINK_SHIFT = 12


def judge(target: Target, pointer: Origin, noun: str) -> Cause:
    value = pointer.value
    if value is None:
        return Cause("wild-pointer", "a bad memory access, at an address that the core does not give")
    # No digits for text: they would spell it.
    is_text = _spells_text(value, target.arch.word)
    state = "is NULL" if not value else "holds text, not an address" if is_text else f"is {value:#x}"
    freed = read_after_free(target, pointer.holders(), pointer, state)
    if freed:
        return freed
    if not value:
        if pointer.kind == RESULT and exhaustion.ALLOCATES.search(pointer.word):
            return exhaustion.failed_allocation("{} is NULL", pointer)
        return Cause("null-pointer", f"NULL {noun}: {{}} is NULL", bad=pointer, noun=f"the {noun}")
    if _is_free_list_link(target, value):
        message = f"use after free: {{}} is {value:#x}, which looks like what glibc writes into a freed block"
        return Cause("use-after-free", message, _FIND_FREE, pointer, f"the {noun}")
    if is_text:
        state += ": a string likely overran it"
    elif not target.memory.region_at(value):
        state += ", where nothing is mapped"
    return Cause("wild-pointer", f"wild {noun}: {{}} {state}", FIND_WRITER, pointer, f"the {noun}")


def _spells_text(value: int, word: int) -> bool:
    """A 32-bit value is printable by chance too often, so there it takes letters and digits."""
    return bool(re.match(rb"[ -~]{7}" if word == 8 else rb"\w{4}", value.to_bytes(8, "little")))


def _is_free_list_link(target: Target, value: int) -> bool:
    """From 2.32 a freed block starts with its link, XORed with its own page number."""
    if target.arch.word != 8 or value < 1 << 32 or target.memory.region_at(value):
        return False
    link = value
    for _ in range(4):
        link = value ^ link >> _LINK_SHIFT
    with contextlib.suppress(Incomplete):
        blocks = heap_of(target).blocks
        following = blocks.at(link)
        return bool(blocks.at(value << _LINK_SHIFT | 0xFF8)) or bool(following and following.state == FREE)
    return False


def read_after_free(target: Target, holders: List[Origin], bad: Origin, state: str) -> Optional[Cause]:
    # The outermost is the cause: what it points to is stale as a result.
    for holder in reversed(holders):
        staleness = _staleness(target, holder)
        if staleness:
            levels = sorted({name.level for each in (holder, *holder.holders()) for name in each.names})
            names = (Speller(target, level).spell(holder) for level in levels if level >= 0)
            name = next(filter(None, names), None)
            owner = f"`{name.text}`" if name else "a pointer"
            return Cause(
                "use-after-free",
                f"use after free: {owner} ({holder.value:#x}) {staleness}, so {{}} {state}",
                _FIND_FREE,
                bad,
                details={
                    "freed_expression": name.text if name else None,
                    "freed_address": hex(holder.value or 0),
                },
            )
    return None


def is_foreign_to_heap(target: Target, address: Optional[int]) -> bool:
    with contextlib.suppress(Incomplete):
        blocks = heap_of(target).blocks
        block = blocks.at(address) if address else None
        return bool(address) and not blocks.damage and (block is None or block.address != address)
    return False


def _staleness(target: Target, pointer: Origin) -> str:
    """Why the object behind a pointer is no longer there; "" if nothing shows that."""
    address = pointer.value or 0
    if target.modules.at(address) or not target.memory.region_at(address):
        return ""
    type_ = type_of(target, pointer)
    with contextlib.suppress(Incomplete):
        if type_ and insight_of(target).is_freed(target.record(type_.target, address)):
            return "points to freed memory"
    with contextlib.suppress(Incomplete):
        block = heap_of(target).blocks.at(address)
        if block and block.state == FREE:
            return "points to freed memory"
        if block and type_ and address + type_.target.size > block.address + block.size:
            return f"points to a block too small for a {type_.target.name}, likely freed and used again"
    return ""
