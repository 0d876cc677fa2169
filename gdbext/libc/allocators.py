"""Where the functions that allocate are."""

from typing import Dict, NamedTuple, Sequence

from gdbext.base.errors import Incomplete
from gdbext.elf.modules import Module
from gdbext.target.target import Target


class Allocator(NamedTuple):
    name: str
    factors: Sequence[int]  # the arguments whose product is the size
    stores_result: bool = False  # through its first argument


_ALLOCATORS = (
    Allocator("malloc", (0,)),
    Allocator("calloc", (0, 1)),
    Allocator("realloc", (1,)),
    Allocator("memalign", (1,)),
    Allocator("aligned_alloc", (1,)),
    Allocator("posix_memalign", (2,), stores_result=True),
)


def _identity(module: Module) -> object:
    return module.bias, module.build_id, module.segments


class Allocators:
    """Found in a snapshot, since reading symbols would lengthen the daemon's pause."""

    def __init__(self, target: Target) -> None:
        symbols = ((target.libc_symbol(each.name), each) for each in _ALLOCATORS)
        self._entries = {symbol.address: each for symbol, each in symbols if symbol}
        if _ALLOCATORS[0] not in self._entries.values():
            raise Incomplete("malloc has no symbol in this process", "Give a build that has symbols with -e.")
        self._homes = self._homes_in(target)

    def _homes_in(self, target: Target) -> object:
        return [module and _identity(module) for module in map(target.modules.at, self._entries)]

    def in_process(self, target: Target) -> Dict[int, Allocator]:
        """By address."""
        if self._homes_in(target) != self._homes:
            raise Incomplete("the daemon restarted meanwhile", "Run the command again.")
        return self._entries
