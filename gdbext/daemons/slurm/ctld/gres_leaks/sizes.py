"""The heap bytes that gres lists cost, with malloc's overhead, so that the total matches the growth in RSS."""

import contextlib
import random
from typing import Set, Tuple

from gdbext.base.errors import Unreadable
from gdbext.base.problems import Damaged
from gdbext.cdata.types import Type, Unpacker
from gdbext.daemons.slurm.ctld.controller import Controller
from gdbext.daemons.slurm.ctld.gres_leaks.list_scan import ListScan
from gdbext.libc.malloc_sizes import chunk_size

_MOST_MEASURED = 100_000
_LONGEST_ARRAY = 1 << 20


class ListSizes:
    def __init__(self, controller: Controller, scan: ListScan, kind: str) -> None:
        self._controller = controller
        self._scan = scan
        self._word = controller.memory.arch.word
        self._data_offset = controller.target.type("gres_state_t").field("gres_data").offset
        self._name = controller.target.type("gres_state_t").find("gres_name")
        state = controller.target.type(f"gres_{kind}_state_t")
        # Pointers to structs, such as alt_gres, are borrowed.
        owning = [f for f in state.fields if f.type.kind == "pointer" and f.type.target.kind != "struct"]
        self._owned_types = [field.type.target for field in owning]
        self._unpack = Unpacker(state, [field.name for field in owning])

    def total(self, lists: Set[int]) -> Tuple[int, bool]:
        """The bytes, and whether every list was measured rather than a sample."""
        measured = (
            sorted(lists) if len(lists) <= _MOST_MEASURED else random.Random(0).sample(sorted(lists), 10_000)
        )
        return sum(map(self._list, measured)) * len(lists) // max(len(measured), 1), len(measured) == len(
            lists
        )

    def _chunk(self, requested: int) -> int:
        return chunk_size(requested, self._word)

    def _block(self, address: int) -> int:
        xmalloc = self._controller.xmalloc
        size = xmalloc.size(address)
        return 0 if size is None else self._chunk(size + xmalloc.header_size)

    def _list(self, address: int) -> int:
        controller, memory = self._controller, self._controller.memory
        header = controller.lists.type
        is_pooled = self._scan.is_pooled(address)
        total = header.size if is_pooled else self._block(address)
        if header.has("free_nodes"):  # from 24.11 the nodes lie inside the header
            node = 0
        else:
            node = (
                2 * self._word if is_pooled else self._chunk(2 * self._word + controller.xmalloc.header_size)
            )
        with contextlib.suppress(Damaged, Unreadable):
            for wrapper in controller.lists.items(address):
                state = memory.word(wrapper + self._data_offset)
                total += node + self._block(wrapper) + self._block(state)
                name = memory.word(wrapper + self._name.offset) if self._name else 0
                total += self._block(name) if name else 0
                for pointer, type_ in zip(
                    self._unpack(memory.read(state, self._unpack.size)), self._owned_types
                ):
                    total += self._owned(pointer, type_) if pointer else 0
        return total

    def _owned(self, address: int, element: Type) -> int:
        size = self._controller.xmalloc.size(address)
        if size is None:  # 2.2 takes its bitmaps from calloc
            bitmap = self._controller.bitmaps.read(address) if element.name == "bitstr_t" else None
            return self._chunk((2 + -(-bitmap.size // (8 * element.size))) * element.size) if bitmap else 0
        total = self._block(address)
        if element.kind == "pointer":
            pointers = self._controller.memory.words(address, min(size // self._word, _LONGEST_ARRAY))
            total += sum(self._owned(pointer, element.target) for pointer in pointers if pointer)
        return total
