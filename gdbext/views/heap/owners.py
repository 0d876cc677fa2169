"""heap-owners: a tree of what retains the reachable blocks."""

import difflib
from typing import Iterator, List, Optional

from gdbext.base import units
from gdbext.base.errors import UsageError
from gdbext.heap.analysis import Heap, Owner
from gdbext.report import Column, Report, Row
from gdbext.views.heap.shared import BLOCKS, BYTES, SHARE, share

_SMALLEST_SHARE = 0.01
_BARE_OFFSET_FACTOR = 5
_NEARLY_ALL = 0.98
_LONGEST_LABEL = 64


def show(
    heap: Heap,
    report: Report,
    below: str = "",
    least_bytes: Optional[int] = None,
    depth: Optional[int] = None,
) -> None:
    """`least_bytes` is by default a hundredth of the whole. With 0, no step of any path is left out."""
    everything, totals = heap.owners(), heap.totals
    heap.note_problems(report.problems)
    with report.problems.attempt():
        heap.require_roots()
    lost = heap.lost()
    report.summary.update(used_blocks=totals.used_blocks, used_bytes=totals.used_bytes)
    report.summary.update(reachable_blocks=everything.blocks, reachable_bytes=everything.bytes)
    report.summary.update(unreachable_blocks=lost[0], unreachable_bytes=lost[1])
    rest = f" No owner: {units.amount(lost[1], lost[0])}; see `leak-scan`." if lost[0] else ""
    report.say(f"Reachable: {units.amount(everything.bytes, everything.blocks)}.{rest}")
    tops = [_named(everything, below)] if below else everything.children
    whole = sum(top.bytes for top in tops)
    least = int(whole * _SMALLEST_SHARE) if least_bytes is None else least_bytes
    columns = [Column("label", "OWNER"), BYTES, BLOCKS, SHARE[0], Column("name", "HOLDS")]
    rows = report.table("owners", columns)
    rows += _rows(tops, 0, least, depth, everything.bytes)
    if any(owner.bytes < least for top in tops for owner in _descendants(top)):
        report.say(
            f"Owners of less than {units.size(least)} are left out; see --min-size, or give a path.", "dim"
        )


def _descendants(owner: Owner) -> Iterator[Owner]:
    yield owner
    for child in owner.children:
        yield from _descendants(child)


def _named(everything: Owner, path: str) -> Owner:
    by_path = {owner.path: owner for owner in _descendants(everything)}
    if path not in by_path:
        near = difflib.get_close_matches(path, list(by_path)[:5000], 1)
        hint = f"Did you mean `{near[0]}`?" if near else "`heap-owners --all` lists every path."
        raise UsageError(f"no block is charged to `{path}`", hint)
    return by_path[path]


def _rows(owners: List[Owner], level: int, least: int, depth: Optional[int], whole: int) -> Iterator[Row]:
    for owner in owners:
        # A bare offset says little, so it takes more to be shown.
        if level == depth or owner.bytes < least * (
            _BARE_OFFSET_FACTOR if level and "+0x" in owner.path else 1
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
    return "..." + tail[max(0, tail.find("->")) :]
