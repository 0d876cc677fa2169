"""Words in libstdc++'s containers that look like dangling pointers, and are none."""

import contextlib
from typing import Dict, List, Optional, Set, Tuple

from gdbext.base.errors import Unreadable
from gdbext.heap.analysis import Heap
from gdbext.heap.naming.std_layouts import LIST, StdLayouts, node_container
from gdbext.heap.queries import routes
from gdbext.heap.reach.audit import Stop


def harmless(heap: Heap, stops: List[Stop]) -> Set[int]:
    """The addresses of a list's links to its own head, and of what lies in a vector's spare capacity."""
    if heap.marking.namer.std is None:
        return set()
    in_blocks = [stop for stop in stops if stop.holder < heap.blocks.tables.count]
    in_arrays = [stop for stop in in_blocks if stop.edge.node.kind.is_array]
    ends = _vector_ends(heap, {stop.holder for stop in in_arrays}) if in_arrays else {}
    spare = {stop.address for stop in in_arrays if stop.address >= ends.get(stop.holder, stop.address + 1)}
    return spare | {stop.address for stop in in_blocks if _closes_ring(heap, stop)}


def _closes_ring(heap: Heap, stop: Stop) -> bool:
    """The head is too small for a node, but it links back."""
    node, word, read = (
        heap.blocks.tables.starts[stop.holder],
        heap.blocks.layout.word,
        heap.blocks.kernel.read_word,
    )
    offset = stop.address - node
    is_link = node_container(stop.edge.node.kind.name) == LIST and offset < 2 * word
    return is_link and stop.edge.target is not None and read(read(stop.address) + word - offset) == node


def _vector_ends(heap: Heap, arrays: Set[int]) -> Dict[int, int]:
    """Of those that a vector holds."""
    parents = {lineage[1] for lineage in routes.lineages(heap.marking, arrays).values()}
    hops = (each for parent in parents for each in routes.pointers_of(heap.marking, parent))
    vectors = ((index, _vector(heap, hop.address)) for index, hop in hops if index in arrays)
    return {
        index: found[1] for index, found in vectors if found and found[0] == heap.blocks.tables.starts[index]
    }


def _vector(heap: Heap, address: int) -> Optional[Tuple[int, int]]:
    with contextlib.suppress(Unreadable):
        return StdLayouts(heap.blocks).vector(address)
    return None
