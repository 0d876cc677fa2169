"""Instructions by what they do, whatever the processor calls them."""

import abc
import enum
from typing import FrozenSet, Iterable, Mapping, NamedTuple, Optional, Tuple


class Kind(enum.Enum):
    OTHER, PADDING, TRAP, CALL, JUMP, BRANCH, RETURN = range(7)
    MOVE, WIDEN, PUSH, POP = range(7, 11)
    SELECT = 11  # one of two operands
    ADDRESS = 12  # of a memory operand, which it does not read
    ARITHMETIC, DIVIDE, COMPARE, TEST = range(13, 17)
    BLOCK = 17  # works through memory, and advances its pointers


class Operand(NamedTuple):
    kind: str  # "register", "immediate", "memory" or "other"
    register: str = ""  # or the base of an address; always the name of the whole register
    number: int = 0  # an immediate, or a displacement
    scaled: str = ""  # the index register of an address
    scale: int = 1
    size: int = 0  # of the part of the register that is meant

    @property
    def is_absolute(self) -> bool:
        return self.kind == "memory" and not self.register and not self.scaled

    def address(self, registers: Mapping[str, int], word: int) -> Optional[int]:
        if self.kind != "memory" or any(
            name not in registers for name in (self.register, self.scaled) if name
        ):
            return None
        base, index = registers.get(self.register, 0), registers.get(self.scaled, 0)
        return (base + index * self.scale + self.number) % (1 << 8 * word)


class Instruction(NamedTuple):
    address: int
    end: int
    kind: Kind
    operands: Tuple[Operand, ...]  # the destination last
    changes: FrozenSet[str]  # registers
    written: Optional[Operand] = None
    size: int = 0  # of the value that it reads; 0 if the text does not say
    operator: str = ""  # of ARITHMETIC, as in C; with one operand, "+" and "-" step by one
    destination: int = 0  # of a direct jump or call
    label: str = ""  # gdb's name for the address that it mentions

    def is_a(self, *kinds: Kind) -> bool:
        return self.kind in kinds

    def steps(self, register: str) -> bool:
        """Whether it moves that register on by a constant."""
        if register not in self.changes or not self.operands:
            return False
        source = self.operands[0]
        if self.kind is Kind.ADDRESS:
            return source.register == register and not source.scaled
        return self.operator in ("+", "-") and (len(self.operands) == 1 or source.kind == "immediate")


class Decoder(abc.ABC):
    flavour: str  # of gdb's disassembly
    plt_bytes: int  # from the start of a PLT entry to the end of its jump, at most

    @abc.abstractmethod
    def parse(self, address: int, length: int, text: str) -> Instruction: ...

    @abc.abstractmethod
    def whole_register(self, name: str) -> str:
        """The general register that `name` is a part of, or ""."""

    @abc.abstractmethod
    def thread_offset_slot(self, function: Iterable[Instruction]) -> Optional[int]:
        """The GOT entry from which a function loads the offset of the thread-local variable that it returns."""
