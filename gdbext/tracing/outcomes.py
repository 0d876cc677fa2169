"""What became of the sampled blocks, and how to say it."""

import collections
import itertools
import os
import re
from typing import Dict, Iterable, List, NamedTuple, Optional, Sequence, Tuple

from gdbext.base import units
from gdbext.base.problems import NOTE, WARNING
from gdbext.control.interface import Caller
from gdbext.daemons import registry
from gdbext.daemons.insight import Insight
from gdbext.heap.analysis import Heap
from gdbext.heap.glibc.blocks import USED
from gdbext.heap.naming.paths import Node
from gdbext.report import Column, Listing, Report, Row
from gdbext.target.target import Target
from gdbext.tracing.breakpoints import Sample
from gdbext.tracing.call_stacks import Stack
from gdbext.tracing.selection import LEAK, SIZE, Group

_RUNTIME = re.compile(r"lib(c|stdc\+\+|pthread)[.-]|ld-")
_WRAPPER = re.compile(r"alloc(ate)?(_n?z)?$|strn?dup$|^operator new|^(std|__gnu_cxx)::")
_BRACKETED = re.compile(r"(?<!operator)(?<!operator<)(<[^<>()]*>|\([^<>()]*\))| \[clone [^]]*]")
_CHAIN_LENGTH = 3
_OPEN_STACKS = 3
_WIDEST_NAME = 48
_COLUMNS = (
    Column("number", "#", "id"),
    Column("lost", "LOST", "count", optional=True),
    Column("held", "HELD", "count", optional=True),
    Column("freed", "FREED", "count", optional=True),
    Column("calls", "CALLS", "count"),
    Column("block", "BLOCK", optional=True),
    Column("source", "AT", optional=True),
    Column("site", "ALLOCATED IN"),
)


class Survivor(NamedTuple):
    sample: Sample
    node: Node
    leads_leak: bool


def survivors(heap: Heap, samples: Iterable[Sample]) -> List[Survivor]:
    """The samples that were not freed. `heap` must not have been marked yet, and is of no use to others after."""
    blocks, kept = heap.blocks, []
    for sample in samples:
        block, index = blocks.at(sample.address), blocks.index_of(sample.address)
        is_in_use = block and (block.address, block.state) == (sample.address, USED)
        if is_in_use and index is not None and sample.is_intact(heap.target.memory):
            # Without its padding, it gets the same name as the blocks that were not sampled.
            blocks.tables.words[index] -= sample.padding // blocks.layout.word
            kept.append(sample)
    if kept:
        heap.require_roots()
    found = []
    for sample in kept:
        marking, index = heap.marking, blocks.index_of(sample.address + sample.requested - 1)
        if index is not None:
            cell = marking.cell_of(index)
            found.append(Survivor(sample, cell.node, cell.leads_leak))
    return found


def describe_stacks(target: Target, stacks: Sequence[Stack]) -> Dict[Stack, Row]:
    """All that is known before their fates are."""
    daemon = registry.recognise(target)
    insight = daemon.insight() if daemon else Insight()
    rows = {}
    for stack in stacks:
        frames = [_frame(target, caller) for caller in stack.callers]
        own = [frame for frame in frames if not _is_plumbing(frame, insight)] or frames
        rows[stack] = {
            **dict.fromkeys(("number", "lost", "held", "freed", "block", "owner")),
            "in_group": False,
            "calls": stack.calls,
            "sampled": stack.samples,
            "addresses": [],
            "site": " < ".join(map(_function, own[:_CHAIN_LENGTH])),
            "function": own[0]["function"],
            "source": _source(own[0]),
            "frames": frames,
        }
    return rows


def _frame(target: Target, caller: Caller) -> Row:
    module = target.modules.at(caller.pc)
    return {
        "function": plain_name(caller.function) or None,
        "file": os.path.basename(caller.source.file) if caller.source else None,
        "line": caller.source.line if caller.source else None,
        "module": module.name if module else None,
        "offset": hex(caller.pc - (module.bias if module else 0)),
    }


def plain_name(function: str) -> str:
    """Without the template arguments, parameters and return type that a C++ symbol has."""
    name, count = function.replace("(anonymous namespace)::", ""), 1
    while count:
        name, count = _BRACKETED.subn("", name)
    return name if "operator" in name else name.replace(" const", "").rpartition(" ")[2]


def _is_plumbing(frame: Row, insight: Insight) -> bool:
    function = frame["function"] or ""
    is_generic = _RUNTIME.match(frame["module"] or "") or _WRAPPER.search(function)
    return bool(is_generic) or insight.is_helper(function, frame["file"] or "")


def _function(frame: Row) -> str:
    return str(frame["function"] or f"{frame['module'] or '?'}+{frame['offset']}")


def _source(frame: Row) -> Optional[str]:
    return f"{frame['file']}:{frame['line']}" if frame["file"] else None


def add_fates(rows: Dict[Stack, Row], found: Sequence[Survivor], group: Group) -> List[Row]:
    """The rows, the most telling first."""
    by_stack: Dict[Stack, List[Survivor]] = {stack: [] for stack in rows}
    for survivor in found:
        by_stack[survivor.sample.stack].append(survivor)
    ranks = {}
    for stack, alive in by_stack.items():
        lost = [survivor for survivor in alive if survivor.node.is_lost]
        members = [survivor for survivor in alive if group.includes(survivor.node)]
        shown = lost or members or alive
        rows[stack].update(
            lost=len(lost),
            held=len(alive) - len(lost),
            freed=stack.samples - len(alive),
            in_group=bool(members),
            block=_commonest(survivor.node.kind.name for survivor in shown),
            owner=_commonest(survivor.node.path.text for survivor in shown if not survivor.node.is_lost),
            addresses=[hex(survivor.sample.address) for survivor in shown[:5]],
        )
        leads = any(survivor.leads_leak for survivor in lost)
        # Thinning hides how common a stack is, so its share of samples is scaled back up to its calls.
        weight = len(shown) * stack.calls / max(stack.samples, 1)
        ranks[stack] = bool(members), bool(lost), leads, weight, stack.calls
    return [rows[stack] for stack in sorted(rows, key=ranks.__getitem__, reverse=True)]


def _commonest(names: Iterable[str]) -> Optional[str]:
    return next((name for name, _ in collections.Counter(names).most_common(1)), None)


def show(report: Report, rows: List[Row], are_judged: bool) -> None:
    for number, row in enumerate(rows, 1):
        row["number"] = number
    telling = [row for row in rows if row["lost"] or row["in_group"]] if are_judged else rows
    first_rows = min(max(len(telling), 3), 10)
    report.table("stacks", _COLUMNS if rows else (), first_rows=first_rows).extend(rows)
    for row in rows:
        is_open = row["number"] <= min(len(telling), _OPEN_STACKS)
        report.blocks.append(Listing(f"Stack {row['number']}", _stack_lines(row, rows[0]), is_open))


def _stack_lines(row: Row, first: Row) -> List[str]:
    frames = row["frames"]
    pairs = zip(reversed(frames), reversed(first["frames"]))
    shared = (
        0 if row is first else sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))
    )
    shown = frames[: len(frames) - shared + 1] if shared > _CHAIN_LENGTH else frames
    width = min(max(len(_function(frame)) for frame in shown), _WIDEST_NAME)
    lines = [f"{_function(frame):{width}}  {_source(frame) or frame['module'] or ''}" for frame in shown]
    return lines if shown is frames else [*lines, "... and on as in stack 1"]


def _find_site(report: Report, alike: List[Row], fate: str) -> None:
    """Stacks that differ only far from the allocation, or in a line, make one finding."""
    first, count = alike[0], sum(row[fate] for row in alike)
    sampled = units.plural(sum(row["sampled"] for row in alike), "sampled block")
    blocks = f"{count:,} of {sampled} from {first['site']}"
    details = {
        "stacks": [row["number"] for row in alike],
        **{key: first[key] for key in ("function", "source")},
    }
    if fate == "lost":
        advice = "The stacks show where the blocks are made. The fault is where they should be freed."
        report.find(
            "leak-site", WARNING, f"{blocks} {'was' if count == 1 else 'were'} lost", advice, **details
        )
    else:
        message = f"{blocks} {'is' if count == 1 else 'are'} still held, by {first['owner']}"
        advice = "If they should have gone by now, that owner is the fault. --wait gives them longer."
        report.find("holding-site", NOTE, message, advice, owner=first["owner"], **details)


def conclude(report: Report, rows: List[Row], group: Group) -> None:
    report.summary.update({fate: sum(row[fate] for row in rows) for fate in ("lost", "held", "freed")})
    sites: Dict[Tuple[str, str], List[Row]] = {}
    for row in rows:
        if row["lost"] or row["in_group"]:
            sites.setdefault((row["site"], "lost" if row["lost"] else "held"), []).append(row)
    for (_, fate), alike in sites.items():
        _find_site(report, alike, fate)
    if report.summary["sampled"] and group.kind == SIZE:
        if not report.problems.findings:
            report.say("Every sampled block was freed.", "clean")
    elif not any(row["in_group"] for row in rows):
        could_be_early = group.kind == LEAK and report.summary["held"]
        report.gap(
            "group-not-caught",
            f"none of the {units.plural(report.summary['sampled'], 'sampled block')} joined the group"
            if report.summary["sampled"]
            else "no matching block was allocated while the daemon was watched",
            ("Some are still held; a longer --wait shows whether they get lost. " if could_be_early else "")
            + "Trace for longer with --for, while the daemon does the work that makes the group grow.",
        )
