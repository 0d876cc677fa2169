"""Finding every live list with a given destructor, without the heap's help.

A reachability scan cannot do this up to 19.05: lists are slots in pools, and one live slot hides 127 lost ones.
"""

from typing import Dict, Iterable, List, Set

from gdbext.base.errors import NotCaptured, Unreadable
from gdbext.base.problems import Problems
from gdbext.cdata.scan import anonymous_pieces, positions
from gdbext.daemons.slurm.common import list_pools
from gdbext.daemons.slurm.common.lists import MAGIC
from gdbext.daemons.slurm.ctld.controller import Controller


class ListScan:
    def __init__(self, controller: Controller, problems: Problems, destructors: Iterable[int]) -> None:
        self._controller = controller
        self._problems = problems
        self._size = controller.lists.type.size
        self._pools: List[int] = []
        memory, word = controller.memory, controller.memory.arch.word
        offset = controller.lists.type.field("fDel").offset
        pool_header = list_pools.block_header(controller.xmalloc, self._size)
        self._candidates: Dict[int, Set[int]] = {destructor: set() for destructor in destructors}
        for start, data in anonymous_pieces(memory, self._note_absent):
            for destructor, found in self._candidates.items():
                found.update(
                    start + at - offset for at in positions(data, destructor.to_bytes(word, "little"))
                )
            if controller.has_list_pools:
                self._pools += (start + at + len(pool_header) for at in positions(data, pool_header))
        self._pools.sort()

    def _note_absent(self, missing: NotCaptured) -> None:
        """The kernel leaves out a mapping that was never touched, but a cut core hides lists."""
        core = self._controller.target.core
        if core and core.missing_bytes:
            message = "part of the heap is not in the core, so lists may be missed"
            self._problems.gap(missing.code, message, missing.advice)

    def is_pooled(self, address: int) -> bool:
        return list_pools.is_slot(self._pools, self._size, address)

    def _is_live(self, address: int) -> bool:
        if self.is_pooled(address):
            return address not in self._controller.free_list_slots
        controller = self._controller
        try:
            header = controller.target.record(controller.lists.type, address)
            size = controller.xmalloc.size(address) or 0
            # From 24.11 the block goes on after the struct, with room for nodes.
            fits = header.has("free_nodes") and size > self._size
            return (fits or size == self._size) and header.number("magic", MAGIC) == MAGIC
        except Unreadable:
            return False

    def live(self, destructors: Iterable[int]) -> Set[int]:
        return {
            address for each in destructors for address in self._candidates[each] if self._is_live(address)
        }

    def check_against(self, owned: Iterable[int]) -> None:
        """Lists with an owner test the method: if it misses those, finding no orphan means nothing."""
        missed = [address for address in owned if self.was_destroyed(address)]
        if missed:
            message = f"the list at {min(missed):#x} has an owner, but was freed or has an unknown layout"
            self._problems.gap(
                "lists-not-recognised", message, "`slurm-check` looks for freed memory in use."
            )

    def was_destroyed(self, address: int) -> bool:
        return any(address in found for found in self._candidates.values()) and not self._is_live(address)
