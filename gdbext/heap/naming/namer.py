"""Deciding what the target of a pointer is, from the pointer's type and the target's signs."""

import os
import re
from typing import Dict, List, NamedTuple, Optional, Tuple

from gdbext.base import units
from gdbext.cdata import cxx_names, layouts
from gdbext.cdata.layouts import Member, display_name, is_character, is_record
from gdbext.cdata.types import Type
from gdbext.heap.glibc.blocks import Blocks
from gdbext.heap.kernel.tables import Scan
from gdbext.heap.naming import cxx_classes, std_steps
from gdbext.heap.naming.hints import (
    BORROWED_ELEMENT,
    BORROWS,
    ELEMENT,
    LINK,
    OWNS,
    HeapHints,
    Identity,
    Pointer,
    Signs,
)
from gdbext.heap.naming.paths import Kind, Node, Path, Shape, asked
from gdbext.heap.naming.scans import ARRAY_OF_WORDS, scan_for
from gdbext.libc import malloc_sizes

# Pointers are followed level by level, so that the surest claim to a block comes first.
TYPED, UNTYPED, DOUBTFUL = range(3)
_MOST_UNTYPED_STEPS = 4
_ROUNDED_FROM = 16384
_LOOKS_RIGHT = 5  # a rank: text for a `char *`, or the very size of its type


class Claim(NamedTuple):
    """What one word says of the block that it points into."""

    step: str
    place: str  # the field or global; "" for a word with no type
    expected: Optional[Type]
    level: int
    role: str = OWNS
    member: Optional[Member] = None


class Example(NamedTuple):
    """One pointer of the kind that is being judged."""

    start: int  # of the payload or global that holds it
    address: int


class Verdict(NamedTuple):
    path: Path
    kind: Kind
    scan: Scan
    level: int


def fits(type_: Type, signs: Signs) -> bool:
    return type_.size <= (signs.size if signs.size < _ROUNDED_FROM else signs.size * 5 // 4)


def slack(signs: Signs, word: int) -> int:
    """How far the size asked for may lie below the size shown."""
    return 0 if signs.size_is_exact else malloc_sizes.most_padding(signs.size, word)


class Namer:
    def __init__(self, blocks: Blocks, hints: HeapHints) -> None:
        self._hints, target = hints, blocks.target
        self.std = std_steps.StdSteps(blocks) if std_steps.is_used_by(target) else None
        self._word = target.arch.word
        self._classes = cxx_classes.Classes(target)
        self._pointers: Dict[Tuple[int, int], List[Tuple[Claim, bool]]] = {}
        self._scans: Dict[Tuple[Optional[Type], bool, int], Scan] = {}

    def follow(
        self,
        node: Node,
        slot: int,
        shape: Shape,
        interior: bool,
        example: Example,
        variant: Optional[Identity],
    ) -> Verdict:
        claim = self._best_claim(node, slot, shape.signs, interior)
        if variant and claim.expected and claim.expected.canonical_name != variant.type.canonical_name:
            variant = None
        identity = variant or self.identify(shape.signs, claim.expected)
        std = None if claim.place or claim.member else self.std
        way = std.way(node, *example) if std else None
        # What a string has not written is stale. In an array, one word speaks for all, so it cannot be told.
        if std and not node.scan.stride and std.layouts.is_string_buffer(example.address, example.start):
            claim = claim._replace(level=DOUBTFUL)
        if way and (interior or identity) and way.name:  # a link back to the container, or one of a lookalike
            way = None
        if identity:
            kind = kind_of(identity)
        elif claim.expected:
            kind = self._typed(claim.expected, claim.place, shape.signs, node.kind)
        else:
            place = claim.place or node.kind.place or ("" if node.is_root else node.kind.holder)
            kind = untyped(shape, place, node.kind.holder)
        if way:
            return self._through_container(node, way, kind, shape, identity, claim.level)
        is_named = claim.place or (node.is_root and node.kind.place)
        is_sure = identity and not identity.guess and claim.level == UNTYPED and is_named
        path = self._path(node, claim, kind, shape.signs.size)
        return Verdict(path, kind, self.scan(kind, shape, identity), TYPED if is_sure else claim.level)

    def _through_container(
        self,
        node: Node,
        way: std_steps.Way,
        kind: Kind,
        shape: Shape,
        identity: Optional[Identity],
        level: int,
    ) -> Verdict:
        if way.name:
            kind = kind._replace(
                name=way.name + f" in {kind.place}" * bool(kind.place), evidence="its container's layout"
            )
        is_array = way.name in (std_steps.ELEMENTS, std_steps.BUCKETS)
        scan = ARRAY_OF_WORDS if is_array else self.scan(kind, shape, identity)
        above: Optional[Node] = node if way.step and (way.name or kind.type) else None
        while above and not (above.kind.name == kind.name and (kind.type or above.path.step == way.step)):
            above = above.parent  # a structure that holds its own kind is one path
        return Verdict(above.path if above else node.path.child(way.step), kind, scan, level)

    def identify(self, signs: Signs, expected: Optional[Type]) -> Optional[Identity]:
        identity = asked(lambda: self._hints.identify(signs, expected))
        if identity is None and signs.code and not signs.code_offset:
            identity = self._classes.by_vtable(signs.code)
            # An object whose first member has the vtable is larger than that member's class.
            if identity and expected and is_record(expected) and expected.size > identity.type.size > 0:
                return None
        return identity

    def scan(self, kind: Kind, shape: Shape, identity: Optional[Identity]) -> Scan:
        word = self._word
        key = kind.type, kind.is_array, 0 if kind.type and kind.type.size else shape.signs.size
        if key not in self._scans:
            self._scans[key] = scan_for(*key, word)
        scan = self._scans[key]._replace(header=shape.header // word)
        if identity and identity.chain:
            head, data, following = (offset // word for offset in identity.chain)
            scan = scan._replace(chain_head=head + 1, chain_data=data, chain_next=following)
        return scan._replace(live=identity.live_bytes // word) if identity else scan

    def claims(self, node: Node, slot: int) -> List[Tuple[Claim, bool]]:
        """Several in a union. With each, whether it may point inside its target."""
        key = node.scan.node, slot
        if key not in self._pointers:
            self._pointers[key] = self._claims(node, slot)
        return self._pointers[key]

    def _best_claim(self, node: Node, slot: int, signs: Signs, interior: bool) -> Claim:
        ranked: List[Tuple[int, Claim]] = []
        for claim, may_be_interior in self.claims(node, slot):
            expected = claim.expected
            if interior and not may_be_interior:
                claim, rank = claim._replace(expected=None, level=DOUBTFUL), 0
            elif expected is None or not fits(expected, signs):
                claim, rank = (
                    claim._replace(expected=None, level=max(claim.level, UNTYPED)),
                    DOUBTFUL - claim.level,
                )
            elif is_character(expected):
                rank = 6 if signs.is_text else 3
            else:
                rank = 5 if signs.size - expected.size <= slack(signs, self._word) else 4
            ranked.append((rank, claim))
        top, best = max(ranked, key=lambda pair: pair[0])
        pointers = [
            (rank, claim) for rank, claim in ranked if claim.member and claim.member.type.kind == "pointer"
        ]
        rivals = [claim for rank, claim in pointers if rank == top or top < _LOOKS_RIGHT]
        return _of_any_member(best, rivals, slot * self._word) if rivals[1:] else best

    def _claims(self, node: Node, slot: int) -> List[Tuple[Claim, bool]]:
        type_, scan, offset = node.kind.type, node.scan, slot * self._word
        if slot > scan.span:
            told = asked(lambda: self._hints.pointer(type_, "[*]"))
            return [self._claim("[*]", f"the elements of a {node.kind.name}", None, told or Pointer())]
        members = layouts.members_at(type_, offset) if type_ and type_.size and slot < scan.span else []
        if members and (
            node.kind.is_array or type_ is None or offset < type_.size or layouts.is_open_ended(type_)
        ):
            return [self._member_claim(node, member) for member in members]
        if slot == scan.span or (node.is_root and scan.span == 1 and not scan.stride):
            step = ""
        else:
            step = "[*]" if scan.stride else f"{'' if node.is_root else '->'}+{offset:#x}"
        told = None
        if node.is_root and not step:
            told = asked(lambda: self._hints.pointer(None, node.path.text))
        if told:
            return [self._claim(step, node.path.text, None, told)]
        holds_numbers = type_ is not None and type_.kind in ("integer", "float")
        return [(Claim(step, "", None, DOUBTFUL if holds_numbers else UNTYPED), False)]

    def _member_claim(self, node: Node, member: Member) -> Tuple[Claim, bool]:
        type_, field = node.kind.type, member.path.lstrip(".")
        assert type_ is not None
        if node.is_root:
            step = member.path
            owner, field, place = None, node.path.text + step, node.path.text + step
        else:
            step = f"[*]{member.path}" if node.kind.is_array else f"->{field}"
            owner, place = (
                type_,
                f"{node.kind.holder}.{field}" if is_record(type_) else f"{node.kind.place}[*]",
            )
        told = asked(lambda: self._hints.pointer(owner, field)) or self._classes.pointer(owner, member)
        if member.type.kind != "pointer" and not told:
            return Claim(cxx_names.tidy(step), cxx_names.tidy(place), None, DOUBTFUL, member=member), False
        if told and told.role not in (OWNS, BORROWS) and "_M_" not in step:
            step = step[: max(step.rfind("."), step.rfind("->"), 0)]
        step = cxx_names.tidy(step) + ("[*]" if told and told.role in (ELEMENT, BORROWED_ELEMENT) else "")
        declared = member.type.target if member.type.kind == "pointer" else None
        claim, may_be_interior = self._claim(step, cxx_names.tidy(place), declared, told or Pointer())
        if not told and (layouts.looks_backward(member) or layouts.looks_like_cursor(member)):
            claim = claim._replace(level=UNTYPED)
        return claim._replace(member=member), may_be_interior

    def _claim(self, step: str, place: str, declared: Optional[Type], told: Pointer) -> Tuple[Claim, bool]:
        expected = told.target or declared
        if expected and expected.kind in ("void", "function", "other"):
            expected = None
        level = DOUBTFUL if told.role in (BORROWS, BORROWED_ELEMENT) else TYPED if expected else UNTYPED
        return Claim(step, place, expected, level, told.role), told.interior

    def _typed(self, type_: Type, place: str, signs: Signs, above: Kind) -> Kind:
        name, evidence = cxx_names.short(display_name(type_)), f"type of {place}"
        if type_.kind == "pointer" and std_steps.is_part(name):
            return Kind(
                f"{std_steps.BUCKETS} in {place}", evidence, above.guess, type_, True, above.holder, place
            )
        if is_record(type_):
            if signs.size >= type_.size + 4 * self._word and layouts.is_bare_link(type_, self._word):
                name = f"object that starts with a {name}"
                return Kind(name, evidence, above.guess, type_, False, name)
            is_array = self._holds_several(type_, signs)
            return Kind(name + "[]" * is_array, evidence, above.guess, type_, is_array, name)
        if name == "char" and signs.size <= (_ROUNDED_FROM - 1 if signs.is_text else 64):
            name = "string"
        elif type_.kind != "array":
            name += "[]"
        return Kind(f"{name} in {place}", evidence, above.guess, type_, True, above.holder, place)

    def _holds_several(self, type_: Type, signs: Signs) -> bool:
        if not type_.size or signs.size < 2 * type_.size or layouts.is_open_ended(type_):
            return False
        if signs.size >= _ROUNDED_FROM:
            return True
        spare = slack(signs, self._word)
        return signs.size % type_.size <= spare and signs.size - spare > type_.size

    def _path(self, node: Node, claim: Claim, kind: Kind, size: int) -> Path:
        """A list or a tree is one path, however long it is."""
        if claim.role == LINK or not claim.step:
            return node.path.child(claim.step)
        above: Optional[Node] = node
        untyped_steps = 0
        while above and not above.is_root:
            if _is_alike(above, kind, size):
                return above.path
            untyped_steps += above.kind.type is None and not std_steps.is_part(above.kind.name)
            above = above.parent
        return (
            node.path
            if kind.type is None and untyped_steps >= _MOST_UNTYPED_STEPS
            else node.path.child(claim.step)
        )


def _of_any_member(best: Claim, rivals: List[Claim], offset: int) -> Claim:
    """Nothing tells which member of a union is in use, so the step ends at the union."""

    def shared(texts: List[str]) -> str:
        return re.sub(r"(\.|->)?\w*$", "", os.path.commonprefix(texts), count=1)  # noqa: RUF071

    types = {claim.expected and claim.expected.canonical_name for claim in rivals}
    expected = best.expected if len(types) == 1 else None
    return Claim(
        shared([claim.step for claim in rivals]) or f"->+{offset:#x}",
        shared([claim.place for claim in rivals]),
        expected,
        max(min(claim.level for claim in rivals), TYPED if expected else UNTYPED),
        member=best.member,
    )


def _is_alike(node: Node, kind: Kind, size: int) -> bool:
    if kind.type is None:
        return node.kind.type is None and node.size == size
    return is_record(kind.type) and node.kind.name == kind.name


def kind_of(identity: Identity) -> Kind:
    name = cxx_names.short(display_name(identity.type))
    return Kind(
        name, identity.evidence, identity.guess, identity.type, not is_record(identity.type), name, ""
    )


def untyped(shape: Shape, place: str, holder: str) -> Kind:
    signs = shape.signs
    is_string = signs.is_text and not shape.pointers
    if place:
        name = f"{'string' if is_string else 'data'} in {place}"
        return Kind(name, "no type; named after its owner", holder=holder, place=place)
    if is_string:
        return Kind("string", "it holds text")
    return Kind(f"{signs.pool} slot" if signs.pool else f"block of {_size_class(signs.size)}", "size only")


def _size_class(size: int) -> str:
    if size < _ROUNDED_FROM:
        return f"{size:,} bytes"
    return f"{units.size(size)} to {units.size(size + (1 << size.bit_length() - 3))}"
