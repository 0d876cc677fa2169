"""A small summary of one heap at one moment. Field names are part of the watch file's format."""

import collections
import contextlib
import hashlib
from typing import Dict, Iterator, List, NamedTuple, Optional, Tuple

from gdbext import __version__
from gdbext.base.errors import Unreadable
from gdbext.base.problems import Gap, Problems
from gdbext.base.serialise import from_plain
from gdbext.daemons.registry import heap_of, recognise
from gdbext.elf.core import parse_auxv
from gdbext.elf.modules import Module
from gdbext.heap.analysis import Heap, Owner, grouped
from gdbext.heap.naming.paths import Cell
from gdbext.heap.reach.roots import STACKS
from gdbext.linux import procfs
from gdbext.resources import usage
from gdbext.resources.usage import Resource
from gdbext.target.target import Target

FORMAT = 1
COMMAND = "_census"  # its summary is a Census
# What keeps a group's blocks allocated.
NOTHING, GLOBAL, THREAD, FREE_LIST = "nothing", "global", "thread", "free-list"
FOR_EVER, ORDINARY = "for-ever", "ordinary"  # a global that never shrinks; and such a one, of a usual size

_AT_RANDOM = 25
_MOST_KEPT, _SMALLEST_KEPT = 80, 2048


class Group(NamedTuple):
    name: str
    blocks: int  # an owner's include those of the paths below it
    bytes: int
    held_by: str
    parent: str = ""  # the owner one step up

    @property
    def key(self) -> Tuple[str, bool]:
        return self.name, self.held_by == NOTHING


class Breakdown(NamedTuple):
    groups: List[Group]
    omitted_bytes: int = 0  # no reachable group that was left out is larger
    omitted_leaked_bytes: int = 0


class Room(NamedTuple):
    """How much more the daemon can grow."""

    bytes: int
    limit: str  # "host", "cgroup" or "address-space"


class Census(NamedTuple):
    format: int
    written_by: str
    program: str
    build: str
    pid: int
    run: str  # differs after any restart, even by exec; "" if the core does not tell
    has_debug_info: bool
    taken_at: float
    time_is_exact: bool  # else it is that of a core's file
    pause_seconds: Optional[float]
    rss_bytes: Optional[int]  # with what is swapped out
    used_bytes: int
    free_bytes: int
    leaked_bytes: Optional[int]  # None if part of the memory is missing, so that nothing can be called lost
    load: Dict[str, int]
    owners: Breakdown
    types: Breakdown
    damage: List[str]
    unchecked: List[Gap]
    room: Optional[Room] = None
    resources: List[Resource] = []
    attributes: Optional[Breakdown] = None  # None unless the daemon names them

    def is_same_run(self, other: "Census") -> bool:
        return (self.run, self.build) == (other.run, other.build) and (
            bool(self.run) or self.pid == other.pid
        )

    @property
    def reachable_bytes(self) -> Optional[int]:
        return None if self.leaked_bytes is None else self.used_bytes - self.leaked_bytes

    def trimmed(self) -> "Census":
        attributes = self.attributes and _trimmed(self.attributes)
        return self._replace(owners=_trimmed(self.owners), types=_trimmed(self.types), attributes=attributes)


def take(target: Target) -> Census:
    heap, problems = heap_of(target), Problems()
    heap.note_problems(problems)
    leaked_bytes = None
    with problems.attempt():
        heap.require_roots()
        leaked_bytes = heap.lost()[1]
    daemon, facts = recognise(target), target.facts
    load: Dict[str, int] = {}
    with problems.attempt("the daemon's load"):
        load = daemon.load() if daemon else {}
    attributes = None
    with problems.attempt("memory by attribute"):
        found = Problems()  # a census takes any finding for damage, and an ad may just be being changed
        named = daemon.attributes(found) if daemon else None
        problems.gaps += found.gaps
        if named is not None:
            attributes = Breakdown([Group(name, *amount, GLOBAL) for name, amount in named.items()])
    return Census(
        format=FORMAT,
        written_by=f"gdbext {__version__}",
        program=target.program,
        build=build_of(target.modules.executable),
        pid=target.pid,
        run=_run_of(target),
        has_debug_info=bool(target.modules.executable and target.has_types(target.modules.executable)),
        taken_at=facts.taken_at if facts else target.taken_at,
        time_is_exact=facts is not None,
        pause_seconds=target.snapshot.pause_seconds if target.snapshot else None,
        rss_bytes=facts.rss_bytes + facts.swap_bytes if facts else None,
        used_bytes=heap.totals.used_bytes,
        free_bytes=heap.totals.free_bytes,
        leaked_bytes=leaked_bytes,
        load=load,
        owners=Breakdown([*_leaks(heap), *_owners(heap, daemon.never_shrinking() if daemon else {})]),
        types=Breakdown(list(_types(heap))),
        damage=[finding.message for finding in problems.findings],
        unchecked=problems.gaps,
        resources=usage.measure(target, heap),
        attributes=attributes,
    )


def from_record(summary: Dict[str, object], unchecked: List[Gap]) -> Census:
    """As COMMAND gave it, in another gdb."""
    census = from_plain(Census, summary)
    return census._replace(unchecked=[*unchecked, *census.unchecked])


def build_of(program: Optional[Module]) -> str:
    """Tells one build from another, with a build id or without. Empty if its headers are not to be had."""
    if program is None or not program.segments:
        return ""
    layout = (b"%x+%x " % (segment.address, segment.memory_size) for segment in program.segments)
    return program.build_id or _digest(b"".join(layout))


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def _run_of(target: Target) -> str:
    """The kernel gives each program it starts 16 random bytes. They seed the stack guard, so we keep a digest."""
    if target.core:
        auxv, pid = target.core.auxv, target.core.pid
    else:
        auxv = parse_auxv(procfs.read(target.pid, "auxv"), target.arch)
        pid = procfs.inner_id(procfs.status(target.pid))
    with contextlib.suppress(Unreadable, KeyError):
        return _digest(b"%d " % pid + target.memory.read(auxv[_AT_RANDOM], 16))
    return ""


def _is_spare(cell: Cell) -> bool:
    return cell.shape is None and not cell.node.is_root


def _leaks(heap: Heap) -> Iterator[Group]:
    """As `leak-scan` groups them, but even where it would decline to."""
    blocks: Dict[str, int] = collections.Counter()
    sizes: Dict[str, int] = collections.Counter()
    for cell, tally in heap.counted_lost():
        blocks[cell.node.path.root.step] += tally.blocks
        sizes[cell.node.path.root.step] += tally.bytes
    return (Group(name, blocks[name], sizes[name], NOTHING) for name in blocks)


def _owners(heap: Heap, never_shrinking: Dict[str, bool]) -> Iterator[Group]:
    marking = heap.marking
    first_local, last_local = (end - heap.blocks.tables.count for end in marking.root_tiers[:2])
    holders = {root.name: THREAD for root in marking.roots[first_local:last_local]}
    holders.update({cell.node.path.text: FREE_LIST for cell, _ in heap.counted() if _is_spare(cell)})
    holders.update({name: ORDINARY if is_usual else FOR_EVER for name, is_usual in never_shrinking.items()})
    holders[STACKS] = THREAD

    def below(owner: Owner, held_by: str, parent: str) -> Iterator[Group]:
        yield Group(owner.path, owner.blocks, owner.bytes, held_by, parent)
        for child in owner.children:
            yield from below(child, held_by, owner.path)

    for root in heap.owners().children:
        yield from below(root, holders.get(root.path, GLOBAL), "")


def _types(heap: Heap) -> Iterator[Group]:
    counted = heap.counted()
    for held_by in (NOTHING, FREE_LIST, GLOBAL):
        for group in grouped(pair for pair in counted if _holder(pair[0]) == held_by):
            yield Group(group.name, group.blocks, group.bytes, held_by)


def _holder(cell: Cell) -> str:
    return NOTHING if cell.node.is_lost else FREE_LIST if _is_spare(cell) else GLOBAL


def _trimmed(breakdown: Breakdown) -> Breakdown:
    """The largest groups. An owner is at least as large as any below it, and so is kept with them."""
    ranked = sorted(breakdown.groups, key=lambda group: -group.bytes)
    leaked = [group for group in ranked if group.held_by == NOTHING]
    reachable = [group for group in ranked if group.held_by != NOTHING]
    count = sum(group.bytes >= _SMALLEST_KEPT for group in reachable[:_MOST_KEPT])
    return Breakdown(
        leaked[:_MOST_KEPT] + reachable[:count],
        max((group.bytes for group in reachable[count:]), default=0),
        max((group.bytes for group in leaked[_MOST_KEPT:]), default=0),
    )
