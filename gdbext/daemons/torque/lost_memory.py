"""What keeps the heap and what is lost, side by side, so that a few lost bytes are seen for what they are."""

from typing import Iterator, List, NamedTuple, Union

from gdbext.base import units
from gdbext.base.problems import NOTE, WARNING, Problems
from gdbext.heap.analysis import Heap, Leak, Owner
from gdbext.heap.glibc.blocks import Totals

# A healthy server loses some hundreds of bytes as it starts.
_WORTH_A_WARNING_BYTES = 100000


class Owners(NamedTuple):
    used_bytes: int
    owners: List[Owner]


class Leaks(NamedTuple):
    used_bytes: int
    wasted_bytes: int
    leaks: List[Leak]  # the largest first


def read(heap: Heap, problems: Problems) -> Iterator[Union[Totals, Owners, Leaks]]:
    heap.note_problems(problems)
    yield heap.totals
    yield Owners(heap.totals.used_bytes, heap.owners().children)
    leaks = heap.leaks()
    heap.note_unproven(problems, _WORTH_A_WARNING_BYTES)
    yield Leaks(heap.totals.used_bytes, sum(leak.bytes for leak in leaks), leaks)


def report_waste(found: Leaks, problems: Problems) -> None:
    used, lost, leaks = found
    if not leaks:
        return
    largest = "probably " * leaks[0].guess + leaks[0].name
    message = f"{units.size(lost)} of the {units.size(used)} in use is lost; the largest part is {largest}"
    if lost < _WORTH_A_WARNING_BYTES:
        advice = "A healthy server loses a few strings once, as it starts and loads its database twice."
        problems.find("leak", NOTE, f"{message}. That explains no growth", advice, bytes=lost)
    else:
        advice = "`leak-scan` shows samples of it, and `leak-watch` whether it grows."
        problems.find("leak", WARNING, message, advice, bytes=lost)
