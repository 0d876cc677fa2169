"""The findings of a trace: one for each site that matters."""

from typing import Sequence

from gdbext.base import units
from gdbext.base.problems import NOTE, WARNING, Problems
from gdbext.tracing.folding import Fold
from gdbext.tracing.outcomes import Outcome
from gdbext.tracing.selection import LEAK, SIZE, Group

_MOST_SUSPECTS = 3
_UNSEEN_CHILDREN = (
    " This daemon can make children that share its heap (vfork, or clone with CLONE_VM), and what they allocate went"
    " unseen: only probes follow them, from Linux 5.13 on."
)


def note(folds: Sequence[Fold], group: Group, problems: Problems, has_unseen_children: bool = False) -> None:
    outcomes = [outcome for each in folds for outcome in each.all]
    for each in folds:
        if each.first.is_telling:
            _note_site(each, problems)
    sampled = sum(outcome.site.sampled for outcome in outcomes)
    if not any(outcome.lost for outcome in outcomes):
        _note_suspects(outcomes, problems)
    if (sampled and group.kind == SIZE) or any(outcome.in_group for outcome in outcomes):
        return
    could_be_early = group.kind == LEAK and any(outcome.held for outcome in outcomes)
    problems.gap(
        "group-not-caught",
        f"none of the {units.plural(sampled, 'sampled block')} joined the group"
        if sampled
        else "no matching block was allocated while the daemon was watched",
        ("Some are still held; a longer --wait shows whether they get lost. " if could_be_early else "")
        + "Trace for longer with --for, while the daemon does the work that makes the group grow."
        + _UNSEEN_CHILDREN * has_unseen_children,
    )


def _note_suspects(outcomes: Sequence[Outcome], problems: Problems) -> None:
    suspects = sorted((each for each in outcomes if each.likely_lost), key=lambda each: -each.likely_lost)
    if suspects:
        names = units.listed(list(dict.fromkeys(each.site.name for each in suspects))[:_MOST_SUSPECTS])
        count = units.plural(sum(each.likely_lost for each in suspects), "block")
        problems.gap(
            "fates-unknown",
            f"{count} from {names} may have been lost, but their addresses may also have been used again unseen",
            "A higher --max-overhead watches without a break, and `--method breakpoints` marks each sampled block.",
        )


def _note_site(fold: Fold, problems: Problems) -> None:
    first, own = fold.first, fold.own.values()
    count = sum(outcome.lost or outcome.held for outcome in own)
    sampled = units.plural(sum(outcome.site.sampled for outcome in own), "sampled block")
    blocks, frame = f"{count:,} of {sampled} from {fold.name}", first.site.own_frames[0]
    details = {"stacks": sorted([*fold.own, *fold.parts]), "function": frame.function, "source": frame.source}
    if first.lost:
        more = sum(outcome.lost for outcome in fold.parts.values())
        message = (
            f"{blocks} {'was' if count == 1 else 'were'} lost" + f", and {more:,} more with them" * bool(more)
        )
        message += f"; they are made at {frame.source}" * bool(frame.source)
        advice = "The stacks show where the blocks are made. The fault is where they should be freed."
        problems.find("leak-site", WARNING, message, advice, **details)
    else:
        message = f"{blocks} {'is' if count == 1 else 'are'} still held, by {first.owner}"
        advice = "If they should have gone by now, that owner is the fault. --wait gives them longer."
        problems.find("holding-site", NOTE, message, advice, owner=first.owner, **details)
