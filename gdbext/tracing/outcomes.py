"""What became of the sampled blocks."""

import collections
from typing import Dict, Iterable, List, Mapping, NamedTuple, Optional, Sequence, Tuple

from gdbext.base import units
from gdbext.base.problems import NOTE, WARNING, Problems
from gdbext.heap.analysis import Heap
from gdbext.heap.glibc.blocks import USED
from gdbext.heap.naming.paths import Node
from gdbext.tracing.breakpoints import Sample
from gdbext.tracing.call_stacks import Stack
from gdbext.tracing.selection import LEAK, SIZE, Group
from gdbext.tracing.sites import Site


class Survivor(NamedTuple):
    sample: Sample
    node: Node
    leads_leak: bool


class Outcome(NamedTuple):
    """Of the samples of one site."""

    site: Site
    lost: int
    held: int
    freed: int
    in_group: bool
    block: Optional[str]  # the commonest name, and owner, of the survivors that matter most
    owner: Optional[str]
    addresses: List[int]  # a few of those

    @property
    def is_telling(self) -> bool:
        return bool(self.lost or self.in_group)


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


def judge(stacks: Mapping[Stack, Site], found: Sequence[Survivor], group: Group) -> List[Outcome]:
    """The most telling first."""
    by_stack: Dict[Stack, List[Survivor]] = {stack: [] for stack in stacks}
    for survivor in found:
        by_stack[survivor.sample.stack].append(survivor)
    ranked = []
    for stack, alive in by_stack.items():
        lost = [survivor for survivor in alive if survivor.node.is_lost]
        members = [survivor for survivor in alive if group.includes(survivor.node)]
        shown = lost or members or alive
        outcome = Outcome(
            site=stacks[stack],
            lost=len(lost),
            held=len(alive) - len(lost),
            freed=stack.samples - len(alive),
            in_group=bool(members),
            block=_commonest(survivor.node.kind.name for survivor in shown),
            owner=_commonest(survivor.node.path.text for survivor in shown if not survivor.node.is_lost),
            addresses=[survivor.sample.address for survivor in shown[:5]],
        )
        leads = any(survivor.leads_leak for survivor in lost)
        # Thinning hides how common a stack is, so its share of samples is scaled back up to its calls.
        weight = len(shown) * stack.calls / max(stack.samples, 1)
        ranked.append(((bool(members), bool(lost), leads, weight, stack.calls), outcome))
    return [outcome for _, outcome in sorted(ranked, key=lambda pair: pair[0], reverse=True)]


def _commonest(names: Iterable[str]) -> Optional[str]:
    return next((name for name, _ in collections.Counter(names).most_common(1)), None)


def conclude(outcomes: Sequence[Outcome], group: Group, problems: Problems) -> None:
    # Stacks that differ only far from the allocation, or in a line, make one finding.
    alike: Dict[Tuple[str, bool], Dict[int, Outcome]] = {}
    for number, outcome in enumerate(outcomes, 1):
        if outcome.is_telling:
            alike.setdefault((outcome.site.name, bool(outcome.lost)), {})[number] = outcome
    for numbered in alike.values():
        _record_site(list(numbered.values()), list(numbered), problems)
    sampled = sum(outcome.site.sampled for outcome in outcomes)
    if (sampled and group.kind == SIZE) or any(outcome.in_group for outcome in outcomes):
        return
    could_be_early = group.kind == LEAK and any(outcome.held for outcome in outcomes)
    problems.gap(
        "group-not-caught",
        f"none of the {units.plural(sampled, 'sampled block')} joined the group"
        if sampled
        else "no matching block was allocated while the daemon was watched",
        ("Some are still held; a longer --wait shows whether they get lost. " if could_be_early else "")
        + "Trace for longer with --for, while the daemon does the work that makes the group grow.",
    )


def _record_site(alike: Sequence[Outcome], numbers: List[int], problems: Problems) -> None:
    first, count = alike[0], sum(outcome.lost or outcome.held for outcome in alike)
    sampled = units.plural(sum(outcome.site.sampled for outcome in alike), "sampled block")
    blocks, frame = f"{count:,} of {sampled} from {first.site.name}", first.site.own_frames[0]
    details = {"stacks": numbers, "function": frame.function, "source": frame.source}
    if first.lost:
        message = f"{blocks} {'was' if count == 1 else 'were'} lost"
        advice = "The stacks show where the blocks are made. The fault is where they should be freed."
        problems.find("leak-site", WARNING, message, advice, **details)
    else:
        message = f"{blocks} {'is' if count == 1 else 'are'} still held, by {first.owner}"
        advice = "If they should have gone by now, that owner is the fault. --wait gives them longer."
        problems.find("holding-site", NOTE, message, advice, owner=first.owner, **details)
