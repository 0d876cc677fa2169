"""heap-check: pointers to freed memory, blocks with two owners, and the evidence that either matters."""

import collections
import contextlib
import re
from typing import Counter, Dict, Iterator, List, NamedTuple, Optional, Set, Tuple

from gdbext.base.errors import GdbextError
from gdbext.base.lazy import lazy
from gdbext.cdata import layouts, ranges
from gdbext.cdata.records import Record
from gdbext.heap.analysis import Heap
from gdbext.heap.glibc.blocks import FREE, Block
from gdbext.heap.kernel.tables import as_words
from gdbext.heap.naming.hints import FOLLOWS, KEEPS_STALE, OWNS
from gdbext.heap.queries import container_links, routes
from gdbext.heap.queries.expectations import Expectation, Expectations
from gdbext.heap.reach.audit import Audit, Edge, Stop
from gdbext.linux import procfs

FREED, UNMAPPED, REUSED, SHARED = "freed", "unmapped", "reused", "shared"
WRITTEN, CHAINED = "written", "chained"  # evidence, as OWNS and FOLLOWS are
_FEWEST_SOUND, _SOUND_TO_ONE = 8, 4
_LOOKED_AHEAD = 4096  # words
_MOST_ANCESTORS = 8
_IN_HAND = 256  # bytes of stack
_BUFFER = 4096  # larger than any record
_TEXT = re.compile(rb"[\t-\r -\xff]*\0")


class Sample(NamedTuple):
    address: int  # of the pointer
    value: int
    holder: int  # an index in the table
    target: Optional[Block]
    rival: Optional[int] = None  # for SHARED, the index of the other owner's holder


class Dangling(NamedTuple):
    """The pointers of one path that are wrong in one way."""

    path: str
    field: str  # as in `struct job_details.work_dir`
    state: str
    count: int  # type: ignore[assignment]
    sound: int  # of the same path
    evidence: Optional[str]  # that it will be used; KEEPS_STALE if it will not
    samples: List[Sample]
    rival: str = ""  # for SHARED, the other owner's path
    type_name: str = ""  # of what it should point to

    @property
    def is_grave(self) -> bool:
        return self.evidence not in (None, KEEPS_STALE)


class PointerCheck:
    def __init__(self, heap: Heap) -> None:
        self._heap, self._blocks = heap, heap.blocks
        self._expectations = Expectations(heap)
        audit = Audit(heap.marking, self._expectations.level)
        stops = audit.run()
        self.is_complete = audit.is_complete
        self._totals: Counter[str] = collections.Counter()
        self._of_kind: Counter[Tuple[int, int, int, bool]] = collections.Counter()
        for edge, count in audit.counts():
            expected = self._expectations.of(edge)
            if expected:
                self._totals[expected.path] += count
                self._of_kind[_kind(edge)] = count
        self.pointers = sum(self._totals.values())
        self.found = sorted(self._grouped(stops), key=lambda each: (not each.is_grave, each.path, each.state))

    def _grouped(self, stops: List[Stop]) -> Iterator[Dangling]:
        alike: Dict[Tuple[str, str, str], List[Tuple[Stop, Sample]]] = collections.defaultdict(list)
        expectations: Dict[str, Expectation] = {}
        seen = collections.Counter(_kind(stop.edge) for stop in stops)
        harmless = container_links.harmless(self._heap, [stop for stop in stops if stop.first_owner is None])
        for stop in (stop for stop in stops if stop.address not in harmless):
            expected, value = self._expectations.of(stop.edge), self._blocks.kernel.read_word(stop.address)
            sample = Sample(stop.address, value, stop.holder, self._blocks.at(value), stop.first_owner)
            state = self._state(stop, sample, expected) if expected else None
            if expected and state and not self._is_passing(sample):
                expectations[expected.path] = expected
                alike[expected.path, state, self._rival(sample)].append((stop, sample))
        for (path, state, rival), found in alike.items():
            count = len(found)
            # The audit stops only at the first of a kind. If those were all wrong, so are the rest.
            for kind, wrong in collections.Counter(_kind(stop.edge) for stop, _ in found).items():
                count += (self._of_kind[kind] - wrong) * (wrong == seen[kind] and state != SHARED)
            samples, sound = [sample for _, sample in found], self._totals[path] - count
            evidence = self._evidence(expectations[path], state, samples, count, sound)
            claim = expectations[path].claim
            type_name = claim.expected.canonical_name if claim.expected else ""
            yield Dangling(path, claim.place, state, count, sound, evidence, samples, rival, type_name)

    def _state(self, stop: Stop, sample: Sample, expected: Expectation) -> Optional[str]:
        """The kernel's suspicion may not hold, as of a pointer to the end of a block or into a file."""
        if stop.first_owner is not None:
            return SHARED
        if stop.edge.target is None:
            if stop.edge.is_astray:
                return None if self._heap.target.memory.region_at(sample.value) else UNMAPPED
            is_free = sample.target and sample.target.state == FREE
            return FREED if is_free and not self._is_end_of_block(sample.value, expected) else None
        shape = stop.edge.target.shape
        found = stop.edge.target.node.kind.type
        is_bare = expected.is_string and not stop.edge.is_astray
        if is_bare and shape and shape.header and sample.target:
            # Text with much room to grow does not show as text.
            data = bytes(self._blocks.kernel.bytes_at(sample.value, min(shape.signs.size, 4096)) or b"")
            text = _TEXT.match(data + b"\0")
            if text and shape.signs.size >= _BUFFER:  # it was not cleared, so the rest may look like anything
                return None
            if shape.signs.magic:
                return REUSED
            # A stale pointer from elsewhere may have had it taken for a record.
            has_more = text and found and layouts.is_record(found) and any(data[text.end() :])
            return None if text and not (has_more or self._is_pointer(sample.value)) else REUSED
        return REUSED

    def _is_pointer(self, address: int) -> bool:
        """A short string over an old pointer still leads into the heap, but hardly to the start of a payload."""
        value = self._blocks.kernel.read_word(address)
        block = self._blocks.at(value)
        return bool(block and block.state != FREE and value - block.address in (0, self._heap.header_bytes))

    def _is_end_of_block(self, value: int, expected: Expectation) -> bool:
        return expected.use is None and self._blocks.index_of(value - 1) not in (
            None,
            self._blocks.index_of(value),
        )

    def _rival(self, sample: Sample) -> str:
        if sample.rival is None:
            return ""
        marking = self._heap.marking
        node, word = marking.cell_of(sample.rival).node, self._blocks.layout.word
        start = self._blocks.tables.starts[sample.rival] + node.scan.header * word
        hops = (hop for _, hop in routes.pointers_of(marking, sample.rival) if hop.value == sample.value)
        for hop in hops:
            slot = node.scan.slot((hop.address - start) // word, hop.element is not None)
            expected = self._expectations.of(Edge(node, slot, None, False))
            if expected and expected.use == OWNS:
                return expected.path
        return node.path.text

    def _evidence(
        self, expected: Expectation, state: str, samples: List[Sample], count: int, sound: int
    ) -> Optional[str]:
        if expected.use in (OWNS, FOLLOWS, KEEPS_STALE):
            return expected.use
        if state != FREED or not expected.is_sure:
            return None
        damaged = {each.address for each in self._blocks.damage} if self._heap.is_corrupt else set()
        if any(sample.target and sample.target.address in damaged for sample in samples):
            return WRITTEN
        is_rare = sound >= max(_FEWEST_SOUND, _SOUND_TO_ONE * count)
        return CHAINED if is_rare and any(self._is_chained(expected, each) for each in samples) else None

    def _is_chained(self, expected: Expectation, sample: Sample) -> bool:
        """It is the link of a record that is itself on the chain, or a bucket with more in use after it."""
        member, type_ = expected.claim.member, expected.claim.expected
        links = layouts.forward_links(type_) if type_ else []
        if member is None or type_ is None or not links:
            return False
        if member.parents and member.parents[-1].canonical_name == type_.canonical_name:
            return member.path.rpartition(".")[2] in links
        word, tables = self._blocks.layout.word, self._blocks.tables
        end = min(
            tables.starts[sample.holder] + tables.words[sample.holder] * word,
            sample.address + _LOOKED_AHEAD * word,
        )
        later = self._blocks.holders_in([(sample.address + word, end)], 1, 1 << 8 * word - 1)
        is_bucket = not member.parents or member.path.endswith("[*]")
        return is_bucket and any(self._heap.describe(value) for _, value in later)

    def _is_passing(self, sample: Sample) -> bool:
        """Between a free and the assignment that follows it, every pointer dangles."""
        heap, word = self._heap, self._blocks.layout.word
        if heap.has_crashed:
            return False
        near = range(sample.value - 4 * word, sample.value + 1)
        if any(value == sample.address or value in near for value in self._in_hand):
            return True
        if heap.target.running_pid:
            holder = ranges.holding(self._blocks.areas, sample.address) and self._blocks.block(sample.holder)
            places = [(sample.address, word), *([(holder.address, word)] if holder else [])]
            with contextlib.suppress(GdbextError):
                now, then = procfs.ProcessMemory(procfs.live_thread(heap.target.pid)), heap.target.memory
                return any(
                    not now.is_readable(*each) or now.read(*each) != then.read(*each) for each in places
                )
        return False

    @lazy
    def _in_hand(self) -> Set[int]:
        word = self._blocks.layout.word
        found: Set[int] = set()
        for thread in (each for each in self._heap.threads if each.is_running or each.may_allocate):
            stack = self._blocks.kernel.bytes_at(thread.sp // word * word, _IN_HAND) or b""
            found.update(thread.values(word), as_words(memoryview(stack), word))
        return found

    def records_above(self, samples: List[Sample]) -> Dict[Sample, List[Record]]:
        """The structs on the way from a global to each pointer, nearest first."""
        marking, tables = self._heap.marking, self._blocks.tables
        lineages = routes.lineages(marking, {each.holder for each in samples if each.holder < tables.count})
        found: Dict[Sample, List[Record]] = {sample: [] for sample in samples}
        for sample in samples:
            for index in lineages.get(sample.holder, [])[:-1][:_MOST_ANCESTORS]:
                kind, header = marking.cell_of(index).node.kind, marking.cell_of(index).node.scan.header
                start = tables.starts[index] + header * tables.word
                if kind.type and kind.type.kind == "struct" and kind.type.size:
                    if kind.is_array and index == sample.holder:
                        start += (sample.address - start) // kind.type.size * kind.type.size
                    elif kind.is_array:
                        continue
                    found[sample].append(self._heap.target.record(kind.type, start))
        return found


def _kind(edge: Edge) -> Tuple[int, int, int, bool]:
    return edge.node.scan.node, edge.slot, id(edge.target), edge.is_astray
