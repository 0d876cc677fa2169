"""heap-owners: what retains the reachable blocks."""

import difflib
from typing import List, NamedTuple

from gdbext.base.errors import UsageError
from gdbext.base.problems import Problems
from gdbext.heap.analysis import Heap, Owner
from gdbext.heap.glibc.blocks import Totals


class Ownership(NamedTuple):
    totals: Totals
    reachable: Owner
    chosen: List[Owner]  # the one asked for, or else every root
    lost_blocks: int
    lost_bytes: int


def find(heap: Heap, problems: Problems, path: str = "") -> Ownership:
    reachable = heap.owners()
    heap.note_problems(problems)
    with problems.attempt():
        heap.require_roots()
    chosen = [_named(reachable, path)] if path else reachable.children
    return Ownership(heap.totals, reachable, chosen, *heap.lost())


def _named(reachable: Owner, path: str) -> Owner:
    by_path = {owner.path: owner for owner in reachable.subtree()}
    if path not in by_path:
        near = difflib.get_close_matches(path, list(by_path)[:5000], 1)
        hint = f"Did you mean `{near[0]}`?" if near else "`heap-owners --all` lists every path."
        raise UsageError(f"no block is charged to `{path}`", hint)
    return by_path[path]
