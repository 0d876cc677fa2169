"""Which list of a copy was the one destroyed: a freed copy may linger in free memory and show it."""

import array
import contextlib
from typing import List, NamedTuple, Optional, Set

from gdbext.base.errors import Unreadable
from gdbext.cdata.scan import anonymous_pieces
from gdbext.cdata.types import Type
from gdbext.daemons.slurm.ctld.controller import Controller
from gdbext.daemons.slurm.ctld.gres_leaks.list_scan import ListScan

# The evidence is a bonus, and not worth more than about a second.
_MOST_BYTES = 1 << 27
_MOST_TRIES = 2000


class FreedCopy(NamedTuple):
    address: int
    destroyed: int  # the element's index


def find(
    controller: Controller, scan: ListScan, element: Type, indices: List[int], orphans: Set[int]
) -> Optional[FreedCopy]:
    """`indices` are the elements that have a list in a copy."""
    memory, word = controller.memory, controller.memory.arch.word
    offsets = [index * element.size + element.field("gres_list").offset for index in indices]
    searched = tries = 0
    for start, data in anonymous_pieces(memory):
        words = array.array(memory.arch.word_format, data[: len(data) - len(data) % word])
        for value in sorted(orphans.intersection(words))[: _MOST_TRIES - tries]:
            tries += 1
            position = start + data.find(value.to_bytes(word, "little"))
            # If one list is missing, the first orphan is the first or the second of them.
            for base in (position - offset for offset in offsets[:2]):
                with contextlib.suppress(Unreadable):
                    others = (
                        at for at, offset in enumerate(offsets) if memory.word(base + offset) not in orphans
                    )
                    missing = next(others, None)
                    if (
                        missing is not None
                        and next(others, None) is None
                        and scan.was_destroyed(memory.word(base + offsets[missing]))
                    ):
                        return FreedCopy(base, indices[missing])
        searched += len(data)
        if searched > _MOST_BYTES or tries >= _MOST_TRIES:
            break
    return None
