"""The same group, followed through several censuses."""

import collections
from typing import Callable, Dict, List, NamedTuple, Sequence, Tuple

from gdbext.growth.census import NOTHING, Breakdown, Group

_OWN_ROW_SHARE = 0.2  # of its root's growth, from which a path gets a row of its own


class Series(NamedTuple):
    name: str
    held_by: str
    parent: str
    blocks: List[int]
    bytes: List[int]

    @property
    def change(self) -> int:
        return self.bytes[-1] - self.bytes[0]

    def without(self, others: Sequence["Series"]) -> "Series":
        def less(own: List[int], theirs: List[List[int]]) -> List[int]:
            return [max(0, value - sum(parts)) for value, *parts in zip(own, *theirs)]

        return self._replace(
            blocks=less(self.blocks, [other.blocks for other in others]),
            bytes=less(self.bytes, [other.bytes for other in others]),
        )


def aligned(breakdowns: Sequence[Breakdown]) -> List[Series]:
    sightings: Dict[Tuple[str, bool], Dict[int, Group]] = collections.defaultdict(dict)
    for index, breakdown in enumerate(breakdowns):
        for group in breakdown.groups:
            sightings[group.key].setdefault(index, group)
    return [_filled(seen, breakdowns) for seen in sightings.values()]


def _filled(seen: Dict[int, Group], breakdowns: Sequence[Breakdown]) -> Series:
    """Where a group was too small to be kept, it is taken to have changed as little as it can have."""
    last = seen[min(seen)]
    blocks, sizes = [], []
    for index, breakdown in enumerate(breakdowns):
        size = last.bytes
        if index in seen:
            last, size = seen[index], seen[index].bytes
        else:
            size = min(
                size, breakdown.omitted_leaked_bytes if last.held_by == NOTHING else breakdown.omitted_bytes
            )
        sizes.append(size)
        blocks.append(last.blocks * size // max(last.bytes, 1))
    return Series(last.name, last.held_by, last.parent, blocks, sizes)


def disjoint(owners: Sequence[Series], stands_out: Callable[[Series, Series], bool]) -> List[Series]:
    """The tree of owners, cut where the growth is. Each byte is then in one series, as deep as it can be.

    `stands_out(path, root)` gives a row to a path that holds but little of its root's growth.
    """
    children: Dict[str, List[Series]] = collections.defaultdict(list)
    for owner in owners:
        children[owner.parent].append(owner)

    def cut(owner: Series, root: Series) -> List[Series]:
        below = children.pop(owner.name, []) if owner.held_by != NOTHING else []
        rows = [row for child in below for row in cut(child, root)]
        rest = owner.without(rows)
        is_large = abs(rest.change) >= _OWN_ROW_SHARE * abs(root.change) > 0
        return [*rows, rest] if owner is root or is_large or stands_out(rest, root) else rows

    return [row for root in children.pop("", []) for row in cut(root, root)]
