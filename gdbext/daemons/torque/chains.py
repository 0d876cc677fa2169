"""Torque's two containers: circular lists of embedded links (2.5), and arrays of linked slots (6.1)."""

from typing import List, NamedTuple, Optional, Set

from gdbext.base.errors import NotCaptured, Unreadable
from gdbext.cdata.memory import Memory
from gdbext.cdata.records import Record
from gdbext.cdata.types import Unpacker

MOST_ELEMENTS = 5000000


class Damage(NamedTuple):
    address: int  # of the link or slot that is wrong
    problem: str
    after: int  # the last good element, or 0
    loops: bool = False


class Chain(NamedTuple):
    elements: List[int]
    damage: Optional[Damage] = None  # the first
    locked: bool = False  # a thread held its mutex


def walk_links(memory: Memory, head: int, link_offset: int = 0) -> Chain:
    """A link is (prior, next, owner). Past a break, the rest is recovered by walking back from the head."""
    forward = _follow(memory, head, link_offset, forwards=True)
    if forward.damage is None:
        return forward
    seen, backward = set(forward.elements), _follow(memory, head, link_offset, forwards=False)
    rest = [element for element in reversed(backward.elements) if element not in seen]
    return Chain(forward.elements + rest, forward.damage)


def _follow(memory: Memory, head: int, link_offset: int, forwards: bool) -> Chain:
    elements: List[int] = []
    seen: Set[int] = set()
    damage = None
    previous, head_links = head, memory.words(head, 2)
    link = head_links[forwards]

    def broken(address: int, problem: str, loops: bool = False) -> Damage:
        first = damage or Damage(address, problem, elements[-1] if elements else 0)
        return first._replace(loops=loops)

    while link != head:
        if link in seen or len(elements) >= MOST_ELEMENTS:
            return Chain(
                elements,
                broken(previous, f"ll_next leads back to {link:#x}, so the list never ends", loops=True),
            )
        try:
            words = memory.words(link, 3)
        except NotCaptured:
            raise
        except Unreadable:
            return Chain(elements, broken(previous, f"ll_next is {link:#x}, where nothing is mapped"))
        back, owner_fits = words[not forwards], words[2] == link - link_offset
        if back != previous and not owner_fits:
            return Chain(elements, broken(previous, f"ll_next is {link:#x}, which is no link of this list"))
        if back != previous:
            damage = broken(link, f"ll_prior is {back:#x}, but the link before it is {previous:#x}")
        elif not owner_fits:
            damage = broken(
                link, f"ll_struct is {words[2]:#x}, but the link is part of {link - link_offset:#x}"
            )
        seen.add(link)
        elements.append(link - link_offset)
        previous, link = link, words[forwards]
    if head_links[not forwards] != previous:
        damage = broken(
            head, f"the head's ll_prior is {head_links[0]:#x}, but the last link is {previous:#x}"
        )
    return Chain(elements, damage)


def walk_slots(container: Record) -> Chain:
    """Every slot in use, in the order of their `next` indices as far as those hold."""
    memory, room, stated = container.memory, container.number("max"), container.number("num")
    locked = bool(container.number("mutex.__data.__lock", 0))
    slot_type = container.type.field("slots").type.target
    base, unpack = container.number("slots"), Unpacker(slot_type, ("pItem", "next", "prev"))
    if not 0 <= room <= MOST_ELEMENTS:
        return Chain([], Damage(container.address, f"max is {room:,}", 0), locked)
    try:
        data = memory.read(base, room * slot_type.size)
    except NotCaptured:
        raise
    except Unreadable:
        return Chain(
            [], Damage(container.address, f"slots is {base:#x}, which does not hold {room:,}", 0), locked
        )
    slots = [unpack(data[start : start + slot_type.size]) for start in range(0, len(data), slot_type.size)]
    pointer_offset = slot_type.field("pItem").type.target.field("ptr").offset
    elements: List[int] = []
    damages = []

    def broken(index: int, problem: str, loops: bool = False) -> None:
        damages.append(Damage(base + index * slot_type.size, problem, elements[-1] if elements else 0, loops))

    def take(index: int) -> None:
        try:
            elements.append(memory.word(slots[index][0] + pointer_offset))
        except NotCaptured:
            raise
        except Unreadable:
            broken(index, f"pItem of slot {index} is {slots[index][0]:#x}, where nothing is mapped")

    seen: Set[int] = set()
    # Slot 0 is the head. Torque leaves its `prev` stale.
    previous, index = 0, slots[0][1] if slots else 0
    while index:
        if not 0 < index < room or index in seen or not slots[index][0]:
            why = "was passed already" if index in seen else "is not in use"
            broken(previous, f"next of slot {previous} is {index}, which {why}", loops=index in seen)
            break
        if slots[index][2] != previous:
            broken(index, f"prev of slot {index} is {slots[index][2]}, but slot {previous} comes before it")
        take(index)
        seen.add(index)
        previous, index = index, slots[index][1]
    for index, slot in enumerate(slots):
        if slot[0] and index not in seen:
            broken(index, f"slot {index} is in use, but no slot leads to it")
            take(index)
    if len(elements) != stated:
        damages.append(
            Damage(container.address, f"num is {stated:,}, but {len(elements):,} slots are in use", 0)
        )
    return Chain(elements, damages[0] if damages else None, locked)
