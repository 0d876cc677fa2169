"""The shortest way from a root to a block, and how to write it in C."""

import itertools
import re
from typing import Collection, Dict, Iterator, List, NamedTuple, Optional, Tuple

from gdbext.cdata import cxx_names, layouts
from gdbext.cdata.layouts import Member
from gdbext.cdata.types import Type
from gdbext.heap.kernel.tables import VISITED, reserve
from gdbext.heap.naming.paths import Kind
from gdbext.heap.naming.std_layouts import StdLayouts, node_container
from gdbext.heap.reach.marking import OFF_MEMORY, Marking
from gdbext.heap.reach.roots import Root

_MOST_REPEATS = 8  # of one step, before it is counted instead of written out
_LONGEST_EXPRESSION = 2000
_C_TYPE = re.compile(r"(struct |union |unsigned )?\w+[ *]*", re.ASCII)
_VARIABLE = re.compile(r"[A-Za-z_][\w:]*", re.ASCII)


class Hop(NamedTuple):
    """One pointer."""

    holder: int  # its index in the table: of a block, or of a root
    address: int
    value: int
    element: Optional[int]  # its place on the holder's chain, if it is no word of the holder itself


class Step(NamedTuple):
    text: str  # as in `->next`; the first is a root's name
    repeats: int
    leads_to: int


class Route(NamedTuple):
    steps: List[Step]
    expression: str  # gdb evaluates it to the last pointer

    @property
    def text(self) -> str:
        return "".join(
            step.text * step.repeats if step.repeats <= _MOST_REPEATS else f"({step.text}){{{step.repeats}}}"
            for step in self.steps
        )


def shortest(marking: Marking, index: int) -> Optional[Route]:
    """From a global if there is a way, else from a local variable, else from any root. None if it is lost."""
    hops = _hops(marking, index)
    if not hops:
        return None
    builder = ExpressionBuilder(marking)
    steps: List[Step] = []
    for text, alike in itertools.groupby(hops, builder.step):
        run = list(alike)
        if text or not steps:
            steps.append(Step(text, len(run), run[-1].value))
        else:
            steps[-1] = steps[-1]._replace(leads_to=run[-1].value)
        if len(run) > _MOST_REPEATS:
            builder.skip_to(run[-1].value)
        else:
            for hop in run:
                builder.follow(hop)
    return Route([_with_key(marking, step) for step in steps], builder.expression)


def _with_key(marking: Marking, step: Step) -> Step:
    container = _container_at(marking, step.leads_to)
    key = (
        StdLayouts(marking.blocks).key(step.leads_to, container) if container and step.repeats == 1 else None
    )
    return step if key is None else step._replace(text=cxx_names.with_key(step.text, key))


def _container_at(marking: Marking, address: int) -> str:
    """If a node of one of libstdc++'s is there."""
    index = marking.blocks.index_of(address)
    return "" if index is None else node_container(marking.cell_of(index).node.kind.name)


def lineages(marking: Marking, indices: Collection[int]) -> Dict[int, List[int]]:
    """For each block that is not lost: itself, those that lead to it, and last a root."""
    tables, found = marking.blocks.tables, {}
    parents = reserve(4 * tables.total).cast("I")
    with marking.visiting(parents):
        for first, last in zip([tables.count, *marking.root_tiers], marking.root_tiers):
            if not all(tables.labels[index] & VISITED for index in indices):
                marking.visit(range(first, last))
        for index in (index for index in indices if tables.labels[index] & VISITED):
            found[index] = lineage = [index]
            while lineage[-1] < tables.count:
                lineage.append(parents[lineage[-1]])
    return found


def _hops(marking: Marking, index: int) -> List[Hop]:
    lineage = lineages(marking, [index]).get(index, [])[::-1]
    return [
        next(hop for target, hop in pointers_of(marking, parent) if target == child)
        for parent, child in zip(lineage, lineage[1:])
    ]


def pointers_of(marking: Marking, index: int) -> Iterator[Tuple[int, Hop]]:
    """Those that count, each with the index of its target."""
    tables, scan, element = marking.blocks.tables, marking.cell_of(index).node.scan, 0
    for target, value, is_chained, position, link, _ in marking.blocks.kernel.pointers(index, scan):
        if is_chained:
            yield target, Hop(index, link + scan.chain_data * tables.word, value, element)
            element += 1
        else:
            yield (
                target,
                Hop(index, tables.starts[index] + (scan.header + position) * tables.word, value, None),
            )


def _pointer_at(type_: Optional[Type], offset: int) -> Optional[Member]:
    """Where its bytes are those of one pointer, past which `type_` goes on."""
    if type_ is None or not type_.size or (offset >= type_.size and not layouts.is_open_ended(type_)):
        return None
    members = layouts.members_at(type_, offset, exact=True)
    return next((member for member in members if member.type.kind == "pointer"), None)


def _selector(type_: Optional[Type], is_array: bool, offset: int) -> Tuple[str, Optional[Member]]:
    """What follows a pointer to `type_` to reach the pointer at `offset`."""
    index, offset = divmod(offset, type_.size) if type_ and type_.size and is_array else (None, offset)
    member = _pointer_at(type_, offset)
    if member is None:
        return "", None
    is_field = index is None and member.path.startswith(".")
    return f"->{member.path[1:]}" if is_field else f"[{index or 0}]{member.path}", member


class ExpressionBuilder:
    """Builds the expression hop by hop, with a cast wherever the declared type does not lead on."""

    def __init__(self, marking: Marking) -> None:
        self._marking = marking
        self._tables = marking.blocks.tables
        self.expression = ""
        self._value = 0
        self._pointee: Optional[Type] = None

    def _root(self, hop: Hop) -> Optional[Root]:
        return (
            self._marking.roots[hop.holder - self._tables.count] if hop.holder >= self._tables.count else None
        )

    def _payload(self, hop: Hop) -> int:
        header = self._marking.cell_of(hop.holder).node.scan.header
        return self._tables.starts[hop.holder] + header * self._tables.word

    def step(self, hop: Hop) -> str:
        """For people: no casts, and none of a library's own members."""
        root, offset, kind = (
            self._root(hop),
            hop.address - self._payload(hop),
            self._marking.cell_of(hop.holder).node.kind,
        )
        if hop.element is not None:
            return f"[{hop.element}]"
        node, std = self._marking.cell_of(hop.holder).node, self._marking.namer.std
        index = self._marking.blocks.index_of(hop.value)
        if (
            index
            and _container_at(self._marking, hop.value)
            and self._marking.cell_of(index).node.path is node.path
        ):
            return ""  # one of a container's own links
        is_untyped = not (kind.type and kind.type.size) and (root is None or root.is_variable)
        way = std.way(node, self._payload(hop), hop.address) if std and is_untyped else None
        if way and way.step:
            return (root.name if root else "") + way.step
        if root:
            member = _pointer_at(root.type, offset)
            return root.name + (
                cxx_names.tidy(member.path) if member else f"+{offset:#x}" * bool(root.is_variable and offset)
            )
        text, member = _selector(kind.type, kind.is_array, offset)
        return cxx_names.tidy(text) or text if member else f"->+{offset:#x}"

    def skip_to(self, value: int) -> None:
        self.expression, self._value, self._pointee = f"{value:#x}", value, None

    def follow(self, hop: Hop) -> None:
        if len(self.expression) > _LONGEST_EXPRESSION:
            self.skip_to(self._value)
        root = self._root(hop)
        if hop.element is not None:
            self.expression, member = self._along_chain(hop, hop.element), None
        else:
            self.expression, member = self._from_root(root, hop) if root else self._from_block(hop)
        self._value, self._pointee = hop.value, member.type.target if member else None

    def _along_chain(self, hop: Hop, element: int) -> str:
        scan, word = self._marking.cell_of(hop.holder).node.scan, self._tables.word
        offsets = [scan.chain_head - 1, *[scan.chain_next] * min(element, _MOST_REPEATS), scan.chain_data]
        expression, pointee = self.expression, self._pointee
        for offset in offsets:
            text, member = _selector(pointee, False, offset * word)
            if member is None or element > _MOST_REPEATS or self._value != self._payload(hop):
                return f"((void **){hop.address:#x})[0]"
            expression, pointee = expression + text, member.type.target
        return expression

    def _from_root(self, root: Root, hop: Hop) -> Tuple[str, Optional[Member]]:
        offset = hop.address - self._payload(hop)
        # A local variable's name means something only in its own thread, and a thread-local's differs in each.
        is_global = self._marking.blocks.target.modules.at(hop.address) and _VARIABLE.fullmatch(root.name)
        member = _pointer_at(root.type, offset)
        if is_global and member:
            return root.name + member.path, member
        if hop.address >= OFF_MEMORY:
            return f"((void *){hop.value:#x})", None
        return f"((void **){hop.address:#x})[0]", None

    def _from_block(self, hop: Hop) -> Tuple[str, Optional[Member]]:
        payload, kind = self._payload(hop), self._marking.cell_of(hop.holder).node.kind
        base, pointee, type_ = self.expression, self._pointee, kind.type
        if self._value != payload:
            base, pointee = (
                f"((char *){base} {'-' if self._value > payload else '+'} {abs(self._value - payload)})",
                None,
            )
        if type_ and pointee and self._serves(pointee, kind, hop.address - payload):
            type_ = pointee
        elif type_:
            # A daemon's folder makes up types, and a frame of C code cannot cast to a C++ class.
            can_cast = type_.size and _C_TYPE.fullmatch(type_.name)
            type_ = self._marking.blocks.target.types.find_type(type_.name) if can_cast else None
        text, member = _selector(type_, kind.is_array, hop.address - payload)
        if type_ is None or member is None:
            return f"((void **){base})[{(hop.address - payload) // self._tables.word}]", None
        return (base if type_ is pointee else f"(({type_.name} *){base})") + text, member

    def _serves(self, declared: Type, kind: Kind, offset: int) -> bool:
        """It is the block's type, or a base class with the same field."""
        if kind.type is None or not declared.size:
            return False
        ours, theirs = (_selector(type_, kind.is_array, offset)[0] for type_ in (kind.type, declared))
        return ours == theirs != ""
