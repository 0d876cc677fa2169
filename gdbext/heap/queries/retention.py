"""What each element of a structure alone keeps alive, and the lost blocks of the same kinds."""

import collections
import itertools
from typing import Counter, Dict, Iterator, List, NamedTuple, Sequence, Set, Tuple

from gdbext.cdata import cxx_names, layouts, ranges
from gdbext.cdata.types import Type
from gdbext.heap.analysis import Counted, Heap
from gdbext.heap.kernel.tables import DONE, LEAF, VISITED
from gdbext.heap.naming import namer
from gdbext.heap.naming.paths import Cell, Path
from gdbext.heap.naming.type_guess import COMMON_SIZE
from gdbext.heap.queries.elements import Structure
from gdbext.linux import scratch

_DEEPEST_TYPE = 3


class Amount(NamedTuple):
    blocks: int
    bytes: int


class RetainedType(NamedTuple):
    """The blocks of one name."""

    name: str
    blocks: int  # that the structure retains
    bytes: int
    orphans: int
    orphan_bytes: int  # with all that they hold
    guess: bool
    samples: List[int]


class Retention:
    """An element retains what no global reaches but through the structure. The first to reach a block has it."""

    def __init__(self, heap: Heap, structure: Structure) -> None:
        self._heap, self._marking, self._tables = heap, heap.marking, heap.blocks.tables
        self._structure = structure
        self._declared = _record_sizes(structure.type, _DEEPEST_TYPE) if structure.type else {}
        self._of_pointers = bool(structure.type and structure.type.kind == "pointer")
        self._blocks: Counter[int] = collections.Counter()  # both by cell
        self._bytes: Counter[int] = collections.Counter()
        count, tables = len(structure.addresses), self._tables
        tables.elements, tables.weights = self._bodies(), scratch.numbers(2 * count)
        self.blocks, self.bytes = tables.weights[0::2], tables.weights[1::2]  # of each element
        with self._marking.visiting():
            # What the other globals reach without passing through the structure is nobody's here.
            self._marking.visit(self._other_globals(ranges.merged(self._fence_off())))
            self._add_tally(VISITED, -1)
            self._add_tally(LEAF, 1)
            self._marking.weigh(count)
            for number in range(count) if structure.form != "list" else ():
                if not self.blocks[number]:
                    self.blocks[number], self.bytes[number] = self._weigh_in_place(number)
            self._add_tally(VISITED, 1)

    def _bodies(self) -> memoryview:
        """For each element, an address in the block that it is or points at; or 0."""
        addresses = self._structure.addresses
        if self._structure.form == "list" and isinstance(addresses, memoryview):
            return addresses
        bodies = scratch.numbers(len(addresses))
        for number, address in enumerate(addresses if self._of_pointers else ()):
            bodies[number] = self._heap.blocks.kernel.read_word(address)
        return bodies

    def _fence_off(self) -> Iterator[ranges.Range]:
        """Marks the structure's own blocks as visited, and yields its parts that lie outside the heap."""
        structure, tables = self._structure, self._tables
        tables.sweep = 0
        while self._heap.blocks.kernel.fence(len(structure.addresses)) != DONE:
            if structure.form == "list":
                yield structure.addresses[tables.sweep], structure.addresses[tables.sweep] + 1
            tables.sweep += 1
        if structure.form != "list" and structure.addresses:
            yield min(structure.addresses), max(structure.addresses) + 1
        for address in structure.plumbing:
            index = self._heap.blocks.index_of(address)
            if index is None:
                yield address, address + 1
            else:
                tables.labels[index] |= VISITED

    def _add_tally(self, flag: int, sign: int) -> None:
        for number, tally in self._marking.tally(flag)[0].items():
            self._blocks[number] += sign * tally.blocks
            self._bytes[number] += sign * tally.bytes

    def _other_globals(self, own: List[ranges.Range]) -> List[int]:
        globals_ = enumerate(
            self._marking.roots[: self._marking.root_tiers[0] - self._tables.count], self._tables.count
        )
        return [
            index
            for index, root in globals_
            if not root.data and not ranges.within(own, root.start, root.end)
        ]

    def _weigh_in_place(self, number: int) -> Tuple[int, int]:
        """An element that is a part of an array or struct."""
        tables, address = self._tables, self._structure.addresses[number]
        tables.found = tables.found_bytes = 0
        self._marking.visit([self._heap.blocks.stand_in(address, address + self._structure.size(number))])
        return tables.found, tables.found_bytes

    def largest_first(self) -> Sequence[int]:
        """The elements' numbers. A counting sort, as there are few sizes and may be no room for another."""
        counts = collections.Counter(self.bytes)
        if len(counts) == 1:
            return range(len(self.bytes))
        sizes, order = sorted(counts, reverse=True), scratch.numbers(len(self.bytes))
        places = dict(zip(sizes, itertools.accumulate([0, *(counts[size] for size in sizes)])))
        for number, size in enumerate(self.bytes):
            order[places[size]] = number
            places[size] += 1
        return order

    def by_type(self) -> List[RetainedType]:
        """Most orphans first."""
        retained: Dict[str, List[Amount]] = collections.defaultdict(list)
        by_signs: Dict[object, str] = {}
        for number, blocks in reversed(self._blocks.most_common()):
            node, shape, _ = self._marking.cells[number]
            if blocks and shape:
                retained[node.kind.name].append(Amount(blocks, self._bytes[number]))
                if shape.signs.size > COMMON_SIZE and not shape.signs.is_text:
                    by_signs[shape.signs] = node.kind.name
        orphans: Dict[str, List[Counted]] = collections.defaultdict(list)
        leak_bytes: Counter[Path] = collections.Counter()
        leak_heads: Counter[Path] = collections.Counter()
        names = {*retained, *self._declared}
        for cell, tally in self._heap.counted_lost():
            leak_bytes[cell.node.path.root] += tally.bytes
            if _heads_leak(cell):
                leak_heads[cell.node.path] += tally.blocks
                orphans[self._own_name(cell, names, by_signs)].append((cell, tally))
        orphans.pop("", None)
        found = [
            RetainedType(
                name,
                sum(amount.blocks for amount in retained[name]),
                sum(amount.bytes for amount in retained[name]),
                sum(tally.blocks for _, tally in orphans[name]),
                sum(leak_bytes[c.node.path] * t.blocks // leak_heads[c.node.path] for c, t in orphans[name]),
                any(cell.node.kind.guess or cell.node.kind.name != name for cell, _ in orphans[name]),
                [self._tables.starts[index] for _, tally in orphans[name] for index in tally.samples][:3],
            )
            for name in {*retained, *orphans}
        ]
        return sorted(found, key=lambda each: (-each.orphans, -each.bytes, each.name))

    def _own_name(self, cell: Cell, names: Set[str], by_signs: Dict[object, str]) -> str:
        """The structure's own name for a lost block; "" if it is of another kind."""
        kind = cell.node.kind
        if kind.name in names and kind.type:
            return kind.name
        if cell.shape is None or (kind.type and not kind.guess):
            return ""
        signs = cell.shape.signs
        if signs in by_signs or kind.type or signs.is_text or signs.size <= COMMON_SIZE:
            return by_signs.get(signs, "")
        spare = namer.slack(signs, self._tables.word)
        return min(
            (name for name, size in self._declared.items() if 0 <= signs.size - size <= spare), default=""
        )


def _heads_leak(cell: Cell) -> bool:
    """The lost nodes of a list do so together. What they hold has an owner."""
    path = cell.node.path
    return path is path.root and cell.node.kind.name == path.step


def _record_sizes(type_: Type, depth: int) -> Dict[str, int]:
    """The structs that an element is or may point at: the live ones may all be NULL while the lost are many."""
    while type_.kind in ("pointer", "array"):
        type_ = type_.target
    if not layouts.is_record(type_):
        return {}
    sizes = {cxx_names.short(layouts.display_name(type_)): type_.size}
    for field in type_.fields if depth > 1 else ():
        sizes.update(_record_sizes(field.type, depth - 1))
    return sizes
