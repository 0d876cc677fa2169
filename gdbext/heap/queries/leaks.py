"""leak-scan: the blocks that nothing leads to."""

from typing import List, NamedTuple

from gdbext.base import units
from gdbext.base.problems import NOTE, WARNING, Problems
from gdbext.heap.analysis import Heap, Leak
from gdbext.heap.glibc.blocks import Totals

_LITTLE = 100_000


class LeakScan(NamedTuple):
    totals: Totals
    leaks: List[Leak]  # largest first
    blocks: int  # of them all
    bytes: int
    is_leak_free: bool  # no block is lost, and nothing was left unread
    is_serious: bool  # more is lost than is tolerated


def scan(heap: Heap, problems: Problems, warn_from_bytes: int = 0) -> LeakScan:
    """A total below `warn_from_bytes` is only a note. Raises RootsMissing if no block can be called lost."""
    heap.note_problems(problems)
    leaks = heap.leaks()
    heap.note_unproven(problems, warn_from_bytes)
    blocks, size = sum(leak.blocks for leak in leaks), sum(leak.bytes for leak in leaks)
    if not leaks:
        is_in_doubt = bool(problems.gaps) or heap.is_corrupt or heap.has_unproven
        return LeakScan(heap.totals, [], 0, 0, is_leak_free=not is_in_doubt, is_serious=False)
    largest, is_serious = leaks[0], size >= warn_from_bytes
    advice = "`leak-watch` shows whether it grows, and `leak-trace` which code allocates it."
    if size < _LITTLE:
        advice = f"That is little, and harmless if it was lost only once. {advice}"
    problems.find(
        "leak",
        WARNING if is_serious else NOTE,
        f"nothing leads to {units.amount(size, blocks)}; {units.size(largest.bytes)} of that is "
        f"{counted(largest.direct_blocks, largest.name, largest.guess)}"
        + (" and what they hold" if largest.holds else ""),
        advice,
        blocks=blocks,
        bytes=size,
    )
    return LeakScan(heap.totals, leaks, blocks, size, is_leak_free=False, is_serious=is_serious)


def counted(count: int, name: str, guess: bool) -> str:
    """Blocks, as a finding names them."""
    return f"{count:,} x {name}" + " (a guess)" * guess
