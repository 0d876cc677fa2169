"""Giving every block a cell: from the roots for those that are reachable, and then leak by leak.

The kernel follows the pointers. It comes back here only for a kind of pointer that it has not met before.
"""

import contextlib
from typing import Callable, Dict, Iterable, Iterator, List, NamedTuple, Optional, Sequence, Set, Tuple

from gdbext.base import console, units
from gdbext.base.errors import Incomplete
from gdbext.base.lazy import lazy
from gdbext.cdata.ranges import Range
from gdbext.elf.modules import holds_malloc
from gdbext.elf.reader import PF_X, PT_LOAD
from gdbext.heap.glibc.blocks import Blocks
from gdbext.heap.glibc.chunks import BUDGET
from gdbext.heap.kernel import tables as layout
from gdbext.heap.kernel.tables import DONE, IDLE, NONE, NUMBER, REACHED, UNKNOWN_EDGE, Scan, Span, reserve
from gdbext.heap.naming import namer
from gdbext.heap.naming.hints import Anchor, HeapHints, Identity, Spare
from gdbext.heap.naming.namer import DOUBTFUL, TYPED, UNTYPED, Example, Namer, Verdict
from gdbext.heap.naming.paths import Cell, Kind, Node, Path, Shape, asked, listed, read_shape
from gdbext.heap.naming.scans import scan_for
from gdbext.heap.naming.type_guess import TypeGuesser
from gdbext.heap.reach.roots import Root, Roots
from gdbext.libc.threads import ThreadState

OFF_MEMORY = 1 << 63  # where registers are given an address
UNSORTED = "(too varied to sort)"
_OFF_MEMORY_BYTES = 1 << 26
# After this many kinds of pointer, paths are no longer told apart. That bounds our time and tables.
_MOST_EDGES, _MOST_LOST_EDGES = 60_000, 30_000
_MOST_ROOT_CELLS = 100_000
_MOST_TRIAL_BLOCKS, _MOST_TRIAL_EDGES = 2_000_000, 3000


class _TrialTooLong(Exception):
    pass


class Tally(NamedTuple):
    blocks: int
    bytes: int
    smallest: int
    largest: int
    samples: Sequence[int]  # indices


class Marking:
    """It starts with the daemon's first owners. `finish` does the rest."""

    def __init__(
        self, blocks: Blocks, threads: List[ThreadState], hints: HeapHints, anchors: Sequence[Anchor] = ()
    ) -> None:
        self.blocks = blocks
        self._hints = hints
        self._tables, self._kernel = blocks.tables, blocks.kernel
        self.namer = Namer(blocks, hints)
        self.reachable, self.lost = Path(None, ""), Path(None, "")
        self.roots: List[Root] = []  # those of the table, in its order
        self.root_tiers: List[int] = []  # where in the table the globals end, then the locals, then the rest
        self.pool_overhead: Dict[str, int] = {}
        self.nodes: List[Node] = [Node(self.lost, Kind("free", ""), Scan(), None, False)]
        self.cells: List[Cell] = [Cell(self.nodes[0], None)]
        self._node_numbers: Dict[object, int] = {}
        self._cell_numbers: Dict[Tuple[int, Optional[Shape], bool], int] = {}
        self._shapes: Dict[int, Shape] = {}
        self._variants: Dict[int, Identity] = {}  # by the shape that their blocks are given
        self._pool_names: Dict[int, str] = {}
        self._edges_left = _MOST_EDGES
        self._trial_ends_at: Optional[int] = None
        self._catch_all: Optional[Node] = None
        self._guesser: Optional[TypeGuesser] = None
        self._off_memory, self._off_memory_used = reserve(_OFF_MEMORY_BYTES), 0
        self.tallies: Dict[int, Tally] = {}
        self._prepare()
        self._anchors = [listed(lambda: hints.anchors(blocks)), anchors]
        self.sources = Roots(blocks, threads)
        self._first_owners = listed(hints.first_owners)
        for name in self._first_owners:
            self._spread_from(self.sources.of_program(name), TYPED)

    @property
    def root_memory(self) -> List[Range]:
        return self.sources.memory()

    def finish(self) -> None:
        self._mark_reachable()
        self._mark_lost()

    def proves_nothing_lost(self) -> bool:
        """A trial without the types of the other globals, as gdb needs seconds to read those of a large program.

        It leaves the labels as they were. False may also mean that the trial was not worth its time.
        """
        tables, target = self._tables, self.blocks.target
        has_types = any(map(target.has_types, target.modules))
        if not has_types or self.tally()[1] > _MOST_TRIAL_BLOCKS:
            return False
        total, edges_left = tables.total, self._edges_left
        labels = memoryview(tables.labels[:total].tobytes()).cast("I")
        self._trial_ends_at = edges_left - _MOST_TRIAL_EDGES
        try:
            self._spread_from(self.sources.unnamed(), UNTYPED)
            self._spread_again(DOUBTFUL)
            return not self.tally()[1]
        except _TrialTooLong:
            return False
        finally:
            del self.roots[total - tables.count :]
            tables.labels[:total], tables.total, self._edges_left = labels, total, edges_left
            self._trial_ends_at = None
            tables.position = tables.link = tables.mark = 0

    def _prepare(self) -> None:
        blocks, tables, hints = self.blocks, self._tables, self._hints
        header = asked(hints.header)
        if header and not 2 * header.integer_size % tables.word:
            tables.header_magic, tables.header_integer = header
        tables.magics = [(offset, value) for offset, value in listed(hints.magics)][:255]
        tables.codes = sorted(
            (module.bias + load.address, module.bias + load.address + load.memory_size, load.flags & PF_X)
            for module in blocks.target.modules
            for load in module.segments
            # A reused block may still point at the bins in libc's data.
            if load.type == PT_LOAD and (load.flags & PF_X or not holds_malloc(module.name))
        )
        tables.spans.append(Span(OFF_MEMORY, OFF_MEMORY + _OFF_MEMORY_BYTES, self._off_memory))
        self._kernel.attach()
        pools = listed(lambda: hints.pools(blocks))[: layout.MOST_POOLS]
        spares = [Spare(f"free slot of the {pool.name} pool", list(pool.free_slots)) for pool in pools]
        spares += listed(lambda: (Spare(name, list(found)) for name, found in hints.spares(blocks)))
        self._pool_names = {number: pool.name for number, pool in enumerate(pools, 1)}
        self.pool_overhead = {self._pool_names[number]: size for number, size in blocks.split(pools).items()}
        for name, addresses in spares:
            path, kind = (
                self.reachable.child(f"({name})"),
                Kind(name, "on the daemon's own free list", holder=name),
            )
            label = REACHED | IDLE | self._cell(self._node(path, kind, Scan(), None, False), None)
            for index in map(blocks.index_of, addresses):
                if index is not None and not tables.labels[index] & IDLE:
                    tables.labels[index] = label
        self._classify(fine=False)
        self._set_variants_apart(listed(lambda: hints.variants(blocks)))

    def _set_variants_apart(self, variants: List[Tuple[int, Identity]]) -> None:
        """The kernel tells blocks apart by their shapes, so each variant gets a copy of its own."""
        tables = self._tables
        copies: Dict[Tuple[int, Identity], int] = {}
        for address, identity in variants:
            index = self.blocks.index_of(address)
            if (
                index is None
                or tables.labels[index] & REACHED
                or tables.shape_count >= layout.MOST_FINE_SHAPES
            ):
                continue
            shape = self.cell_number(index)
            copy = copies.setdefault((shape, identity), tables.shape_count)
            if copy == tables.shape_count:
                tables.shapes[3 * copy : 3 * copy + 3] = tables.shapes[3 * shape : 3 * shape + 3]
                self._variants[copy], tables.shape_count = identity, copy + 1
            tables.labels[index] += copy - shape

    def _classify(self, fine: bool) -> None:
        count = self._tables.count
        for first in range(0, count, BUDGET):
            console.progress(f"sorting blocks: {first / count:.0%}")
            self._kernel.classify(first, min(count, first + BUDGET), fine)

    def _mark_reachable(self) -> None:
        roots, followed = self.sources, {root.start for root in self.roots}
        console.progress("reading the types of globals")
        variables = [root for root in roots.globals() if root.start not in followed]
        for name in self._first_owners:
            self._spread_from((root for root in variables if root.name == name), TYPED)
        variables = [root for root in variables if root.name not in self._first_owners]
        of_daemon, of_caller = (
            [root for each in some for root in roots.anchor(each)] for some in self._anchors
        )
        self._spread_from(variables + of_daemon, TYPED)
        self._spread_from(of_caller, TYPED)
        self._spread_again(UNTYPED)
        self.root_tiers.append(self._tables.total)
        console.progress("reading the types of local variables")
        self._spread_from(list(roots.locals()), TYPED)
        self._spread_again(UNTYPED)
        self._spread_again(DOUBTFUL)
        self.root_tiers.append(self._tables.total)
        self._spread_from(list(roots.rest()), UNTYPED)
        self._spread_again(DOUBTFUL)
        self.root_tiers.append(self._tables.total)

    def _mark_lost(self) -> None:
        tables = self._tables
        self.tallies, lost = self.tally()
        if not lost:
            return
        reachable = ((self.cells[number], tally.blocks) for number, tally in self.tallies.items())
        self._guesser = TypeGuesser(self.blocks, reachable, lost)
        self._edges_left, self._catch_all = _MOST_LOST_EDGES, None
        self._classify(fine=True)
        # Another round is for the blocks that only stale words of lost containers point at.
        while lost:
            tables.head = tables.tail = tables.sweep = tables.ranks = 0
            tables.rank, tables.leader = 63, NONE
            self._run(lambda: self._kernel.find_leaders(BUDGET), "grouping lost blocks")
            tables.head = tables.tail = tables.sweep = 0
            self._run(self._kernel.adopt_leaders, "naming lost blocks")
            self._run(lambda: self._kernel.spread(TYPED, BUDGET), "naming lost blocks")
            self._spread_again(UNTYPED)
            self._spread_again(DOUBTFUL)
            self.tallies, lost = self.tally()

    def tally(self, required: int = 0) -> Tuple[Dict[int, Tally], int]:
        """By cell, the blocks whose labels have these bits; and how many blocks have no cell."""
        tables, word, width = self._tables, self._tables.word, layout.TALLY_FIELDS
        tables.tallies = reserve(8 * width * len(self.cells)).cast("Q")
        self._kernel.attach()
        unlabelled, found = self._kernel.tally(required), {}
        for number in range(1, len(self.cells)):
            blocks, words, least, most, *samples = tables.tallies[number * width : (number + 1) * width]
            if blocks:
                found[number] = Tally(blocks, words * word, least * word, most * word, samples[:blocks])
        return found, unlabelled

    def cell_number(self, index: int) -> int:
        return self._tables.labels[index] & NUMBER

    def cell_of(self, index: int) -> Cell:
        return self.cells[self.cell_number(index)]

    @contextlib.contextmanager
    def visiting(self, parents: Optional[memoryview] = None) -> Iterator[None]:
        """Within it, `visit` marks blocks as VISITED, and notes in `parents` what led to each."""
        self._tables.parents = parents
        self._kernel.attach()
        try:
            yield
        finally:
            self._tables.parents = None
            self._kernel.attach()
            self._kernel.forget_visits()
            console.progress(None)

    def weigh(self, count: int) -> None:
        """Charges each of the fenced `tables.elements` with what it leads to and nothing has visited."""
        tables = self._tables
        tables.sweep = tables.head = tables.tail = 0
        while self._kernel.weigh(count, BUDGET) != DONE:
            console.progress(f"weighing elements: {tables.sweep:,} of {count:,}")

    @contextlib.contextmanager
    def selecting(self, is_wanted: Callable[[Cell], bool]) -> Iterator[None]:
        """Within it, the kernel's searches by cell take these. Cell 0 is that of a stand-in."""
        for number, cell in enumerate(self.cells):
            self._tables.set_cell(number, cell.node.scan._replace(selected=is_wanted(cell)))
        try:
            yield
        finally:
            self._tables.set_cell(0, Scan())
            for number in range(1, len(self.cells)):
                self._write_cell(number)

    @property
    def is_all_sorted(self) -> bool:
        """False if there were too many kinds of pointer, so that some blocks in use have lost their types."""
        return UNSORTED not in self.reachable.children

    def add_global(self, address: int) -> None:
        """Make a root of the variable there, although it keeps nothing alive."""
        root = self.sources.global_at(address)
        if root and root.type and root.start not in self._added_globals:
            self._added_globals.add(root.start)
            self.add_root(root)

    @lazy
    def _added_globals(self) -> Set[int]:
        return {root.start for root in self.roots if root.is_variable}

    def visit(self, starts: Iterable[int]) -> None:
        """All that these blocks or roots lead to, and that is not yet visited. The tables' `found` counts them."""
        self._enqueue(starts)
        self._run(lambda: self._kernel.flood(BUDGET), "following pointers")

    def _enqueue(self, indices: Iterable[int]) -> None:
        tables = self._tables
        tables.head = tables.tail = 0
        for index in indices:
            tables.queue[tables.tail] = index
            tables.tail += 1

    def add_root(self, root: Root) -> Optional[int]:
        """Its index in the table; None if it holds no word."""
        tables, start, end = self._tables, root.start, root.end
        if root.data is not None:
            used, size = self._off_memory_used, len(root.data)
            self._off_memory[used : used + size] = root.data
            start, end, self._off_memory_used = OFF_MEMORY + used, OFF_MEMORY + used + size, used + size
        spans = self.blocks.image.spans_within(start, start + 1)
        words = (min(end, spans[0].end if spans else end) - start) // tables.word
        if words <= 0:
            return None
        if tables.total + 1 >= tables.capacity:
            raise Incomplete("the process has too many separate stretches of memory to scan")
        if len(self.cells) > _MOST_ROOT_CELLS:
            root = Root(UNSORTED, start, end, is_variable=False)
        scan = scan_for(root.type, False, end - start, tables.word) if root.is_variable else Scan()
        place = root.name if root.is_variable else ""
        kind = Kind(root.name, "", type=root.type, place=place)
        node = self._node(self.reachable.child(root.name), kind, scan, None, False, is_root=True)
        index, tables.total = tables.total, tables.total + 1
        tables.starts[index], tables.words[index] = start, min(words, layout.MOST_WORDS)
        tables.labels[index] = REACHED | self._cell(node, None)
        self.roots.append(root)
        return index

    def _spread_from(self, roots: Iterable[Root], level: int) -> None:
        self._enqueue(index for index in map(self.add_root, roots) if index is not None)
        self._run(lambda: self._kernel.spread(level, BUDGET), "following pointers")

    def _spread_again(self, level: int) -> None:
        self._kernel.requeue()
        self._run(lambda: self._kernel.spread(level, BUDGET), "following pointers")

    def _run(self, step: Callable[[], int], doing: str) -> None:
        for outcome in iter(step, DONE):
            if outcome == UNKNOWN_EDGE:
                self._learn(self._tables.key, self._tables.target)
            else:
                done = max(self._tables.head, self._tables.sweep)
                console.progress(f"{doing}: {done:,} of {units.plural(self._tables.count, 'block')}")

    def _learn(self, key: int, example: int) -> None:
        node_number, slot, shape_number, interior = layout.edge_parts(key)
        if shape_number not in self._shapes:
            self._shapes[shape_number] = read_shape(self._tables, shape_number, self._pool_names)
        shape, is_lost = self._shapes[shape_number], self._guesser is not None
        above = self.nodes[node_number] if node_number else None
        self._edges_left -= 1
        if self._edges_left == self._trial_ends_at:
            raise _TrialTooLong
        if self._edges_left == 0:
            self._stop_sorting(is_lost)
        if self._catch_all:
            identity = self.namer.identify(shape.signs, None)
            kind = namer.kind_of(identity) if identity else namer.untyped(shape, "", "")
            verdict = Verdict(self._catch_all.path, kind, self.namer.scan(kind, shape, identity), TYPED)
        elif above:
            tables = self._tables
            start = tables.starts[tables.queue[tables.head]] + above.scan.header * tables.word
            pointer = Example(start, start + tables.position * tables.word)
            verdict = self.namer.follow(
                above, slot, shape, interior, pointer, self._variants.get(shape_number)
            )
        else:
            verdict = self._lead(shape, self._tables.starts[example] + shape.header)
        path, kind, scan, level = verdict
        node = self._node(path, kind, scan, above, is_lost, shape.signs.size if kind.type is None else 0)
        self._kernel.learn(key, self._cell(node, shape, leads_leak=above is None), level)

    def _lead(self, shape: Shape, address: int) -> Verdict:
        assert self._guesser is not None
        identity = (
            self.namer.identify(shape.signs, None)
            or asked(lambda: self._hints.inspect(address, shape.signs.size))
            or self._guesser.guess(shape, address)
        )
        kind = namer.kind_of(identity) if identity else namer.untyped(shape, "", "")
        if identity is None:
            kind = kind._replace(evidence=self._guesser.hint(shape) or kind.evidence)
        return Verdict(self.lost.child(kind.name), kind, self.namer.scan(kind, shape, identity), TYPED)

    def _stop_sorting(self, is_lost: bool) -> None:
        path = (self.lost if is_lost else self.reachable).child(UNSORTED)
        self._catch_all = self._node(path, Kind(UNSORTED, ""), Scan(), None, is_lost)
        for number in range(1, len(self.cells)):
            self._write_cell(number)

    def _node(
        self,
        path: Path,
        kind: Kind,
        scan: Scan,
        parent: Optional[Node],
        is_lost: bool,
        size: int = 0,
        is_root: bool = False,
    ) -> Node:
        type_key = kind.type and (kind.type.canonical_name, kind.type.size)
        # It is shown for the head of a leak, and names the members of a variant.
        is_variant = any(kind.type is each.type for each in self._variants.values())
        evidence = kind.evidence if is_variant or (parent is None and is_lost) else None
        key = (path, kind.name, type_key, kind.guess, scan, size, is_root, evidence)
        if key not in self._node_numbers:
            number = self._node_numbers[key] = len(self.nodes)
            self.nodes.append(Node(path, kind, scan._replace(node=number), parent, is_lost, is_root, size))
        return self.nodes[self._node_numbers[key]]

    def _cell(self, node: Node, shape: Optional[Shape], leads_leak: bool = False) -> int:
        key = node.scan.node, shape, leads_leak
        if key not in self._cell_numbers:
            self._cell_numbers[key] = len(self.cells)
            self.cells.append(Cell(node, shape, leads_leak))
            self._write_cell(len(self.cells) - 1)
        return self._cell_numbers[key]

    def _write_cell(self, number: int) -> None:
        node, shape, _ = self.cells[number]
        scan = node.scan._replace(selected=bool(shape and shape.signs.is_text))
        if self._catch_all:
            scan = scan._replace(node=self._catch_all.scan.node, stride=0, span=0)
        self._tables.set_cell(number, scan)
