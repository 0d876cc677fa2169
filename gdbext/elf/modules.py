"""The object files of a process, each with its own symbols.

Slurm's plugins define dead copies of the controller's globals, so a name means little without its file.
"""

import bisect
import os
import re
from typing import Callable, Dict, Iterable, Iterator, List, Optional

from gdbext.base.errors import Unreadable
from gdbext.base.lazy import lazy
from gdbext.cdata.memory import Memory, Region
from gdbext.elf.core import undeleted
from gdbext.elf.placement import bias_of, dynamic_address
from gdbext.elf.reader import PF_X, PT_LOAD, BadElf, Elf, Symbol, open_if_elf
from gdbext.elf.same_build import same_build

# Where a mapped file may be on this machine, best first.
Locator = Callable[[Region], Iterable[str]]
_LIBRARY_NAME = re.compile(r"\.so(\.\d+)*$")


def is_libc(module_name: str) -> bool:
    return module_name.startswith(("libc.so", "libc-2"))


def holds_malloc(module_name: str) -> bool:
    """From glibc 2.34, MALLOC_CHECK_ takes a library with a malloc and an arena of its own."""
    return is_libc(module_name) or module_name.startswith("libc_malloc_debug")


class Module:
    def __init__(
        self, first: Region, header: Optional[Elf], candidates: Iterable[str], memory: Optional[Memory] = None
    ) -> None:
        self._first, self._header, self._memory = first, header, memory
        self.path = undeleted(first.path)
        self.name = os.path.basename(self.path)
        self.start = first.start
        self.file: Optional[Elf] = None  # None when it is missing here, or is another build
        self.wrong_file: Optional[Elf] = None  # that other build
        self.is_rebuilt = False  # `file` was put together from memory, so it has only the exported names
        self.is_known_to_gdb = True  # gdb may be unable to read the file
        self.debug_path: Optional[str] = None  # a separate debug file that gdb found
        for candidate in filter(None, map(open_if_elf, candidates)):
            if self.matches(candidate):
                self.file, self.wrong_file = candidate, None
                break
            self.wrong_file = self.wrong_file or candidate
        headers = header or self.file
        self.build_id = headers.build_id() if headers else None
        self.segments = headers.segments if headers else []
        self.bias = bias_of(headers, first.start) if headers else first.start
        # The bss may continue in an anonymous mapping.
        loads = [segment for segment in self.segments if segment.type == PT_LOAD]
        self.end = max([first.end] + [self.bias + load.address + load.memory_size for load in loads])
        self._gaps = [
            (self.bias + low.address + low.memory_size, self.bias + high.address)
            for low, high in zip(loads, loads[1:])
        ]
        if header and self.file and dynamic_address(header) != dynamic_address(self.file):
            # prelink moves the addresses in a file, and keeps its build id.
            self.bias += dynamic_address(header) - dynamic_address(self.file)
            self.segments = self.file.segments
        self._symbols: Optional[List[Symbol]] = None
        self._by_name: Dict[str, List[Symbol]] = {}

    def __contains__(self, address: int) -> bool:
        if not self.start <= address < self.end:
            return False
        # Segments aligned for larger pages than the kernel's leave room between them, which it hands out.
        for low, high in self._gaps:
            if low <= address < high and self._memory:
                region = self._memory.region_at(address)
                return region is None or undeleted(region.path) == self.path
        return True

    def matches(self, file: Elf) -> bool:
        return self._memory is not None and same_build(self._memory, self._first, self._header, file)

    @property
    def is_loaded(self) -> bool:
        """As code, and not only mapped to be read."""
        places = (self.bias + load.address for load in self.segments if load.type == PT_LOAD)
        regions = {self._memory.region_at(place) for place in places} if self._memory else set()
        return len(regions - {None}) > 1

    def offset_name(self, address: int) -> str:
        """For a place that no symbol names, as in `libc.so.6+0x1d3c80`."""
        return f"{self.name}+{address - self.bias:#x}"

    def has_code_at(self, address: int) -> bool:
        return any(
            load.type == PT_LOAD
            and load.flags & PF_X
            and 0 <= address - self.bias - load.address < load.memory_size
            for load in self.segments
        )

    def _richest_file(self) -> Optional[Elf]:
        return (open_if_elf(self.debug_path) if self.debug_path and self.file else None) or self.file

    @lazy
    def has_dwarf(self) -> bool:
        file = self._richest_file()
        return file is not None and file.has_dwarf()

    @property
    def symbols(self) -> List[Symbol]:
        """At their run-time addresses, in address order."""
        if self._symbols is None:
            file = self._richest_file()
            self._symbols = sorted(file.symbols(self.bias)) if file else []
        return self._symbols

    def add_symbols(self, symbols: Iterable[Symbol]) -> None:
        """Those that were found some other way."""
        self._symbols, self._by_name = sorted([*self.symbols, *symbols]), {}

    def symbols_named(self, name: str) -> List[Symbol]:
        """A global comes before statics of the same name."""
        if not self._by_name:
            for symbol in self.symbols:
                # Link-time optimisation renames statics, as in `job_hash.lto_priv.0`.
                self._by_name.setdefault(symbol.name.partition(".lto_priv")[0], []).append(symbol)
        return sorted(self._by_name.get(name, []), key=lambda symbol: not symbol.is_global)

    def symbol(self, name: str) -> Optional[Symbol]:
        return next(iter(self.symbols_named(name)), None)

    def symbol_at(self, address: int) -> Optional[Symbol]:
        symbols = self.symbols
        after = bisect.bisect_left(symbols, (address + 1,))
        covering = [s for s in symbols[max(0, after - 8) : after] if address < s.address + max(s.size, 1)]
        # Of several aliases, the shortest is the one that the source uses.
        return min(covering, key=lambda s: (-s.address, len(s.name)), default=None)


class Modules:
    def __init__(self, memory: Memory, program_headers: int, locate: Locator) -> None:
        self._modules: List[Module] = []
        for region in memory.regions:
            mapped_again = self._modules and region.start in self._modules[-1]
            last = self._modules[-1] if self._modules else None
            if last and not last.segments and region.file_offset and undeleted(region.path) == last.path:
                last.end = region.end  # nothing else says how far it reaches
            if not region.path or region.file_offset or mapped_again:
                continue
            try:
                header: Optional[Elf] = Elf(memory.read(region.start, memory.arch.page), region.path)
            except Unreadable:
                header = None
            except BadElf:
                continue
            module = Module(region, header, locate(region), memory)
            if header or module.file or program_headers in module or _LIBRARY_NAME.search(module.name):
                self._modules.append(module)
        self._starts = [module.start for module in self._modules]
        self.executable = self.at(program_headers)

    def __iter__(self) -> Iterator[Module]:
        """The executable first, as the dynamic loader binds names."""
        return iter(sorted(self._modules, key=lambda module: module is not self.executable))

    def at(self, address: int) -> Optional[Module]:
        index = bisect.bisect_right(self._starts, address)
        for module in self._modules[max(index - 2, 0) : index][::-1]:  # one may lie in a gap of the other
            if address in module:
                return module
        return None

    def named(self, prefix: str) -> List[Module]:
        return [module for module in self if module.name.startswith(prefix)]

    def symbol_at(self, address: int) -> Optional[Symbol]:
        module = self.at(address)
        return module.symbol_at(address) if module else None
