"""The memory outside the heap that keeps blocks alive, with its names and types."""

import itertools
import re
from typing import Iterable, Iterator, List, NamedTuple, Optional

from gdbext.cdata import layouts, ranges
from gdbext.cdata.ranges import Range
from gdbext.cdata.types import Type
from gdbext.elf.modules import Module
from gdbext.elf.reader import PT_TLS, Symbol
from gdbext.heap.glibc import arenas
from gdbext.heap.glibc.blocks import Blocks
from gdbext.heap.kernel.tables import IDLE, NONE, REACHED, as_words
from gdbext.heap.naming.hints import Anchor
from gdbext.heap.reach import live_stacks
from gdbext.libc.threads import ThreadState, program_data, with_data

STACKS, THREAD_DATA = "(thread stacks and registers)", "(thread-local storage)"
OTHER_MEMORY, DAMAGED = "(memory outside malloc)", "(damaged parts of the heap)"

_MOST_NAMED = 4000  # in one object file; the rest of its data is one root
_SHORTEST_ARRAY = 16  # fewer pointers in a row, with no symbol, are taken for separate variables
_MOST_FRAMES = 64
_MOST_THREADS_UNWOUND = 64
_LARGEST_PIECE = 1 << 26
_MALLOC_FRAMES = 512  # bytes of stack
_COMPILER_SUFFIX = re.compile(r"\.(lto_priv\.|llvm\.)?\d+$")


class Root(NamedTuple):
    name: str
    start: int
    end: int
    type: Optional[Type] = None
    is_variable: bool = True  # else a stretch of memory that the name only describes
    data: Optional[bytes] = None  # for what is not in memory


class Roots:
    def __init__(self, blocks: Blocks, states: List[ThreadState]) -> None:
        self._blocks = blocks
        self._threads = states
        self._target = target = blocks.target
        self._word = target.arch.word
        image, main = blocks.image, blocks.arenas[0].address
        # Its bins point at chunk headers, which lie inside the blocks before them.
        self._false = [(main, main + blocks.layout.size)]
        self._data = {module: arenas.writable_data(module) for module in target.modules}
        taken = [*blocks.plan.claimed, *(part for parts in self._data.values() for part in parts)]
        anonymous = ranges.without(((r.start, r.end) for r in image.regions if not r.path), taken)
        self.stacks = live_stacks.find_stacks(target, states, anonymous)
        taken += [*self._false, *self.stacks.stale, *self.stacks.alive]
        self.other_anonymous = ranges.without(anonymous, taken)
        self._other = ranges.without(
            sorted([*(region[:2] for region in image.regions), *image.sealed]), taken
        )

    def _next_pointer(self, start: int, end: int, barrier: int = IDLE) -> Optional[int]:
        """Into a block whose label has no `barrier` bit."""
        for low, high in self._blocks.image.parts(start, end):
            found = self._blocks.kernel.next_pointer(ranges.round_up(low, self._word), high, barrier)
            if found != NONE:
                return found
        return None

    def memory(self) -> List[Range]:
        """All that is scanned, but the registers."""
        data = [part for parts in self._data.values() for part in parts]
        blocks = self._blocks
        whole = ranges.merged([*data, *self.stacks.alive, *self._other, *blocks.foreign, *blocks.unread])
        return ranges.without(whole, self._false)

    def anchor(self, anchor: Anchor) -> Iterator[Root]:
        name, type_, address = anchor
        block = self._blocks.at(address)
        if block is None or address - block.address > 2 * self._word:
            yield Root(name, address, address + type_.size, type_)
        yield Root(
            name, 0, 0, layouts.pointer_to(type_, self._word), data=address.to_bytes(self._word, "little")
        )

    def of_program(self, name: str) -> Iterator[Root]:
        """The program's own global of this name, if it points into the heap."""
        program = self._target.modules.executable
        symbol = program.symbol(name) if program else None
        if program and symbol:
            for start, end in ranges.within(
                sorted(self._data[program]), symbol.address, symbol.address + symbol.size
            ):
                address = self._next_pointer(start, end)
                if address is not None:
                    yield self._global_at(program, address, start, end)

    def unnamed(self) -> Iterator[Root]:
        """Every root, with no symbol or type looked up."""
        data = ranges.without((part for parts in self._data.values() for part in parts), self._false)
        return itertools.chain(self._stretches("", data), self.rest())

    def globals(self) -> Iterator[Root]:
        """Only those that point into the heap."""
        for module, data in self._data.items():
            named = 0
            for start, end in ranges.without(data, self._false):
                address = self._next_pointer(start, end)
                while address is not None:
                    named += 1
                    if named > _MOST_NAMED:
                        root = Root(f"(data of {module.name})", address, end, is_variable=False)
                    else:
                        root = self._global_at(module, address, start, end)
                    yield root
                    address = self._next_pointer(max(root.end, address + self._word), end)
        yield from self._thread_variables()

    def global_at(self, address: int) -> Optional[Root]:
        module = self._target.modules.at(address)
        data = ranges.holding(sorted(self._data[module]), address) if module else None
        return self._global_at(module, address, *data) if module and data else None

    def _global_at(self, module: Module, address: int, start: int, end: int) -> Root:
        symbol = module.symbol_at(address)
        if (
            symbol is None
            or symbol.kind != "object"
            or not start <= symbol.address <= address <= end - self._word
        ):
            last = address + self._word
            while (
                last + self._word <= end
                and self._blocks.index_of(self._blocks.kernel.read_word(last)) is not None
            ):
                last += self._word
            is_array = last - address >= _SHORTEST_ARRAY * self._word
            return Root(
                module.offset_name(address),
                address,
                last if is_array else address + self._word,
            )
        name = self._name(symbol)
        type_ = self._type_of(module, symbol, name)
        first = symbol.address if type_ else ranges.round_up(symbol.address, self._word)
        return Root(name, first, min(end, max(symbol.address + symbol.size, address + self._word)), type_)

    def _name(self, symbol: Symbol) -> str:
        return _COMPILER_SUFFIX.sub("", self._target.name_of(symbol))

    def _type_of(self, module: Module, symbol: Symbol, name: str) -> Optional[Type]:
        if not self._target.has_types(module) or symbol.address % self._word:
            return None
        types = self._target.types
        # gdb may know a global only at the address of a dead copy, in a library or plugin. A search by
        # address would then go on to read every file that declares it.
        type_ = types.global_type(name) if symbol.is_global else None
        type_ = type_ or types.type_at(name, symbol.address)
        if type_ and type_.kind == "array" and type_.size != symbol.size:  # declared as `name[]`
            return layouts.array_of(type_.target, symbol.size)
        return type_ if type_ and type_.size == symbol.size else None

    def _thread_variables(self) -> Iterator[Root]:
        """The program's own lie beside each thread's descriptor."""
        program = self._target.modules.executable
        segment = next((s for s in program.segments if s.type == PT_TLS), None) if program else None
        if program is None or segment is None:
            return
        for symbol in (symbol for symbol in program.symbols if symbol.kind == "tls"):
            offset = symbol.address + program_data(
                self._target, 0, segment.memory_size, segment.alignment or 1
            )
            starts = [thread.pointer + offset for thread in self._threads if thread.pointer]
            starts = [start for start in starts if self._next_pointer(start, start + symbol.size) is not None]
            type_ = self._target.types.global_type(symbol.name) if starts and program.has_dwarf else None
            for start in starts:
                is_right = type_ and type_.size == symbol.size and not start % self._word
                yield Root(symbol.name, start, start + symbol.size, type_ if is_right else None)

    def locals(self) -> Iterator[Root]:
        """Of the threads that hold what no global does."""
        if not (self._target.has_debugger and any(module.has_dwarf for module in self._target.modules)):
            return
        alive = sorted(self.stacks.alive)
        states = (state for state in self._threads if self._holds_unreached(state, alive))
        holding = {state.tid for state in itertools.islice(states, _MOST_THREADS_UNWOUND)}
        for thread in (
            (each for each in self._target.debugger.threads() if each.tid in holding) if holding else ()
        ):
            for frame in thread.frames(_MOST_FRAMES):
                for name, (type_, address, data), _ in frame.variables():
                    root = Root(f"{frame.function}::{name}", address, address + type_.size, type_, data=data)
                    if (
                        data
                        and type_.kind == "pointer"
                        and self._is_unreached(int.from_bytes(data, "little"))
                    ):
                        yield root
                    elif address and type_.kind not in ("integer", "float") and not address % self._word:
                        on_stack = any(
                            start <= address and root.end <= end for start, end in self.stacks.alive
                        )
                        if on_stack and self._next_pointer(address, root.end, REACHED) is not None:
                            yield root

    def _holds_unreached(self, state: ThreadState, alive: List[Range]) -> bool:
        stack = ranges.holding(alive, state.sp)
        end = min(stack[1], self._below_thread_data(state)) if stack else state.sp
        in_registers = any(map(self._is_unreached, state.values(self._word)))
        return in_registers or self._next_pointer(state.sp, end, REACHED) is not None

    def _is_unreached(self, address: int) -> bool:
        index = self._blocks.index_of(address)
        return index is not None and not self._blocks.tables.labels[index] & REACHED

    def _below_thread_data(self, state: ThreadState) -> int:
        return with_data(self._target, state.pointer, 0)[0] if state.pointer > state.sp else NONE

    def rest(self) -> Iterator[Root]:
        """Everything else that may hold a pointer."""
        stale = self.stacks.stale + self._false
        thread_data = [with_data(self._target, *descriptor) for descriptor in self.stacks.descriptors]
        yield from self._stretches(
            THREAD_DATA, ranges.without(thread_data, stale + self._blocks.plan.claimed)
        )
        yield from self._stretches(STACKS, ranges.without(self.stacks.alive, self._false + thread_data))
        for state in self._threads:
            yield Root(STACKS, 0, 0, is_variable=False, data=state.registers + self._chunks_in_hand(state))
        yield from self._stretches(OTHER_MEMORY, self._other + self._blocks.foreign)
        yield from self._stretches(DAMAGED, self._blocks.unread)

    def _chunks_in_hand(self, state: ThreadState) -> bytes:
        """Inside malloc and free, a block may be known only by the address of its header."""
        if not state.may_allocate:
            return b""
        stack = self._blocks.kernel.bytes_at(state.sp, _MALLOC_FRAMES) or b""
        blocks = (
            value + 2 * self._word
            for value in [*state.values(self._word), *as_words(memoryview(stack), self._word)]
        )
        return b"".join(block.to_bytes(self._word, "little") for block in blocks if self._is_unreached(block))

    def _stretches(self, name: str, stretches: Iterable[Range]) -> Iterator[Root]:
        for stretch in stretches:
            parts = self._blocks.image.parts(*stretch)
            if len(parts) > _MOST_NAMED:  # so scattered that reading the holes costs less
                parts = [
                    (max(stretch[0], s.start), min(stretch[1], s.end))
                    for s in self._blocks.image.spans_within(*stretch)
                ]
            for start, end in parts:
                for piece in range(ranges.round_up(start, self._word), end, _LARGEST_PIECE):
                    yield Root(name, piece, min(end, piece + _LARGEST_PIECE), is_variable=False)
