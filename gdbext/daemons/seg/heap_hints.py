"""Names for a SEG's heap, which in the packaged daemon has neither types nor symbols."""

from typing import Callable, Iterable, Iterator, Optional

from gdbext.cdata.types import Type
from gdbext.daemons.seg import layouts
from gdbext.daemons.seg.callbacks import RECORD_BYTES, RECORDS_IN_A_POOL, Callbacks
from gdbext.daemons.seg.state import State
from gdbext.heap.glibc.blocks import Blocks
from gdbext.heap.glibc.pools import Pool
from gdbext.heap.naming.hints import BORROWS, Anchor, HeapHints, Pointer
from gdbext.heap.naming.paths import asked
from gdbext.target.target import Target


class SegHeapHints(HeapHints):
    def __init__(self, target: Target, find_state: Callable[[], State]) -> None:
        self._target = target
        self._find_state = find_state

    def pools(self, blocks: Blocks) -> Iterable[Pool]:
        """Callback records are carved from blocks. One that no handle names is free."""
        in_use = set(self._target.derived(Callbacks).records())
        length = RECORD_BYTES * RECORDS_IN_A_POOL
        firsts, free = [], []
        for block in blocks.fitting(length):
            slots = range(block.address, block.address + length, RECORD_BYTES)
            unused = [slot for slot in slots if slot not in in_use]
            if len(unused) < RECORDS_IN_A_POOL:
                firsts.append(block.address)
                free += unused
        return [Pool(layouts.CALLBACK.name, RECORD_BYTES, RECORDS_IN_A_POOL, firsts, free)]

    def anchors(self, blocks: Blocks) -> Iterator[Anchor]:
        table = asked(lambda: self._target.derived(Callbacks).table)
        if table:
            yield Anchor("globus_l_callback_handle_table", layouts.HANDLE_TABLE, table.address)
        state = asked(self._find_state)
        if state:
            yield Anchor(f"({state.scheduler} module's state)", state.record.type, state.record.address)

    def pointer(self, owner: Optional[Type], field: str) -> Optional[Pointer]:
        # A released entry still points at the record that it had.
        return Pointer(role=BORROWS) if owner is layouts.HANDLE_TABLE and field == "inactive" else None
