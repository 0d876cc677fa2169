"""What the marking learns: the paths that own blocks, and the kinds of block at the end of each."""

import contextlib
from typing import Callable, Dict, Iterable, List, NamedTuple, Optional, TypeVar

from gdbext.base.errors import Incomplete
from gdbext.cdata.types import Type
from gdbext.heap.kernel.tables import HAS_HEADER, IS_EXACT, IS_TEXT, Scan, Tables
from gdbext.heap.naming.hints import Magic, Signs

T = TypeVar("T")

DEEPEST_PATH = 24


class Path:
    """A tree of steps such as `job_list`, `[*]` and `->details`."""

    def __init__(self, parent: Optional["Path"], step: str) -> None:
        self.step = step
        self.depth: int = parent.depth + 1 if parent else 0
        self.root: Path = parent.root if parent and parent.depth else self
        self.text: str = (parent.text if parent else "") + step
        self.children: Dict[str, Path] = {}

    def child(self, step: str) -> "Path":
        if not step or self.depth >= DEEPEST_PATH:
            return self
        if step not in self.children:
            self.children[step] = Path(self, step)
        return self.children[step]


class Kind(NamedTuple):
    """What a block is taken for."""

    name: str
    evidence: str
    guess: bool = False
    type: Optional[Type] = None
    is_array: bool = False
    holder: str = ""  # its own type's name, or that of the nearest typed object above it
    place: str = ""  # for one with no type, the field or global that it hangs from


class Node(NamedTuple):
    """The blocks of one kind at one path. Their pointers lead on alike."""

    path: Path
    kind: Kind
    scan: Scan  # its `node` numbers this node
    parent: Optional["Node"]  # None for a root, and for the first block of a leak
    is_lost: bool
    is_root: bool = False  # memory outside the heap, or a register
    size: int = 0


class Shape(NamedTuple):
    signs: Signs
    header: int  # its bytes
    pointers: int  # for a lost block, a bit for each of its first words that points at a block


class Cell(NamedTuple):
    """The blocks of one node that have one shape. Each block is labelled with its cell."""

    node: Node
    shape: Optional[Shape]  # None for roots and idle blocks
    leads_leak: bool = False


def read_shape(tables: Tables, number: int, pool_names: Dict[int, str]) -> Shape:
    size, code, traits = tables.shape(number)
    magic = traits >> 8 & 0xFF
    signs = Signs(
        size=size,
        size_is_exact=bool(traits & IS_EXACT),
        magic=Magic(*tables.magics[magic - 1]) if magic else None,
        code=code,
        code_offset=(traits >> 16 & 0xFF) * tables.word,
        is_text=bool(traits & IS_TEXT),
        pool=pool_names.get(traits & 0xFF, ""),
    )
    return Shape(signs, 2 * tables.header_integer if traits & HAS_HEADER else 0, traits >> 32)


def asked(question: Callable[[], Optional[T]]) -> Optional[T]:
    """An answer from a daemon's hints, which may lack the debug info to give one."""
    with contextlib.suppress(Incomplete):
        return question()
    return None


def listed(question: Callable[[], Iterable[T]]) -> List[T]:
    return asked(lambda: list(question())) or []
