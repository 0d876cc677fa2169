"""heap-owners: a tree of what retains the reachable blocks."""

import re
from typing import Iterator, List, Optional

from gdbext.base import units
from gdbext.heap.analysis import Owner
from gdbext.heap.queries.map_keys import Keyed
from gdbext.heap.queries.owners import Ownership
from gdbext.report import Column, Report, Row
from gdbext.views.heap.shared import BLOCKS, BYTES, SHARE, share

_SMALLEST_SHARE = 0.01
_BARE_OFFSET, _BARE_OFFSET_FACTOR = re.compile(r"(?<! )\+0x"), 5
_NEARLY_ALL = 0.98
_LONGEST_LABEL = 64


def show(
    found: Ownership, report: Report, least_bytes: Optional[int] = None, depth: Optional[int] = None
) -> None:
    """`least_bytes` is by default a hundredth of the whole. With 0, no step of any path is left out."""
    totals, reachable, tops, lost_blocks, lost_bytes = found
    report.summary.update(used_blocks=totals.used_blocks, used_bytes=totals.used_bytes)
    report.summary.update(reachable_blocks=reachable.blocks, reachable_bytes=reachable.bytes)
    report.summary.update(unreachable_blocks=lost_blocks, unreachable_bytes=lost_bytes)
    rest = f" No owner: {units.amount(lost_bytes, lost_blocks)}; see `leak-scan`." if lost_blocks else ""
    report.say(f"Reachable: {units.amount(reachable.bytes, reachable.blocks)}.{rest}")
    whole = sum(top.bytes for top in tops)
    least = int(whole * _SMALLEST_SHARE) if least_bytes is None else least_bytes
    columns = [Column("label", "OWNER"), BYTES, BLOCKS, SHARE[0], Column("name", "HOLDS")]
    rows = report.table("owners", columns)
    rows += _rows(tops, 0, least, depth, reachable.bytes)
    if any(owner.bytes < least for top in tops for owner in top.subtree()):
        report.say(
            f"Owners of less than {units.size(least)} are left out; see --min-size, or give a path.", "dim"
        )


def show_keys(keys: List[Keyed], report: Report) -> None:
    columns = [Column("label", "KEY"), BYTES, BLOCKS, Column("nodes", "ENTRIES", "count")]
    rows = report.table("keys", columns if keys else (), "What only one key of a map keeps")
    rows += [{**each._asdict(), "label": _shortened(each.path)} for each in keys]


def _rows(owners: List[Owner], level: int, least: int, depth: Optional[int], whole: int) -> Iterator[Row]:
    for owner in owners:
        # A bare offset says little, so it takes more to be shown.
        if level == depth or owner.bytes < least * (
            _BARE_OFFSET_FACTOR if level and _BARE_OFFSET.search(owner.path) else 1
        ):
            continue
        # A step that only leads on to one other gets no line of its own.
        while least and owner.children and owner.children[0].bytes >= _NEARLY_ALL * owner.bytes:
            owner = owner.children[0]
        yield {
            **{key: value for key, value in owner._asdict().items() if key != "children"},
            "depth": level,
            "share": share(owner.bytes, whole),
            "label": "  " * level + _shortened(owner.path),
        }
        yield from _rows(owner.children, level + 1, least, depth, whole)


def _shortened(path: str) -> str:
    """The end of a path says the most."""
    if len(path) <= _LONGEST_LABEL:
        return path
    tail = path[3 - _LONGEST_LABEL :]
    step = re.search("->", tail) or re.search(r"(?<=\))\[", tail)
    return "..." + tail[step.start() if step else 0 :]
