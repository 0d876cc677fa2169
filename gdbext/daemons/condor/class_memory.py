"""The heap by C++ class. A block with no vtable, such as a string, is charged to the nearest object above it."""

import collections
from typing import Counter, List, NamedTuple, Optional, Tuple

from gdbext.base.problems import Problems
from gdbext.heap.analysis import Heap

NO_CLASS = "(no class)"


class ClassMemory(NamedTuple):
    name: str
    objects: int
    bytes: int  # with what they hold
    leaked_bytes: int


def by_class(heap: Heap, problems: Problems) -> Tuple[List[ClassMemory], Optional[int]]:
    """The classes, largest first, and the bytes that are lost in all, if that can be proven."""
    leaked = None
    sizes: Counter[str] = collections.Counter()
    objects: Counter[str] = collections.Counter()
    lost: Counter[str] = collections.Counter()
    for group in heap.groups():
        sizes[group.holder or NO_CLASS] += group.bytes
        objects[group.holder] += group.blocks if group.holder == group.name else 0
    with problems.attempt("lost memory"):
        for leak in heap.leaks():
            lost[leak.name if leak.name in sizes else NO_CLASS] += leak.direct_bytes
            for group in leak.holds:
                lost[group.holder or NO_CLASS] += group.bytes
        leaked = sum(lost.values())
    return [ClassMemory(name, objects[name], size, lost[name]) for name, size in sizes.most_common()], leaked
