"""How a process's memory divides between the heap and the rest, and how much of each part is in RAM."""

from typing import List, NamedTuple, Optional

from gdbext.base import units
from gdbext.base.problems import NOTE, WARNING, Problems
from gdbext.cdata import ranges
from gdbext.heap.analysis import Group, Heap
from gdbext.heap.glibc.blocks import USED, Blocks, Totals
from gdbext.target.target import Target

IN_USE, RETAINED, HEADERS, NOT_HEAP = "in use", "free, retained by malloc", "malloc's headers", "not heap"
_NEARLY_FULL = 0.8
MUCH_FREE_BYTES = 4_000_000
_ZEROS = bytes(1 << 18)


class Part(NamedTuple):
    name: str
    bytes: int
    resident_bytes: Optional[int]  # swap included; None for a plain core, which does not say

    @property
    def cost(self) -> int:
        return self.bytes if self.resident_bytes is None else self.resident_bytes


class AddressSpace(NamedTuple):
    used: int
    limit: Optional[int]
    limited_by: str


class Footprint(NamedTuple):
    program: str
    totals: Totals
    rss_bytes: Optional[int]  # both None for a plain core
    swap_bytes: Optional[int]
    parts: List[Part]
    address_space: AddressSpace


class Usage(NamedTuple):
    groups: List[Group]  # largest first
    used_bytes: int
    named_bytes: int


def measure(heap: Heap, problems: Problems) -> Footprint:
    target, facts, parts = heap.target, heap.target.facts, _parts(heap.blocks)
    retained = sum(part.cost for part in parts if part.name == RETAINED)
    if retained > max(MUCH_FREE_BYTES, heap.totals.used_bytes):
        problems.find(
            "heap-mostly-free",
            NOTE,
            f"malloc retains {units.size(retained)} of freed memory, more than is in use",
            "That is no leak: it is left from a peak, and will be used again. MALLOC_ARENA_MAX=2 may lessen it.",
            bytes=retained,
        )
    rss, swap = (facts.rss_bytes, facts.swap_bytes) if facts else (None, None)
    return Footprint(target.program, heap.totals, rss, swap, parts, check_address_space(target, problems))


def usage(heap: Heap) -> Usage:
    return Usage(heap.groups(), heap.totals.used_bytes, heap.named_bytes())


def _parts(blocks: Blocks) -> List[Part]:
    totals, facts = blocks.totals, blocks.target.facts
    sizes = {IN_USE: totals.used_bytes, RETAINED: totals.free_bytes, HEADERS: totals.overhead_bytes}
    outside = ranges.without(blocks.image.populated, blocks.plan.claimed)
    if facts is None:
        sizes[NOT_HEAP] = sum(
            _written_bytes(blocks, *part) for each in outside for part in blocks.image.parts(*each)
        )
        return [Part(name, size, None) for name, size in sizes.items()]
    resident = dict(sizes)
    # A page that was never touched holds no chunk header, so each hole lies in one chunk.
    for start, end in ranges.without(blocks.areas, blocks.image.populated):
        block = blocks.at(start)
        resident[IN_USE if block and block.state == USED else RETAINED] -= end - start
    whole, heap = facts.rss_bytes + facts.swap_bytes, sum(resident.values())
    # A snapshot loses its holes when it is copied.
    scale = min(1, max(0, whole - ranges.total(outside)) / max(heap, 1))
    found = [Part(name, size, int(max(0, resident[name]) * scale)) for name, size in sizes.items()]
    rest = whole - sum(part.resident_bytes or 0 for part in found)
    return [*found, Part(NOT_HEAP, rest, rest)]


def _written_bytes(blocks: Blocks, start: int, end: int) -> int:
    """gcore stores untouched stacks and reservations as zeros, so only the other pages count."""
    page, total = blocks.target.arch.page, 0
    for piece in range(start, end, len(_ZEROS)):
        data = bytes(blocks.kernel.bytes_at(piece, min(len(_ZEROS), end - piece)) or b"")
        if not _ZEROS.startswith(data):
            total += page * sum(
                not _ZEROS.startswith(data[at : at + page]) for at in range(0, len(data), page)
            )
    return total


def address_space(target: Target) -> AddressSpace:
    facts, regions = target.facts, target.memory.regions
    used = facts.virtual_bytes if facts else ranges.total(ranges.merged(region[:2] for region in regions))
    limits = []
    ends = target.arch.address_limits
    if ends:
        end = next((end for end in ends if regions[-1].end <= end), ends[-1])
        limits.append((end, f"{8 * target.arch.word}-bit addresses"))
    soft = facts.limits["address_space"].soft if facts and "address_space" in facts.limits else None
    if soft:
        limits.append((soft, "RLIMIT_AS"))
    return AddressSpace(used, *min(limits)) if limits else AddressSpace(used, None, "")


def check_address_space(target: Target, problems: Problems) -> AddressSpace:
    """Warns when it is nearly full."""
    used, limit, limited_by = space = address_space(target)
    if limit and used >= _NEARLY_FULL * limit:
        cure = (
            "Raise the limit (LimitAS=, ulimit -v)" if limited_by == "RLIMIT_AS" else "Move to a 64-bit build"
        )
        problems.find(
            "address-space-low",
            WARNING,
            f"the process has mapped {units.size(used)}, {used / limit:.0%} of the {units.size(limit)} "
            f"allowed by {limited_by}",
            f"malloc fails at that limit, however much RAM is free. {cure}, or restart the daemon soon.",
            virtual_bytes=used,
            limit_bytes=limit,
        )
    return space
