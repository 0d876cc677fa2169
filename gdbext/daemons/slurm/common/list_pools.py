"""To 19.05, lists, their nodes and their iterators are slots in blocks that nothing records."""

import bisect
from typing import Sequence

from gdbext.daemons.slurm.common.xmalloc import Xmalloc

SLOTS = 128  # in each block
LIST, NODE, ITERATOR = "list", "list node", "list iterator"
FREE_CHAINS = {LIST: "list_free_lists", NODE: "list_free_nodes", ITERATOR: "list_free_iterators"}


def block_header(xmalloc: Xmalloc, slot_size: int) -> bytes:
    """What comes just before a block's first slot."""
    return xmalloc.header(SLOTS * slot_size)


def is_slot(blocks: Sequence[int], slot_size: int, address: int) -> bool:
    """`blocks` has the first slot of each, in order."""
    index = bisect.bisect_right(blocks, address) - 1
    return index >= 0 and address - blocks[index] in range(0, SLOTS * slot_size, slot_size)
