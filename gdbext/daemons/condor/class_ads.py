"""ClassAds without debug info: their attributes, and the memory that a value holds.

A pointer is followed only where its class, or libstdc++'s layout, says that it is one. The spare bytes of a block keep
old pointers, and one of those would charge a large value to the wrong attribute.
"""

import functools
import struct
from typing import Dict, Iterator, List, Optional, Set, Tuple

from gdbext.base.errors import UnknownLayout
from gdbext.base.lazy import lazy
from gdbext.heap.glibc.blocks import Blocks
from gdbext.heap.naming.cxx_classes import Classes
from gdbext.heap.naming.std_layouts import StdLayouts

AD, ENVELOPE, ENTRY = "classad::ClassAd", "classad::CachedExprEnvelope", "classad::CacheEntry"
_STRING = "classad::StringLiteral"
_ANY_LITERAL = "classad::Literal"  # of older releases, which points at its string
_MOST_WORDS = 32  # of one node of an expression
_WORDS_BEFORE_ATTRIBUTES = (1, 2)


class ClassAds:
    def __init__(self, blocks: Blocks, examples: List[int]) -> None:
        """`examples` are ads, of which one must have attributes."""
        self._blocks, self._memory, self._word = blocks, blocks.target.memory, blocks.layout.word
        self._std, classes = StdLayouts(blocks), Classes(blocks.target)
        self._class = functools.lru_cache(maxsize=None)(lambda vtable: _class_name(classes, vtable))
        self._names: Dict[bytes, str] = {}
        self._seen: Set[int] = set()
        self.has_damage = False
        layout = next(filter(None, map(self._layout_of, examples)), None)
        if layout is None and examples:
            raise UnknownLayout(
                "the attributes of its ClassAds were not found", "Please report this schedd's version."
            )
        self._offset, self._is_flat, self._string_bytes = layout or (0, False, 0)

    def _layout_of(self, ad: int) -> Optional[Tuple[int, bool, int]]:
        """They are a sorted vector of pairs, or in older releases a hash map."""
        for offset in (count * self._word for count in _WORDS_BEFORE_ATTRIBUTES):
            elements = self._std.vector(ad + offset)
            is_hashed = not elements and self._std.is_hash_map(ad + offset)
            first = (
                next(self._std.hash_nodes(ad + offset), 0) + self._word
                if is_hashed
                else elements and elements[0]
            )
            name = first and self._std.string(first)
            if first and name and self._class_at(self._memory.word(first + name.object_bytes)):
                return offset, not is_hashed, name.object_bytes
        return None

    def _class_at(self, address: int) -> str:
        return self._class(self._memory.word(address)) if self._std.room(address) else ""

    def attributes(self, ad: int) -> Iterator[Tuple[str, int]]:
        """Each name, with its value's address."""
        word, size, memory = self._word, self._string_bytes, self._memory
        pair = struct.Struct(f"<{size}s{memory.arch.word_format}")
        if self._is_flat:
            start, end = self._std.vector(ad + self._offset) or (0, 0)
            self.has_damage |= not start and bool(memory.word(ad + self._offset))
            places = list(range(start, end - pair.size + 1, pair.size))
        else:
            places = [node + word for node in self._std.hash_nodes(ad + self._offset)]
        for place, (string, value) in zip(places, memory.unpack_each(pair, places)):
            is_in_place = int.from_bytes(string[:word], "little") == place + 2 * word
            name = self._spelt(string[2 * word :][: string[word]]) if is_in_place else self._std.text(place)
            self.has_damage |= name is None
            if name is not None:
                yield name, value

    def _spelt(self, name: bytes) -> str:
        return self._names.get(name) or self._names.setdefault(name, name.decode("utf-8", "backslashreplace"))

    def claim(self, ad: int) -> bool:
        """So that no value holds it. False if one already does."""
        is_new = ad not in self._seen
        self._seen.add(ad)
        return is_new

    def shared_part(self, value: int) -> int:
        """The entry of the cache that it stands for, or else itself."""
        return self._memory.word(value + 2 * self._word) if self._class_at(value) == ENVELOPE else value

    def text(self, value: int) -> Optional[str]:
        """Of a value that is a string."""
        value = self.shared_part(value)
        if self._class_at(value) == ENTRY:
            quoted = self._std.text(value + self._word + self._string_bytes) or ""
            return quoted[1:-1] if quoted.startswith('"') else None
        words = (value + count * self._word for count in range(1, self._std.room(value) // self._word))
        places = (place for word in words for place in (word, self._memory.word(word)))
        return next(filter(None, map(self._std.text, places)), None)

    def weigh(self, value: int) -> Tuple[int, int]:
        """The blocks and bytes that it holds, but for those that an earlier value has."""
        sizes: List[int] = []
        waiting, word = [value], self._word
        while waiting:
            address = waiting.pop()
            room = 0 if address in self._seen else self._std.room(address)
            kind = room and self._class(self._memory.word(address))
            if not kind:
                continue
            sizes.append(room)
            if kind == ENVELOPE:
                entry = self._memory.word(address + 2 * word)
                is_sound = entry in self._seen or self._class_at(entry) == ENTRY
                waiting += [entry] * is_sound
                self.has_damage |= not is_sound
            elif kind.endswith("Literal") and kind not in (_STRING, _ANY_LITERAL):
                continue
            else:  # only these can be shared, or lead in a circle
                self._seen.add(address)
                waiting += self._parts(address, room, str(kind), sizes)
        return len(sizes), sum(sizes)

    def _parts(self, address: int, room: int, kind: str, sizes: List[int]) -> Iterator[int]:
        """It yields the expressions in an object, and adds its other blocks to `sizes`."""
        word, std = self._word, self._std
        if kind == AD:
            yield from (value for _, value in self.attributes(address))
            return
        if kind == ENTRY:
            sizes += self._in_cache(address)
        place, end = address + word, address + min(room, _MOST_WORDS * word)
        while place < end:
            text, pointer = std.string(place), self._memory.word(place)
            elements = None if text or place + 3 * word > end else std.vector(place)
            if text and text.block and text.block not in self._seen:
                self._seen.add(text.block)
                sizes.append(std.room(text.block))
            elif elements:
                sizes.append(std.room(pointer))
                yield from self._memory.words(pointer, (elements[1] - pointer) // word)
            elif kind == _ANY_LITERAL and std.room(pointer) and std.string(pointer):
                held = std.string(pointer)
                sizes += filter(None, [std.room(pointer), std.room(held.block) if held else 0])
            elif not text and (kind == ENTRY or self._class_at(pointer) not in (AD, ENVELOPE, ENTRY)):
                yield pointer  # a pointer to an ad is that of its scope
                end = place if kind == ENTRY and self._class_at(pointer) else end
            place += text.object_bytes if text else 3 * word if elements else word
            end = place if text and kind == _STRING else end

    @lazy
    def _cache_nodes(self) -> Dict[int, int]:
        """By entry. A node has a link, the value's text again as its key, a weak pointer and a hash."""
        at = self._word + self._string_bytes
        nodes = [block.address for block in self._blocks.fitting(at + 3 * self._word)]
        letter, modules = self._memory.arch.word_format, self._blocks.target.modules
        rows = self._memory.unpack_each(struct.Struct(f"<{letter}{self._string_bytes}x2{letter}"), nodes)
        # With the old strings an envelope has that size and those pointers too, but it has a vtable.
        return {
            entry: node for node, (link, entry, count) in zip(nodes, rows) if count and not modules.at(link)
        }

    def _in_cache(self, entry: int) -> Iterator[int]:
        node = self._cache_nodes.get(entry)
        key = node and self._std.string(node + self._word)
        if node and key:
            control = self._memory.word(node + 2 * self._word + self._string_bytes)
            own = () if key.block in self._seen else (key.block,)
            self._seen.update(own)
            yield from filter(None, map(self._std.room, (node, control, *own)))


def _class_name(classes: Classes, vtable: int) -> str:
    """Of the ClassAd library's classes only."""
    identity = classes.by_vtable(vtable)
    name = identity.type.name.rpartition(" ")[2] if identity else ""
    return name if name.startswith("classad::") else ""
