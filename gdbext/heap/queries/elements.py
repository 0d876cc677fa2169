"""Taking an array, a list, a container or a struct apart into its elements."""

import collections
from typing import Dict, Iterator, List, NamedTuple, Optional, Sequence, Tuple

from gdbext.base import console, units
from gdbext.base.errors import Incomplete, Unreadable, UsageError
from gdbext.base.problems import Damaged
from gdbext.cdata import layouts
from gdbext.cdata.layouts import is_record
from gdbext.cdata.records import Record
from gdbext.cdata.types import Field, Type
from gdbext.heap.analysis import Heap
from gdbext.heap.glibc.chunks import BUDGET
from gdbext.heap.kernel.tables import BAD_LINK, DONE, IDLE, VISITED
from gdbext.heap.naming import cxx_classes
from gdbext.heap.naming.hints import BORROWED_ELEMENT, ELEMENT, LINK, Pointer
from gdbext.heap.naming.paths import asked
from gdbext.heap.queries import routes
from gdbext.linux import scratch

_MOST_ELEMENTS = 5_000_000
_CONTAINER_ROLES = (LINK, ELEMENT, BORROWED_ELEMENT)
_LARGEST_CONTAINER = 1 << 16

Link = Tuple[int, Pointer]  # with its offset


class Addresses:
    """A list that may have an entry for every block of the heap."""

    def __init__(self, most: int) -> None:
        self.table, self.count = scratch.numbers(most), 0

    def append(self, address: int) -> None:
        self.table[self.count] = address
        self.count += 1

    def so_far(self) -> Sequence[int]:
        return self.table[: self.count]


class Structure(NamedTuple):
    form: str  # "array", "list" or "struct"
    type: Optional[Type]  # of its elements, or of the struct
    addresses: Sequence[int]  # of its elements
    plumbing: Sequence[int]  # addresses in the blocks that hold it together
    fields: Sequence[Field] = ()  # the elements of a struct
    damage: Optional[Incomplete] = None  # what ended a list early

    def label(self, number: int) -> str:
        return f".{self.fields[number].name}" if self.fields else f"[{number}]"

    def size(self, number: int) -> int:
        """0 for an element that is the whole block at its address."""
        if self.fields:
            return self.fields[number].type.size
        return self.type.size if self.type and self.form == "array" else 0


def take_apart(heap: Heap, record: Record, expression: str, count: Optional[int]) -> Structure:
    type_, address = record.type, record.address
    if type_.kind == "array":
        if count and count > type_.length > 1:
            raise UsageError(f"`{expression}` has only {type_.length:,} elements")
        return _array(heap, type_.target, address, count or type_.length)
    if type_.kind == "pointer":
        type_, address = type_.target, record.number()
        if not address:
            return Structure("list", type_, (), ())
        heap.target.memory.read(address, 1)
        found = heap.describe(address)
        if not type_.size and found and found.type:
            type_ = found.type
        count = count or _capacity(heap, address, type_)
        if count:
            return _array(heap, type_, address, count)
    if not is_record(type_) or not address:
        raise UsageError(
            f"`{expression}` is no array, list or struct in memory: its type is {record.type.name}",
            "Cast a pointer to its real type, and give the length of an array with --count.",
        )
    return (
        _Linked(heap).structure(type_, address, expression)
        or _vector(heap, type_, address)
        or _struct(type_, address)
    )


def _capacity(heap: Heap, address: int, type_: Type) -> int:
    """How many elements the block at `address` has room for; 0 unless it is known as an array."""
    index = heap.blocks.index_of(address)
    if index is None or not type_.size:
        return 0
    node, shape, _ = heap.marking.cell_of(index)
    if shape is None or (is_record(type_) and not node.kind.is_array):
        return 0
    block = heap.blocks.block(index)
    end = block.address + block.size
    if shape.header:
        half = shape.header // 2
        end = block.address + shape.header + heap.target.memory.integer(block.address + half, half)
    return (end - address) // type_.size


def _array(heap: Heap, type_: Type, address: int, count: int) -> Structure:
    if not type_.size or not address:
        raise UsageError(f"the size or place of these {type_.name} is unknown", "Cast it to a complete type.")
    block, region = heap.blocks.at(address), heap.target.memory.region_at(address)
    module = heap.target.modules.at(address)
    end = block.address + block.size if block else module.end if module else region.end if region else address
    if type_.kind in ("integer", "float"):
        raise UsageError(
            f"an array of {type_.name} holds no pointers", "`heap-why` says what keeps it alive."
        )
    room = (end - address) // type_.size
    if count > room:
        raise UsageError(f"there is room for {units.plural(room, 'element')} at {address:#x}, not {count:,}")
    if not 0 <= count <= _MOST_ELEMENTS:
        raise UsageError(
            f"{count:,} elements are too many to list", "Take the first with --count, or use `heap-owners`."
        )
    return Structure("array", type_, range(address, address + count * type_.size, type_.size), [address])


def _vector(heap: Heap, type_: Type, address: int) -> Optional[Structure]:
    if not type_.has("_M_impl._M_start") or type_.field("_M_impl._M_start").type.kind != "pointer":
        return None
    record, element = heap.target.record(type_, address), type_.field("_M_impl._M_start").type.target
    start, end = record.number("_M_impl._M_start"), record.number("_M_impl._M_finish")
    if start == end:
        return Structure("array", element, (), [address])
    return _array(heap, element, start, (end - start) // max(element.size, 1))


def _struct(type_: Type, address: int) -> Structure:
    fields = [
        field for field in type_.fields if field.type.kind not in ("integer", "float") and field.type.size
    ]
    return Structure("struct", type_, [address + field.offset for field in fields], [address], fields)


class _Linked:
    """Containers that a daemon's folder or libstdc++'s types describe, and structs that link to their own kind."""

    def __init__(self, heap: Heap) -> None:
        self._heap = heap
        self._word = heap.target.arch.word
        self._classes = cxx_classes.Classes(heap.target)
        self._links: Dict[Type, List[Link]] = {}
        self._plumbing = Addresses(heap.blocks.tables.count + 1)

    def structure(self, type_: Type, address: int, expression: str) -> Optional[Structure]:
        found = self._heap.describe(address)
        if found and found.type and self._starts_block(address) and found.type.size >= type_.size:
            type_ = found.type
        links = self._links_of(type_) or list(self._told(type_, expression))
        is_node = any(pointer.target is type_ for _, pointer in links)
        # The head of an intrusive list.
        if is_node and found is None and layouts.is_bare_link(type_, self._word):
            links, is_node = [(offset, Pointer(None, ELEMENT, interior=True)) for offset, _ in links], False
        links = links or self._heads(type_)
        if not links:
            return None
        known = [pointer.target for _, pointer in links if pointer.role == ELEMENT]
        element = type_ if is_node else next(iter(known), None)
        addresses, damage = self._walk(address, links, is_node)
        return Structure("list", element, addresses, self._plumbing.so_far(), damage=damage)

    def _starts_block(self, address: int) -> bool:
        block = self._heap.blocks.at(address)
        return block is not None and address - block.address <= 2 * self._word

    def _members(self, type_: Type) -> Iterator[Tuple[int, layouts.Member]]:
        for offset in range(0, min(type_.size, _LARGEST_CONTAINER), self._word):
            yield from (
                (offset, each) for each in layouts.members_at(type_, offset) if each.type.kind == "pointer"
            )

    def _ask(self, owner: Optional[Type], field: str) -> Optional[Pointer]:
        return asked(lambda: self._heap.hints.pointer(owner, field))

    def _told(self, type_: Type, expression: str) -> Iterator[Link]:
        """What is known of a global by its name."""
        for offset, member in self._members(type_):
            told = self._ask(None, expression + member.path)
            if told and told.role in _CONTAINER_ROLES:
                yield offset, told

    def _links_of(self, type_: Type) -> List[Link]:
        if type_ not in self._links:
            self._links[type_] = list(self._find_links(type_))
        return self._links[type_]

    def _find_links(self, type_: Type) -> Iterator[Link]:
        is_container = layouts.display_name(type_).startswith("std::")
        for offset, member in self._members(type_):
            told = self._ask(type_, member.path[1:])
            told = told or (self._classes.pointer(type_, member) if is_container else None)
            is_inner_list = told and told.interior and len(member.parents) > 1
            if is_inner_list or layouts.looks_backward(member) or member.path.endswith("._M_buckets"):
                continue
            if told and told.role in _CONTAINER_ROLES:
                yield offset, told._replace(target=told.target or member.type.target)
            elif not told and member.type.target.canonical_name == type_.canonical_name:
                yield offset, Pointer(type_, LINK)

    def _heads(self, type_: Type) -> List[Link]:
        """A struct whose only pointers lead to the nodes of one list is that list."""
        members = list(self._members(type_))
        targets = {member.type.target.canonical_name: member.type.target for _, member in members}
        if len(targets) != 1:
            return []
        (node,) = targets.values()
        is_linked = is_record(node) and any(pointer.target is node for _, pointer in self._links_of(node))
        return [(offset, Pointer(node, ELEMENT)) for offset, _ in members] if is_linked else []

    def _walk(
        self, start: int, links: List[Link], is_node: bool
    ) -> Tuple[Sequence[int], Optional[Incomplete]]:
        found = Addresses(self._heap.blocks.tables.count + 1)
        words = [offset // self._word for offset, _ in links]
        is_plain = (
            is_node
            and max(words) - min(words) < 64
            and all(
                pointer == Pointer(links[0][1].target, LINK)
                and pointer.target
                and self._links_of(pointer.target) == links
                for _, pointer in links
            )
        )
        try:
            if is_plain:
                self._follow_in_kernel(start, words, found)
            for number, address in enumerate(() if is_plain else self._addresses(start, links, is_node)):
                if not number % 10_000:
                    console.progress(f"following the list: {number:,} elements")
                found.append(address)
        except (Damaged, Unreadable) as damage:
            return found.so_far(), damage
        return found.so_far(), None

    def _follow_in_kernel(self, start: int, words: List[int], found: Addresses) -> None:
        """Nodes that link only to their own kind."""
        blocks, tables, first = self._heap.blocks, self._heap.blocks.tables, self._heap.blocks.index_of(start)
        self._plumbing.append(start)
        found.append(start)
        tables.elements, links = found.table, sum(1 << each - min(words) for each in set(words))
        with self._heap.marking.visiting():
            if first is not None:
                tables.labels[first] |= VISITED
            tables.found, tables.sweep, tables.position = 1, 0, 0
            try:
                for outcome in iter(lambda: blocks.kernel.follow(min(words), links, BUDGET), DONE):
                    if outcome == BAD_LINK:
                        self._require_alive(blocks.kernel.read_word(tables.address), tables.address, True)
                    else:
                        console.progress(f"following the list: {tables.found:,} elements")
            finally:
                found.count, tables.position = tables.found, 0

    def _addresses(self, start: int, links: List[Link], is_node: bool) -> Iterator[int]:
        heap, first = self._heap, self._heap.blocks.index_of(start)
        self._plumbing.append(start)
        if first is not None and heap.marking.cell_of(first).node.scan.chain_head:
            yield from (
                hop.value for _, hop in routes.pointers_of(heap.marking, first) if hop.element is not None
            )
            return
        if is_node:
            yield start
        seen, queue = scratch.table(heap.blocks.tables.count), collections.deque([(start, links, is_node)])
        if first is not None:
            seen[first] = True
        while queue:
            address, links, from_element = queue.popleft()
            for link in links:
                offset, (target, role, interior) = link
                value = heap.target.memory.word(address + offset)
                index = heap.blocks.index_of(value)
                if index is None or heap.blocks.tables.labels[index] & IDLE:
                    self._require_alive(value, address + offset, role == LINK or from_element)
                if index is None or seen[index]:
                    continue
                seen[index] = True
                onward = [link] if interior else self._links_of(target) if target else []
                if role == LINK and not from_element:
                    self._plumbing.append(value)
                    queue.append((value, onward, False))
                    continue
                yield heap.blocks.tables.starts[index] if interior else value
                # Where the container has nodes of its own, the links of an element belong to something else.
                if from_element or not any(pointer.role == LINK for _, pointer in links):
                    queue.append((value, [each for each in onward if interior or each[1].role == LINK], True))

    def _require_alive(self, value: int, holder: int, is_link: bool) -> None:
        block = self._heap.blocks.at(value)
        if (
            value
            and is_link
            and (block.state != "used" if block else not self._heap.target.memory.region_at(value))
        ):
            where = "freed memory" if block else "unmapped memory"
            raise Damaged("list-dangling", value, f"the link at {holder:#x} leads to {where} at {value:#x}")
