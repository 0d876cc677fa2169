"""What blocks hold, in a few characters; and the largest blocks and commonest strings of a heap."""

import collections
import contextlib
import heapq
import itertools
import random
import re
from typing import Counter, Iterator, List, NamedTuple, Optional

from gdbext.base.errors import Unreadable
from gdbext.cdata.layouts import is_character
from gdbext.cdata.memory import decode
from gdbext.cdata.records import Record
from gdbext.heap.analysis import Heap, Leak
from gdbext.heap.glibc.blocks import Block
from gdbext.heap.kernel.tables import as_words

_LONGEST_TEXT = 60
_WORDS_SHOWN = 4
_LISTED = 20
_LEADING_TEXT = re.compile(rb"[\t\n -~]{7}[^\0]*")
_MOST_SORTED = 20_000
_MOST_STRINGS_READ = 100_000


class Sample(NamedTuple):
    address: int
    size: int
    contents: str


class LargeBlock(NamedTuple):
    address: int
    size: int
    name: str
    owner: Optional[str]  # None if it is lost


class CommonString(NamedTuple):
    text: str
    blocks: int
    bytes: int
    estimated: bool


def _payload(heap: Heap, index: int, most: int) -> bytes:
    shape, (address, size, _) = heap.marking.cell_of(index).shape, heap.blocks.block(index)
    header = shape.header if shape else 0
    return bytes(heap.blocks.kernel.bytes_at(address + header, min(size - header, most)) or b"")


def _shortened(text: bytes) -> str:
    return decode(text[:_LONGEST_TEXT]) + "..." * (len(text) > _LONGEST_TEXT)


def preview(heap: Heap, address: int) -> str:
    """The start of the used block at `address`: as text in quotes, as fields, or as words."""
    index, word = heap.blocks.index_of(address), heap.blocks.layout.word
    if index is None:
        return ""
    (node, shape, _), data = heap.marking.cell_of(index), _payload(heap, index, _LONGEST_TEXT + 1)
    if shape and node.kind.type and 0 < node.kind.type.size <= shape.signs.size:
        record = heap.target.record(node.kind.type, heap.blocks.block(index).address + shape.header)
        fields = " ".join(itertools.islice(_telling_fields(record), _WORDS_SHOWN))
        if fields:
            return fields
    if (shape and shape.signs.is_text) or _LEADING_TEXT.match(data):
        return _quoted(data)
    words = as_words(memoryview(data[: min(len(data) // word, _WORDS_SHOWN) * word]), word)
    return " ".join(f"{value:#x}" if value > 9 else str(value) for value in words)


def _quoted(data: bytes) -> str:
    return '"' + _shortened(data.partition(b"\0")[0]) + '"'


def _telling_fields(record: Record) -> Iterator[str]:
    """Its numbers and strings that are set."""
    for name, _, type_, _, _ in record.type.fields:
        with contextlib.suppress(Unreadable):
            if type_.kind == "integer" and name != "magic" and record.number(name):
                yield f"{name}={record.number(name)}"
            elif type_.kind in ("pointer", "array") and is_character(type_.target):
                address = record.number(name) if type_.kind == "pointer" else record.member(name).address
                text = record.memory.c_string(address, _LONGEST_TEXT + 1) if address else b""
                if text:
                    yield f"{name}={_quoted(text)}"


def samples(heap: Heap, leak: Leak) -> List[Sample]:
    blocks = filter(None, map(heap.blocks.at, leak.samples))
    return [Sample(address, size, preview(heap, address)) for address, size, _ in blocks]


def largest(heap: Heap, count: int = _LISTED) -> Iterator[LargeBlock]:
    for address, size, _ in _largest(heap, count):
        found = heap.describe(address)
        if found:
            yield LargeBlock(address, size, found.name, None if found.leaked else found.owner)


def _largest(heap: Heap, count: int) -> List[Block]:
    blocks, word = heap.blocks, heap.blocks.layout.word
    tallies = heapq.nlargest(count, heap.marking.tallies.values(), key=lambda tally: tally.largest)
    if not tallies:
        return []
    # Millions may be of one size, so narrow down by counting before any is looked at.
    low, high = tallies[-1].largest if len(tallies) == count else 0, tallies[0].largest + word
    while high - low > word and len(blocks.select(low)) > _MOST_SORTED:
        middle = (low + high) // 2 // word * word
        low, high = (middle, high) if len(blocks.select(middle)) >= count else (low, middle)
    indices = blocks.select(low + word).tolist() + blocks.select(low, low)[:count].tolist()
    return [
        blocks.block(index) for index in heapq.nlargest(count, indices, key=blocks.tables.words.__getitem__)
    ]


def commonest_strings(heap: Heap, count: int = _LISTED) -> List[CommonString]:
    """Those with more than one copy. A large heap is sampled."""
    marking, tables = heap.marking, heap.blocks.tables
    strings = marking.blocks.select(by_cell=True)
    chosen = random.Random(0).sample(range(len(strings)), min(len(strings), _MOST_STRINGS_READ))
    copies: Counter[bytes] = collections.Counter()
    words: Counter[bytes] = collections.Counter()
    for index in map(strings.__getitem__, sorted(chosen)):
        text = _payload(heap, index, _LONGEST_TEXT + 1).partition(b"\0")[0]
        copies[text] += 1
        words[text] += tables.words[index]
    scale = len(strings) / max(len(chosen), 1)
    return [
        CommonString(
            _shortened(text), round(seen * scale), round(words[text] * tables.word * scale), scale > 1
        )
        for text, seen in copies.most_common(count)
        if seen > (1 if scale == 1 else 20)
    ]
