"""What a daemon's folder can tell the heap analysis.

Every answer is optional. One that raises `Incomplete`, as `Target.type` does on a stripped build, counts as
no answer.
"""

from typing import TYPE_CHECKING, Iterable, NamedTuple, Optional, Sequence, Tuple

from gdbext.cdata.types import Type
from gdbext.heap.glibc.pools import Pool

if TYPE_CHECKING:
    from gdbext.heap.glibc.blocks import Blocks

# What a pointer means for the owner of its target.
OWNS = "owns"
BORROWS = "borrows"  # followed only once every owning pointer has been
LINK = "link"  # a container's plumbing, such as `head` or `next`; it adds no step to an owner's path
ELEMENT = "element"  # from a container's plumbing to its contents; written `[*]`
BORROWED_ELEMENT = "borrowed element"  # the same, in a container that does not own them
# What a daemon does with a pointer, besides OWNS: it frees the block, and nothing else may.
FOLLOWS = "follows"  # it reads through the pointer whenever that is not NULL
KEEPS_STALE = "keeps stale"  # it leaves the pointer behind, and never reads through it


class Header(NamedTuple):
    """Two integers that a malloc wrapper puts before the payload: a constant, and the size asked for."""

    magic: int
    integer_size: int


class Magic(NamedTuple):
    """A 32-bit constant at a fixed offset of a payload. The offset is a multiple of 4."""

    offset: int
    value: int


class Signs(NamedTuple):
    """What a block shows of itself. Blocks with equal signs are judged together."""

    size: int  # of the payload; rounded down above 16 KiB
    size_is_exact: bool  # it is the size asked for, known from a header or a pool
    magic: Optional[Magic]
    code: int  # its first pointer to a function, or a first word that points into an object file; else 0
    code_offset: int
    is_text: bool
    pool: str  # the name of the pool that it is a slot of, or ""


class Chain(NamedTuple):
    """Nodes that live inside other blocks. Only those on the chain count. All three are offsets."""

    head: int  # in the container
    data: int  # in a node
    next: int


class Identity(NamedTuple):
    """What a block is. `opaque(name)` serves as the type where only a name is known."""

    type: Type
    evidence: str  # such as "magic 0xf0b7392c"
    guess: bool = False
    live_bytes: int = 0  # if given, words past this many bytes are stale and keep nothing alive
    chain: Optional[Chain] = None  # its elements are asked about as the field "[*]"


class Pointer(NamedTuple):
    """What a pointer really points at."""

    target: Optional[Type] = None  # None keeps the declared type
    role: str = OWNS
    interior: bool = False  # it lands inside a `target` that starts its block, as in an intrusive list


class Place(NamedTuple):
    """Where a pointer lies."""

    record: Optional[Type]  # the innermost struct around it; None for a global, or in a bare array
    field: str  # else the global, or what the array hangs from with `[*]`. `[*]` for a container's element
    target: Optional[Type]
    role: str
    above: Sequence[Type] = ()  # of the blocks on the way from a global to it, nearest first


class Spare(NamedTuple):
    """Blocks in a cache of the daemon's own: never leaks, and their stale contents keep nothing alive."""

    name: str
    addresses: Iterable[int]


class Anchor(NamedTuple):
    """An object that is alive and of a known type, though no typed global leads to it."""

    name: str
    type: Type
    address: int


class HeapHints:
    """The default knows nothing, which suits any program."""

    def header(self) -> Optional[Header]:
        return None

    def magics(self) -> Sequence[Magic]:
        """Those that `identify` wants to see in `Signs.magic`."""
        return ()

    def pools(self, blocks: "Blocks") -> Iterable[Pool]:
        return ()

    def spares(self, blocks: "Blocks") -> Iterable[Spare]:
        return ()

    def anchors(self, blocks: "Blocks") -> Iterable[Anchor]:
        return ()

    def variants(self, blocks: "Blocks") -> Iterable[Tuple[int, Identity]]:
        """By address, the blocks whose tags choose a member of a union, each with a type that has only that."""
        return ()

    def first_owners(self) -> Sequence[str]:
        """Globals that claim all they reach, one after the other, before any other root is followed."""
        return ()

    def pointer(self, owner: Optional[Type], field: str) -> Optional[Pointer]:
        """For `void *`, containers and back pointers.

        `field` is a dotted path in `owner`, with `[*]` for any index, as in `ji_wattr[*].at_val.at_str`.
        For a global, `owner` is None and the path starts with its name, as in `svr_alljobs.ll_next`.
        """
        return None

    def identify(self, signs: Signs, expected: Optional[Type]) -> Optional[Identity]:
        """Name a block by its signs. `expected` is what the pointer to it says, if there is one."""
        return None

    def use(self, place: Place) -> Optional[str]:
        """OWNS, FOLLOWS or KEEPS_STALE. It decides how grave a dangling pointer is."""
        return None

    def knows_uses(self) -> bool:
        """Whether `use` names all that matter, so that any other stale pointer is not worth a note."""
        return False

    def contradicts(self, signs: Signs, expected: Type) -> bool:
        """Whether a block that shows these signs cannot be of that type."""
        return False

    def is_changing(self) -> str:
        """Why its records may be halfway through a change, as in `thread 42 holds the job write lock`."""
        return ""

    def inspect(self, address: int, size: int) -> Optional[Identity]:
        """Name a lost payload that nothing else names, by reading it.

        It is asked about one block for all that have the same signs, and pointers in the same words.
        """
        return None


def opaque(name: str) -> Type:
    """A type of which only the name is known."""
    return Type("struct", name, 0)
