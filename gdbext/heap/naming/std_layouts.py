"""libstdc++'s strings and containers, known by their bytes alone. Each test needs its pointers and sizes to agree."""

import contextlib
import struct
from typing import Iterator, NamedTuple, Optional, Set, Tuple

from gdbext.base.errors import Unreadable
from gdbext.heap.glibc.blocks import USED, Blocks
from gdbext.libc import malloc_sizes

STRING, VECTOR, SHARED = "string", "vector", "shared_ptr"
MAP, HASH_MAP, LIST = "map", "unordered_map", "list"
# The name of each container's nodes, and how many words of links come before a node's value.
NODES = {
    MAP: ("std::map or set node", 4),
    HASH_MAP: ("std::unordered_map or set node", 1),
    LIST: ("std::list node", 2),
}
_IN_PLACE = 16  # bytes of a string that need no block
_LONGEST_KEY = 200
_MAY_BE_MAPPED = 1 << 16


class Text(NamedTuple):
    address: int
    length: int
    block: int  # 0 if it has none
    object_bytes: int  # of the std::string itself, which differs with the ABI


class Container(NamedTuple):
    kind: str
    address: int


def node_container(name: str) -> str:
    """The container whose nodes have this name, with debug info or without; else ""."""
    return next((kind for kind, (start, _) in NODES.items() if name.startswith(start)), "")


class StdLayouts:
    def __init__(self, blocks: Blocks) -> None:
        self._blocks, self._memory = blocks, blocks.target.memory
        self._word = blocks.layout.word

    def room(self, address: int) -> int:
        """The size of the block in use that starts there, or 0."""
        index = self._blocks.index_of(address)
        block = None if index is None else self._blocks.block(index)
        return block.size if block and block.address == address and block.state == USED else 0

    def _was_asked_for(self, address: int, size: int) -> bool:
        room = self.room(address)
        slack = malloc_sizes.ALIGNMENT + malloc_sizes.smallest_chunk(
            self._word
        )  # a remainder is not split off
        return 0 < size <= room <= size + slack + self._memory.arch.page * (size >= _MAY_BE_MAPPED)

    def string(self, address: int) -> Optional[Text]:
        """Of either ABI. Before gcc 5, and on RHEL 7, its length and capacity lie before the text."""
        word, memory = self._word, self._memory
        with contextlib.suppress(Unreadable):
            text, length, capacity = memory.words(address, 3)
            if text == address + 2 * word and length < _IN_PLACE:
                found = Text(text, length, 0, 2 * word + _IN_PLACE)
            elif length <= capacity >= _IN_PLACE - 1 and self._was_asked_for(text, capacity + 1):
                found = Text(text, length, text, 2 * word + _IN_PLACE)
            else:
                start = text - 3 * word
                length, capacity = memory.words(start, 2) if self.room(start) else (1, 0)
                if length > capacity or not self._was_asked_for(start, 3 * word + capacity + 1):
                    return None
                found = Text(text, length, start, word)
            return None if memory.read(text + length, 1)[0] else found
        return None

    def is_string_buffer(self, address: int, start: int) -> bool:
        """Whether this word is among the bytes for a short text, in a string that lies at or after `start`."""
        word = self._word
        nearest = address - 2 * word
        strings = map(self.string, range(nearest, max(nearest - _IN_PLACE, start - 1), -word))
        return any(each and each.object_bytes > word for each in strings)

    def text(self, address: int) -> Optional[str]:
        """The start of the string there."""
        found = self.string(address)
        data = found and self._memory.read(found.address, min(found.length, _LONGEST_KEY))
        return None if data is None else data.decode("utf-8", "backslashreplace")

    def key(self, node: int, container: str) -> Optional[str]:
        """Of a node of a map, if it is text."""
        return None if container == LIST else self.text(node + NODES[container][1] * self._word)

    def vector(self, address: int) -> Optional[Tuple[int, int]]:
        """Where its elements start and end."""
        start, end, limit = self._memory.words(address, 3)
        return (start, end) if start <= end <= limit and self._was_asked_for(start, limit - start) else None

    def is_hash_map(self, address: int) -> bool:
        word = self._word
        buckets, count, first, elements = self._memory.words(address, 4)
        (load_factor,) = struct.unpack("<f", self._memory.read(address + 4 * word, 4))
        has_buckets = (
            buckets == address + 6 * word if count == 1 else self._was_asked_for(buckets, count * word)
        )
        return 0.01 < load_factor < 100 and has_buckets and bool(first) == bool(elements)

    def hash_nodes(self, address: int) -> Iterator[int]:
        node, count = self._memory.words(address + 2 * self._word, 2)
        seen: Set[int] = set()
        while node and node not in seen and len(seen) < count:
            seen.add(node)
            yield node
            node = self._memory.word(node)

    def _is_map(self, address: int) -> bool:
        """Its header follows an empty comparator, and is the parent of the root."""
        word = self._word
        root = self._memory.word(address + 2 * word)
        is_node = self.room(root) > 4 * word and self._memory.word(root + word) == address + word
        return is_node and not self._memory.integer(address + word, 4) and not self.room(address + word)

    def _is_list(self, address: int) -> bool:
        first, last, count = self._memory.words(address, 3)
        is_ring = self.room(first) and self._memory.word(first + self._word) == address == self._memory.word(
            last
        )
        return bool(
            is_ring and 0 < count <= self._blocks.tables.count and self.room(first) != self.room(address)
        )

    def _is_shared(self, address: int) -> bool:
        """The object, and a control block that has a vtable and two counts, and holds it or points at it."""
        word, memory = self._word, self._memory
        held, control = memory.words(address, 2)
        if not self.room(control) or not self._blocks.target.modules.at(memory.word(control)):
            return False
        _, weak = memory.integers(control + word, 4, 2)
        return 0 < weak < 1 << 24 and (
            0 < held - control <= 4 * word or memory.word(control + word + 8) == held
        )

    def around(self, pointer: int) -> Optional[Container]:
        """The container that has one of its own pointers at this address."""
        for kind, test, words_before in (
            (STRING, self.string, (0,)),
            (VECTOR, self.vector, (0,)),
            (HASH_MAP, self.is_hash_map, (0, 2)),
            (MAP, self._is_map, (2, 3, 4)),
            (LIST, self._is_list, (0, 1)),
            (SHARED, self._is_shared, (0, 1)),
        ):
            for address in (pointer - count * self._word for count in words_before):
                with contextlib.suppress(Unreadable):
                    if test(address):
                        return Container(kind, address)
        return None
