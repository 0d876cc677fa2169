"""A failed allocation, and what used the memory up."""

import re
from typing import List, NamedTuple, Optional, Sequence

from gdbext.base import units
from gdbext.base.problems import ERROR, Problems
from gdbext.daemons.registry import heap_of
from gdbext.dataflow.origins import Origin
from gdbext.heap.queries.footprint import AddressSpace
from gdbext.target.target import Target
from gdbext.triage.crash.cause import Cause

CODE = "allocation-failed"
ALLOCATES = re.compile(r"(m|c|re)alloc(array)?$|strn?dup$|memalign$|^operator new|^_Zn[wa]|^log_oom$")
_FULL = 0.95
_FULL_ENOUGH_TO_FAIL = 0.7  # what is left is in pieces
_LARGEST_GROUPS = 5


class Consumer(NamedTuple):
    name: str
    blocks: Optional[int]  # None for what is not a group of heap blocks
    bytes: int


def failed_allocation(evidence: str, bad: Optional[Origin] = None) -> Cause:
    advice = (
        "If the process is large, `leak-scan` and `heap-owners` say what grew. Otherwise look for an absurd "
        "size in the request, or a limit: `ulimit -v`, LimitAS=, vm.overcommit_memory or vm.max_map_count."
    )
    return Cause(CODE, f"an allocation failed: {evidence}", advice, bad)


def is_exhausted(space: AddressSpace, allocation_failed: bool) -> bool:
    share = _FULL_ENOUGH_TO_FAIL if allocation_failed else _FULL
    return bool(space.limit and space.used > space.limit * share)


def consumers(target: Target, space: AddressSpace, problems: Problems) -> List[Consumer]:
    """The largest first."""
    found: List[Consumer] = []
    with problems.attempt("what fills the heap"):
        heap = heap_of(target)
        found += [
            Consumer(group.name, group.blocks, group.bytes) for group in heap.groups()[:_LARGEST_GROUPS]
        ]
        found.append(Consumer("free heap memory", None, heap.totals.free_bytes))
        outside = max(0, space.used - heap.totals.heap_bytes)
        found.append(Consumer("stacks, files and other mappings", None, outside))
    return sorted(found, key=lambda consumer: -consumer.bytes)


def note_exhausted(problems: Problems, space: AddressSpace, largest: Sequence[Consumer]) -> None:
    most = f"; the most, {units.size(largest[0].bytes)}, is {largest[0].name}" if largest else ""
    problems.find(
        "address-space-exhausted",
        ERROR,
        f"the address space ran out: {units.size(space.used)} are mapped, "
        f"of the {units.size(space.limit or 0)} allowed by {space.limited_by}{most}",
        "`heap-owners` says what holds that memory. More RAM will not help; a 64-bit build or a higher limit will.",
        mapped_bytes=space.used,
        limit_bytes=space.limit,
        largest=largest[0].name if largest else None,
    )
