"""The keys under which a program's largest maps hold their memory."""

import collections
import heapq
import itertools
from typing import Counter, Dict, Iterator, List, NamedTuple

from gdbext.cdata.cxx_names import with_key
from gdbext.heap.analysis import Heap, Owner
from gdbext.heap.naming.paths import Cell
from gdbext.heap.naming.std_layouts import StdLayouts, node_container
from gdbext.linux import scratch

_MOST_MAPS, _MOST_KEYS, _MOST_NODES = 4, 10, 100_000
_SMALLEST_SHARE = 0.01


class Keyed(NamedTuple):
    path: str
    key: str
    nodes: int  # in all the maps at that path
    blocks: int  # that nothing else leads to
    bytes: int


def largest(heap: Heap, tops: List[Owner]) -> List[Keyed]:
    """Each map costs one more pass over the heap, so only the largest are asked."""
    least, layouts = _SMALLEST_SHARE * sum(top.bytes for top in tops), StdLayouts(heap.blocks)
    containers: Dict[str, str] = {}
    for cell, tally in heap.counted():
        container = node_container(cell.node.kind.name)
        if container and layouts.key(heap.blocks.tables.starts[tally.samples[0]], container) is not None:
            containers[cell.node.path.text] = container
    maps = [each for top in tops for each in top.subtree() if each.path in containers and each.bytes >= least]
    found = [
        keyed
        for each in sorted(maps, key=lambda each: -each.bytes)[:_MOST_MAPS]
        for keyed in itertools.islice(_keys(heap, each.path, containers[each.path]), _MOST_KEYS)
    ]
    return sorted((each for each in found if each.bytes >= least), key=lambda each: -each.bytes)


def _keys(heap: Heap, path: str, container: str) -> Iterator[Keyed]:
    marking, tables, kernel = heap.marking, heap.blocks.tables, heap.blocks.kernel

    def is_node(cell: Cell) -> bool:
        node = cell.node
        return node.path.text == path and not node.is_lost and node_container(node.kind.name) == container

    with marking.selecting(is_node):
        indices = heap.blocks.select(by_cell=True)
    tables.elements, tables.weights = scratch.numbers(len(indices)), scratch.numbers(2 * len(indices))
    for number, index in enumerate(indices):
        tables.elements[number] = tables.starts[index]
    with marking.visiting():
        tables.sweep = 0
        kernel.fence(len(indices))
        marking.visit(range(tables.count, marking.root_tiers[0]))
        marking.weigh(len(indices))
    layouts = StdLayouts(heap.blocks)
    nodes: Counter[str] = collections.Counter()
    blocks, sizes = nodes.copy(), nodes.copy()
    for number in heapq.nlargest(_MOST_NODES, range(len(indices)), key=tables.weights[1::2].__getitem__):
        key = layouts.key(tables.elements[number], container)
        if key is not None:
            nodes[key] += 1
            blocks[key] += tables.weights[2 * number]
            sizes[key] += tables.weights[2 * number + 1]
    return (
        Keyed(with_key(path, key), key, nodes[key], blocks[key], size) for key, size in sizes.most_common()
    )
