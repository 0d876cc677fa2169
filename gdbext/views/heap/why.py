"""heap-why: what one address is, and what keeps it alive."""

import itertools
import re
from typing import Callable, Iterator, Optional

from gdbext.base import units
from gdbext.base.errors import UsageError
from gdbext.base.problems import WARNING
from gdbext.cdata import layouts, ranges
from gdbext.cdata.records import Record
from gdbext.heap.analysis import Description, Heap
from gdbext.heap.glibc.blocks import Block
from gdbext.heap.queries import contents, routes
from gdbext.heap.reach.roots import OTHER_MEMORY
from gdbext.report import Column, Report, Row
from gdbext.target.target import unread_registers
from gdbext.views.heap.shared import hedged

_MOST_HOLDERS = 10_000


def address_of(expression: str, word: int, evaluate: Callable[[str], Record]) -> int:
    """A number or a pointer stands for itself, and anything else for its own place."""
    if re.fullmatch(r"0[xX][0-9a-fA-F]+", expression):
        if int(expression, 16) >> 8 * word:
            raise UsageError(f"{expression} is too large for an address of this process")
        return int(expression, 16)
    record = evaluate(expression)
    if record.type.kind in ("pointer", "integer"):
        return record.number() % (1 << 8 * word)
    return record.address


def show(heap: Heap, report: Report, address: int) -> None:
    description, block = heap.describe(address), heap.blocks.at(address)
    heap.note_problems(report.problems)
    report.summary.update(
        dict.fromkeys(("block", "size_bytes", "offset", "name", "evidence", "guess", "owner"))
    )
    report.summary.update(dict.fromkeys(("leaked", "path", "expression", "contents")))
    report.summary.update(address=hex(address), state=block.state if block else "not heap")
    if block is None:
        report.say(f"{address:#x} is in no block of the heap: {_elsewhere(heap, address)}.")
        return
    offset = address - block.address
    report.summary.update(block=hex(block.address), size_bytes=block.size, offset=offset)
    place = f"{units.plural(offset, 'byte')} into" if offset else "the start of"
    start = f" at {block.address:#x}" if offset else ""
    report.say(f"{address:#x} is {place} a {block.state} block of {block.size:,} bytes{start}.")
    if description:
        _show_description(heap, report, block, description)
    _show_holders(heap, report, block)


def _elsewhere(heap: Heap, address: int) -> str:
    blocks, region = heap.blocks, heap.target.memory.region_at(address)
    if ranges.holding(ranges.merged(blocks.unread + blocks.absent), address):
        return "that part of the heap is damaged, or is not in the core"
    if ranges.holding(blocks.plan.claimed, address):
        return "it is one of malloc's own headers, or in a pool's"
    return f"it is in {_place(heap, address)}" if region else "nothing is mapped there"


def _show_description(heap: Heap, report: Report, block: Block, found: Description) -> None:
    preview = contents.preview(heap, block.address)
    report.summary.update(name=found.name, evidence=found.evidence, guess=found.guess, contents=preview)
    report.say(f"  name      {hedged(found.name, found.guess)} ({found.evidence})")
    report.say(f"  contents  {preview}")
    if found.leaked and heap.target.unread_threads:
        report.gap(*unread_registers(heap.target, "this block, to which nothing else leads, may be in use"))
        return
    if found.leaked:
        with report.problems.attempt():
            heap.require_roots()
            report.summary["leaked"] = True
            held = "" if found.owner == found.name else f"; it is lost as {found.owner}"
            message = f"no root leads to the block at {block.address:#x}{held}"
            report.find(
                "leak", WARNING, message, "`leak-scan` counts all that are lost.", blocks=1, bytes=block.size
            )
        return
    report.summary.update(leaked=False, owner=found.owner)
    report.say(f"  owner     {found.owner}")
    route = routes.shortest(heap.marking, heap.blocks.index_of(block.address) or 0)
    if route:
        report.summary.update(path=route.text, expression=route.expression)
        report.say(f"  path      {route.text}")
        if route.expression != route.text:
            report.say(f"  in gdb    {route.expression}")
        report.table("steps", ()).extend(
            {"step": step.text, "repeats": step.repeats, "address": hex(step.leads_to)}
            for step in route.steps
        )


def _show_holders(heap: Heap, report: Report, block: Block) -> None:
    columns = [
        Column("address", "POINTERS TO IT"),
        Column("offset", "TO BYTE", "count"),
        Column("holder", "IN"),
    ]
    rows = report.table(
        "holders", [*columns, Column("leaked", "LOST", "flag", True)], "", "Nothing points at it.", 10
    )
    rows += itertools.islice(_holders(heap, block), _MOST_HOLDERS)
    if len(rows) == _MOST_HOLDERS:
        report.say(f"The search stopped at {_MOST_HOLDERS:,} pointers.", "dim")


def _holders(heap: Heap, block: Block) -> Iterator[Row]:
    blocks, start, end = heap.blocks, block.address, block.address + block.size

    def row(address: Optional[int], value: int, holder: str, leaked: bool = False) -> Row:
        return {
            "address": address and hex(address),
            "offset": value - start,
            "holder": holder,
            "leaked": leaked,
        }

    for address, value in blocks.holders_in(heap.marking.root_memory, start, end):
        yield row(address, value, _place(heap, address))
    for thread in heap.threads:
        for value in {value for value in thread.values(blocks.layout.word) if start <= value < end}:
            yield row(None, value, f"a register of thread {thread.tid}")
    for holder, address, value in blocks.each_holder(start, end, 0, blocks.tables.count):
        found = heap.describe(address)
        if found and holder != block:
            yield row(address, value, _inside(heap, holder, address, found), found.leaked)


def _inside(heap: Heap, holder: Block, address: int, found: Description) -> str:
    index = heap.blocks.index_of(address) or 0
    step = routes.ExpressionBuilder(heap.marking).step(routes.Hop(index, address, 0, None))
    return f"{step[2:] if step.startswith('->') else step} of the {found.name} at {holder.address:#x}"


def _place(heap: Heap, address: int) -> str:
    """Outside the heap."""
    for root in heap.marking.roots:
        if root.is_variable and root.start <= address < root.end:
            members = layouts.members_at(root.type, address - root.start, exact=True) if root.type else []
            return root.name + (
                members[0].path if members else f"+{address - root.start:#x}" * (address > root.start)
            )
    modules, region = heap.target.modules, heap.target.memory.region_at(address)
    module, symbol = modules.at(address), modules.symbol_at(address)
    if symbol:
        return symbol.name + f"+{address - symbol.address:#x}" * (address > symbol.address)
    if module:
        return module.offset_name(address)
    for thread in heap.threads:
        if region and region.start <= thread.sp < region.end:
            return f"the stack of thread {thread.tid}"
    return region.path if region and region.path else OTHER_MEMORY.strip("()")
