"""The heap by C++ class. A block with no vtable, such as a string, is charged to the nearest object above it."""

import collections
from typing import Counter, List

from gdbext.heap.analysis import Heap
from gdbext.report import Column, Report, Row
from gdbext.views.heap.shared import SHARE, share

NO_CLASS = "(no class)"
COLUMNS = (
    Column("class", "CLASS"),
    Column("objects", "OBJECTS", "count"),
    Column("bytes", "WITH WHAT THEY HOLD", "bytes"),
    Column("leaked_bytes", "LOST", "bytes", optional=True),
    *SHARE,
)


def by_class(heap: Heap, report: Report) -> List[Row]:
    """The largest first. Also sets the summary's `leaked_bytes`."""
    sizes: Counter[str] = collections.Counter()
    objects: Counter[str] = collections.Counter()
    lost: Counter[str] = collections.Counter()
    for group in heap.groups():
        sizes[group.holder or NO_CLASS] += group.bytes
        objects[group.holder] += group.blocks if group.holder == group.name else 0
    with report.problems.attempt("lost memory"):
        for leak in heap.leaks():
            lost[leak.name if leak.name in sizes else NO_CLASS] += leak.direct_bytes
            for group in leak.holds:
                lost[group.holder or NO_CLASS] += group.bytes
        report.summary["leaked_bytes"] = sum(lost.values())
    return [
        {
            "class": name,
            "objects": objects[name] or None,
            "bytes": size,
            "share": share(size, heap.totals.used_bytes),
            "leaked_bytes": lost[name] or None,
        }
        for name, size in sizes.most_common()
    ]
