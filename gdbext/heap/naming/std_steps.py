"""Words for the steps through libstdc++'s containers, where no debug info gives any."""

from typing import NamedTuple, Optional

from gdbext.heap.glibc.blocks import Blocks
from gdbext.heap.naming.paths import Node
from gdbext.heap.naming.std_layouts import HASH_MAP, LIST, NODES, VECTOR, StdLayouts, node_container
from gdbext.target.target import Target

ELEMENTS, BUCKETS = "std::vector's elements", "std::unordered_map's buckets"


class Way(NamedTuple):
    step: str  # "" for a container's own link
    name: str = ""  # of its target, if that is a part of the container


def is_used_by(target: Target) -> bool:
    program = target.modules.executable
    return bool(target.modules.named("libstdc++") or (program and program.symbol("__cxa_throw")))


def is_part(name: str) -> bool:
    return name.startswith((ELEMENTS, BUCKETS)) or bool(node_container(name))


class StdSteps:
    def __init__(self, blocks: Blocks) -> None:
        self.layouts, self._memory, self._word = StdLayouts(blocks), blocks.target.memory, blocks.layout.word

    def way(self, node: Node, start: int, pointer: int) -> Optional[Way]:
        """For the pointer at that address, in a block or global of `node` that begins at `start`."""
        name, offset = node.kind.name, pointer - start
        if name.startswith(BUCKETS):
            return Way("", NODES[HASH_MAP][0])
        own = node_container(name)
        if own and offset < NODES[own][1] * self._word:
            return Way("", NODES[own][0])
        found = self.layouts.around(pointer)
        if found is None or found.address < start:
            return Way(self._member(own, start, offset)) if own else None
        offset = found.address - start
        if own:
            step = f"{self._member(own, start, offset)}({found.kind})"
        elif node.scan.stride:
            step = f"[*]({found.kind})"
        elif node.is_root:
            step = f"({found.kind}{f' +{offset:#x}' * bool(offset)})"
        else:
            step = f"->({found.kind} +{offset:#x})"
        if found.kind in NODES:
            is_buckets = found.kind == HASH_MAP and pointer == found.address
            return Way(f"{step}[*]", BUCKETS if is_buckets else NODES[found.kind][0])
        return Way(step, ELEMENTS if found.kind == VECTOR else "")

    def _member(self, container: str, node: int, offset: int) -> str:
        """As in the source, where the key is a string, whose size is known."""
        offset -= NODES[container][1] * self._word
        key = container != LIST and self.layouts.string(node + NODES[container][1] * self._word)
        if not key:
            return f".+{offset:#x}" * bool(offset) or ".value"
        member, offset = (
            (".first", offset) if offset < key.object_bytes else (".second", offset - key.object_bytes)
        )
        return member + f"+{offset:#x}" * bool(offset)
