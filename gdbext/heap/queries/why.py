"""heap-why: what one address is, and what keeps it alive."""

import enum
import re
from typing import Callable, Iterator, NamedTuple, Optional, Tuple

from gdbext.base.errors import UsageError
from gdbext.base.problems import WARNING, Problems
from gdbext.cdata import layouts, ranges
from gdbext.cdata.records import Record
from gdbext.heap.analysis import Description, Heap
from gdbext.heap.glibc.blocks import Block
from gdbext.heap.queries import contents, routes
from gdbext.heap.reach.roots import OTHER_MEMORY
from gdbext.target.target import unread_registers


class Outside(enum.Enum):
    """Why an address is in no block."""

    UNREAD = enum.auto()
    HEADER = enum.auto()
    OTHER_MEMORY = enum.auto()
    UNMAPPED = enum.auto()


class NoBlock(NamedTuple):
    why: Outside
    place: str = ""  # in other memory: a global, a stack or a file


class Explanation(NamedTuple):
    address: int
    block: Optional[Block]
    no_block: Optional[NoBlock] = None
    description: Optional[Description] = None  # the rest is for a block in use
    contents: str = ""
    is_lost: Optional[bool] = None  # None if that cannot be told


class Referrer(NamedTuple):
    """A pointer into a block."""

    address: Optional[int]  # None in a register
    offset: int  # in the block
    place: str
    is_lost: bool = False  # it lies in a lost block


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


def explain(heap: Heap, address: int, problems: Problems) -> Explanation:
    description, block = heap.describe(address), heap.blocks.at(address)
    heap.note_problems(problems)
    if block is None:
        return Explanation(address, None, _no_block(heap, address))
    if description is None:
        return Explanation(address, block)
    preview = contents.preview(heap, block.address)
    is_lost = description.leaked and _confirm_lost(heap, block, description, problems)
    return Explanation(address, block, None, description, preview, is_lost)


def pointer_to(heap: Heap, found: Explanation) -> Optional[Tuple[str, int]]:
    """The name of the type of its block, and where that starts behind any header of the daemon's own."""
    index = heap.blocks.index_of(found.address)
    if found.block is None or found.description is None or index is None:
        return None
    shape, type_ = heap.marking.cell_of(index).shape, found.description.type
    type_ = type_.target if type_ and type_.kind == "array" else type_
    return type_.name if type_ else "void", found.block.address + (shape.header if shape else 0)


def _no_block(heap: Heap, address: int) -> NoBlock:
    blocks = heap.blocks
    if ranges.holding(ranges.merged(blocks.unread + blocks.absent), address):
        return NoBlock(Outside.UNREAD)
    if ranges.holding(blocks.plan.claimed, address):
        return NoBlock(Outside.HEADER)
    if heap.target.memory.region_at(address):
        return NoBlock(Outside.OTHER_MEMORY, place_outside(heap, address))
    return NoBlock(Outside.UNMAPPED)


def _confirm_lost(heap: Heap, block: Block, found: Description, problems: Problems) -> Optional[bool]:
    """None if a root that was not read may lead to it."""
    if heap.target.unread_threads:
        problems.gap(*unread_registers(heap.target, "this block, to which nothing else leads, may be in use"))
        return None
    with problems.attempt():
        heap.require_roots()
        held = "" if found.owner == found.name else f"; it is lost as {found.owner}"
        message = f"no root leads to the block at {block.address:#x}{held}"
        problems.find(
            "leak", WARNING, message, "`leak-scan` counts all that are lost.", blocks=1, bytes=block.size
        )
        return True
    return None


def route_to(heap: Heap, block: Block) -> Optional[routes.Route]:
    return routes.shortest(heap.marking, heap.blocks.index_of(block.address) or 0)


def referrers(heap: Heap, block: Block) -> Iterator[Referrer]:
    """Those outside the heap come first."""
    blocks, start, end = heap.blocks, block.address, block.address + block.size
    for address, value in blocks.holders_in(heap.marking.root_memory, start, end):
        yield Referrer(address, value - start, place_outside(heap, address))
    for thread in heap.threads:
        for value in {value for value in thread.values(blocks.layout.word) if start <= value < end}:
            yield Referrer(None, value - start, f"a register of thread {thread.tid}")
    for holder, address, value in blocks.each_holder(start, end, 0, blocks.tables.count):
        found = heap.describe(address)
        if found and holder != block:
            yield Referrer(address, value - start, _place_inside(heap, holder, address, found), found.leaked)


def _place_inside(heap: Heap, holder: Block, address: int, found: Description) -> str:
    index = heap.blocks.index_of(address) or 0
    step = routes.ExpressionBuilder(heap.marking).step(routes.Hop(index, address, 0, None))
    return f"{step[2:] if step.startswith('->') else step} of the {found.name} at {holder.address:#x}"


def place_outside(heap: Heap, address: int) -> str:
    for root in heap.marking.roots:
        if root.is_variable and root.start <= address < root.end:
            members = layouts.members_at(root.type, address - root.start, exact=True) if root.type else []
            return root.name + (
                members[0].path if members else f"+{address - root.start:#x}" * (address > root.start)
            )
    modules, region = heap.target.modules, heap.target.memory.region_at(address)
    module, symbol = modules.at(address), modules.symbol_at(address)
    if symbol:
        return heap.target.name_of(symbol) + f"+{address - symbol.address:#x}" * (address > symbol.address)
    if module:
        return module.offset_name(address)
    for thread in heap.threads:
        if region and region.start <= thread.sp < region.end:
            return f"the stack of thread {thread.tid}"
    return region.path if region and region.path else OTHER_MEMORY.strip("()")
