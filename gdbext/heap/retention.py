"""What each element of a structure alone keeps alive, and the lost blocks of the same kinds."""

import collections
from typing import Counter, Dict, Iterable, List, NamedTuple, Optional, Sequence, Set

from gdbext import console
from gdbext.heap import cxx, layouts, ranges
from gdbext.heap.analysis import Counted, Heap
from gdbext.heap.elements import Element, Structure
from gdbext.heap.kernel.tables import IDLE, VISITED
from gdbext.heap.likeness import COMMON_SIZE
from gdbext.heap.nodes import Cell, Path
from gdbext.target.types import Type

_DEEPEST_TYPE = 3


class Retained(NamedTuple):
    blocks: int
    bytes: int


class Kin(NamedTuple):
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

    def __init__(self, heap: Heap, structure: Structure, elements: Sequence[Element]) -> None:
        self._heap, self._marking, self._tables = heap, heap.marking, heap.blocks.tables
        self._declared = _record_names(structure.type, _DEEPEST_TYPE) if structure.type else set()
        marking, of_pointers = self._marking, bool(structure.type and structure.type.kind == "pointer")
        bodies = [self._body(element, of_pointers) for element in elements]
        plumbing = {index for index in map(heap.blocks.index_of, structure.plumbing) if index is not None}
        with marking.visiting():
            for index in {*plumbing, *bodies} - {None}:
                self._tables.labels[index or 0] |= VISITED
            marking.visit(self._other_globals(elements, structure.plumbing))
            outside = marking.tally(VISITED)[0]
            counted: Set[Optional[int]] = {None, *plumbing} - {body for body in bodies if body is not None}
            self.elements = []
            for number, (element, body) in enumerate(zip(elements, bodies)):
                if not number % 10_000:
                    console.progress(f"weighing elements: {number:,} of {len(elements):,}")
                self.elements.append(self._weigh(element, None if body in counted else body))
                counted.add(body)
            inside = marking.tally(VISITED)[0]
        console.progress(None)
        self._cells = {
            number: Retained(tally.blocks - outside[number].blocks, tally.bytes - outside[number].bytes)
            if number in outside
            else Retained(tally.blocks, tally.bytes)
            for number, tally in inside.items()
        }
        for index in set(bodies) - {None}:
            number, block = marking.cell_number(index or 0), heap.blocks.block(index or 0)
            self._cells[number] = Retained(
                self._cells[number].blocks + 1, self._cells[number].bytes + block.size
            )

    def _body(self, element: Element, of_pointers: bool) -> Optional[int]:
        """The block that an element is, or points at."""
        if element.size and not of_pointers:
            return None
        address = self._heap.blocks.kernel.read_word(element.address) if element.size else element.address
        index = self._heap.blocks.index_of(address)
        return None if index is None or self._tables.labels[index] & IDLE else index

    def _other_globals(self, elements: Sequence[Element], plumbing: Iterable[int]) -> List[int]:
        own = ranges.merged(
            (address, address + 1) for address in (*plumbing, *(each.address for each in elements))
        )
        globals_ = enumerate(
            self._marking.roots[: self._marking.root_tiers[0] - self._tables.count], self._tables.count
        )
        return [
            index
            for index, root in globals_
            if not root.data and not ranges.within(own, root.start, root.end)
        ]

    def _weigh(self, element: Element, body: Optional[int]) -> Retained:
        tables = self._tables
        tables.found = tables.found_bytes = 0
        if body is not None:
            self._marking.visit([body])
            return Retained(tables.found + 1, tables.found_bytes + tables.words[body] * tables.word)
        if element.size:
            self._marking.visit([self._heap.blocks.stand_in(element.address, element.address + element.size)])
        return Retained(tables.found, tables.found_bytes)

    def kin(self) -> List[Kin]:
        """Most orphans first."""
        retained: Dict[str, List[Retained]] = collections.defaultdict(list)
        by_signs: Dict[object, str] = {}
        for number, amount in sorted(self._cells.items(), key=lambda item: item[1]):
            node, shape, _ = self._marking.cells[number]
            if amount.blocks and shape:
                retained[node.kind.name].append(amount)
                if shape.signs.size > COMMON_SIZE and not shape.signs.is_text:
                    by_signs[shape.signs] = node.kind.name
        orphans: Dict[str, List[Counted]] = collections.defaultdict(list)
        lost = [(cell, tally) for cell, tally in self._heap.counted() if cell.node.is_lost]
        leak_bytes: Counter[Path] = collections.Counter()
        leak_heads: Counter[Path] = collections.Counter()
        names = {*retained, *self._declared}
        for cell, tally in lost:
            leak_bytes[cell.node.path.root] += tally.bytes
            if _heads_leak(cell):
                leak_heads[cell.node.path] += tally.blocks
                orphans[_kin_name(cell, names, by_signs)].append((cell, tally))
        orphans.pop("", None)
        found = [
            Kin(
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
        return sorted(found, key=lambda kin: (-kin.orphans, -kin.bytes, kin.name))


def _heads_leak(cell: Cell) -> bool:
    """The lost nodes of a list do so together. What they hold has an owner."""
    path = cell.node.path
    return path is path.root and cell.node.kind.name == path.step


def _kin_name(cell: Cell, names: Set[str], by_signs: Dict[object, str]) -> str:
    kind = cell.node.kind
    if kind.name in names and kind.type:
        return kind.name
    return by_signs.get(cell.shape.signs, "") if cell.shape and (kind.guess or kind.type is None) else ""


def _record_names(type_: Type, depth: int) -> Set[str]:
    """The structs that an element is or may point at: the live ones may all be NULL while the lost are many."""
    while type_.kind in ("pointer", "array"):
        type_ = type_.target
    if not layouts.is_record(type_):
        return set()
    inner = (_record_names(field.type, depth - 1) for field in type_.fields) if depth > 1 else ()
    return {cxx.short(layouts.display_name(type_))}.union(*inner)
