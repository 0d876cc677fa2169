"""A daemon's own allocator, on top of malloc."""

from typing import Iterable, NamedTuple, Sequence


class Pool(NamedTuple):
    """Blocks that the daemon carves into slots. Each slot is then judged like a block of its own."""

    name: str
    slot_size: int
    slots: int  # in each block
    first_slots: Sequence[int]  # one address for each block
    free_slots: Iterable[int]
