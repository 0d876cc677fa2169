"""To 19.05, lists, their nodes and their iterators are slots in blocks that nothing records."""

from typing import Callable, Dict, Iterator, List

from gdbext.cdata import ranges
from gdbext.cdata.ranges import Range
from gdbext.daemons.slurm.common.heap.lists import ITERATOR_POOL, LIST_POOL, NODE_POOL, Layout
from gdbext.daemons.slurm.common.lists import POOL_SLOTS
from gdbext.daemons.slurm.ctld.controller import Controller
from gdbext.heap.glibc import arenas
from gdbext.heap.glibc.blocks import Blocks
from gdbext.heap.naming.hints import Pool

_FREE_CHAINS = {
    LIST_POOL: "list_free_lists",
    NODE_POOL: "list_free_nodes",
    ITERATOR_POOL: "list_free_iterators",
}
_SLOTS_TESTED = range(0, POOL_SLOTS, 16)
_MOST_ODD_SLOTS = 2  # the end of the free chain, and one that is being filled


def find(controller: Controller, blocks: Blocks, layout: Layout) -> Iterator[Pool]:
    series, word = controller.series, blocks.layout.word
    if not (controller.has_variable("list_free_lists") or (series and series < (20, 2))):
        return
    has_magics = layout.size > layout.destructor + 2 * word + (40 if word == 8 else 24)
    sizes = {LIST_POOL: layout.size, NODE_POOL: 2 * word, ITERATOR_POOL: (4 + has_magics) * word}
    candidates = {name: _payloads(controller, blocks, POOL_SLOTS * size) for name, size in sizes.items()}
    everywhere = sorted(extent for extents in candidates.values() for extent in extents)

    def is_pooled(address: int) -> bool:
        return ranges.holding(everywhere, address) is not None

    # A buffer of the same size must stay whole: all but its first slot would look lost.
    tests: Dict[str, Callable[[int, int], bool]] = {
        LIST_POOL: lambda head, tail: is_pooled(head) or is_pooled(tail),
        NODE_POOL: lambda data, following: bool(data) and (not following or is_pooled(following)),
        ITERATOR_POOL: lambda owner, _: is_pooled(owner),
    }
    read = blocks.kernel.read_word
    for name, size in sizes.items():
        extents = []
        for start, end in candidates[name]:
            slots = (start + index * size for index in _SLOTS_TESTED)
            if sum(not tests[name](read(slot), read(slot + word)) for slot in slots) <= _MOST_ODD_SLOTS:
                extents.append((start, end))
        head = _free_chain(controller, blocks, name, extents)
        yield Pool(name, size, POOL_SLOTS, [start for start, _ in extents], chain(blocks, head))


def _payloads(controller: Controller, blocks: Blocks, size: int) -> List[Range]:
    header = controller.xmalloc.header(size)
    return [
        (block.address + len(header), block.address + len(header) + size)
        for block in blocks.fitting(len(header) + size)
        if bytes(blocks.kernel.bytes_at(block.address, len(header)) or b"") == header
    ]


def _free_chain(controller: Controller, blocks: Blocks, name: str, pool: List[Range]) -> int:
    """The address of the variable. Without symbols, it is the one whose slot starts with a link to another."""
    symbol = controller.target.symbol(_FREE_CHAINS[name], controller.core_modules)
    if symbol or not pool:
        return symbol.address if symbol else 0
    read = blocks.kernel.read_word
    data = [part for module in controller.core_modules for part in arenas.writable_data(module)]
    for address, slot in blocks.holders_in(data, pool[0][0], pool[-1][1]):
        if ranges.holding(pool, slot) and ranges.holding(pool, read(slot)):
            return address
    return 0


def chain(blocks: Blocks, variable: int) -> List[int]:
    """The objects that are linked through their first words, from the one that `variable` points at."""
    found: Dict[int, None] = {}
    address = blocks.kernel.read_word(variable)
    while address not in found and blocks.index_of(address) is not None:
        found[address] = None
        address = blocks.kernel.read_word(address)
    return list(found)
