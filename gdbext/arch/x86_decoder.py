"""x86 instructions, parsed from gdb's AT&T text: their operands, and the registers that they change."""

import re
from typing import Dict, FrozenSet, NamedTuple, Optional, Tuple

from gdbext.arch.base import Arch

# Registers go by family on both word sizes: "ax" stands for al, ax, eax and rax.
_NUMBERED = tuple(f"r{number}" for number in range(8, 16))
FAMILIES = ("ax", "bx", "cx", "dx", "si", "di", "bp", "sp", *_NUMBERED)
REGISTERS: Dict[str, Tuple[str, int]] = {}
for _family in FAMILIES:
    _low = _family[0] + "l" if _family[1] == "x" else _family + "l"
    _names = (
        (_family + "b", _family + "w", _family + "d", _family)
        if _family in _NUMBERED
        else (_low, _family, "e" + _family, "r" + _family)
    )
    REGISTERS.update({name: (_family, size) for name, size in zip(_names, (1, 2, 4, 8))})
REGISTERS.update({f"{letter}h": (f"{letter}x", 1) for letter in "abcd"})

_PREFIXES = re.compile(r"^(?:(?:lock|rep\w*|notrack|bnd|data16|addr32|[cdefgs]s|rex\.?\w*)\s+)+")
_PC_THUNK = "__x86.get_pc_thunk."
_OPERAND = re.compile(r"(?:[^,(]|\([^)]*\))+")
_MEMORY = re.compile(r"(?:%(\w+):)?(-?0x[0-9a-f]+|-?\d+)?(?:\((?:%(\w+))?(?:,%(\w+)(?:,(\d))?)?\))?")
_CHANGES_NOTHING = re.compile(r"j\w+|cmp[bwlq]?|test[bwlq]?|bt[wlq]?|nop\w*|prefetch\w*|v?u?comis[sd]|ret\w*")
_IMPLICIT = (
    (re.compile(r"call[lq]?|cltq|cwtl"), ("ax",)),
    (re.compile(r"i?div[bwlq]?|mul[bwlq]?|rdtsc"), ("ax", "dx")),
    (re.compile(r"cltd|cqto"), ("dx",)),
    (re.compile(r"(movs|cmps)[bwlq]?"), ("si", "di", "cx")),
    (re.compile(r"(stos|scas)[bwlq]?"), ("di", "cx")),
    (re.compile(r"syscall"), ("ax", "cx", "r11")),
    (re.compile(r"push[wlq]?"), ("sp",)),
    (re.compile(r"leave[lq]?"), ("sp", "bp")),
)


class Convention(NamedTuple):
    arguments: Tuple[str, ...]  # the rest go on the stack
    preserved: Tuple[str, ...]  # across a call
    system_call_arguments: Tuple[str, ...]


# By word size.
CONVENTIONS = {
    8: Convention(
        ("di", "si", "dx", "cx", "r8", "r9"),
        ("bx", "bp", "sp", "r12", "r13", "r14", "r15"),
        ("di", "si", "dx", "r10", "r8", "r9"),
    ),
    4: Convention((), ("bx", "bp", "sp", "si", "di"), ("bx", "cx", "dx", "si", "di", "bp")),
}


def register_name(family: str, arch: Arch) -> str:
    return family if family in _NUMBERED else ("r" if arch.word == 8 else "e") + family


class Operand(NamedTuple):
    kind: str  # "register", "immediate", "memory" or "other"
    register: str = ""  # or the base of an address
    number: int = 0  # an immediate, or a displacement
    scaled: str = ""  # the index register of an address
    scale: int = 1
    size: int = 0  # of a register


class Instruction(NamedTuple):
    address: int
    end: int
    mnemonic: str
    operands: Tuple[Operand, ...]  # the destination last
    destination: int  # of a direct jump or call; else 0
    label: str  # gdb's name for the address that it mentions
    changes: FrozenSet[str]

    def is_a(self, *stems: str) -> bool:
        """With or without the size suffix that old releases of gdb print."""
        return self.mnemonic in stems or (self.mnemonic[:-1] in stems and self.mnemonic[-1] in "bwlq")

    def steps(self, register: str) -> bool:
        """Whether it moves that register on by a constant."""
        if register not in self.changes or not self.operands:
            return False
        source = self.operands[0]
        is_self_relative = self.is_a("lea") and source.register == register and not source.scaled
        return (
            is_self_relative
            or self.is_a("inc", "dec")
            or (self.is_a("add", "sub") and source.kind == "immediate")
        )

    @property
    def size(self) -> int:
        """Of the value that it reads; 0 if the text does not say."""
        widened = re.fullmatch(r"mov[sz]([bwl])[wlq]", self.mnemonic)
        sizes = [operand.size for operand in self.operands if operand.kind == "register"]
        if sizes and not widened:
            return sizes[0]
        return {"b": 1, "w": 2, "l": 4, "q": 8}.get(widened.group(1) if widened else self.mnemonic[-1], 0)


def parse(address: int, length: int, text: str) -> Instruction:
    text, _, label = text.partition("<")
    mnemonic, _, rest = _PREFIXES.sub("", text.partition("#")[0].strip()).partition(" ")
    rest, end = rest.strip(), address + length
    label = label.rpartition(">")[0]
    if label.startswith(_PC_THUNK) and label[-2:] in FAMILIES:
        # How position-independent i386 code loads its own address.
        loaded = (Operand("immediate", number=end), Operand("register", label[-2:], size=4))
        return Instruction(address, end, "mov", loaded, 0, "", frozenset([label[-2:]]))
    if mnemonic.startswith(("j", "call")) and re.fullmatch(r"0x[0-9a-f]+", rest):
        return Instruction(address, end, mnemonic, (), int(rest, 16), label, _changes(mnemonic, ()))
    operands = tuple(_operand(piece, end) for piece in _OPERAND.findall(re.sub(r"\{.*?\}|\*", "", rest)))
    return Instruction(address, end, mnemonic, operands, 0, label, _changes(mnemonic, operands))


def _operand(text: str, end: int) -> Operand:
    if text[1:] in REGISTERS and text[0] == "%":
        family, size = REGISTERS[text[1:]]
        return Operand("register", family, size=size)
    if re.fullmatch(r"\$-?(0x[0-9a-f]+|0|[1-9]\d*)", text):
        return Operand("immediate", number=int(text[1:], 0))
    match = _MEMORY.fullmatch(text)
    if not match or match.group(1) in ("fs", "gs"):
        return Operand("other")
    _, displacement, base, index, scale = match.groups()
    number = int(displacement, 16) if displacement else 0
    if base == "rip":
        return Operand("memory", number=end + number)
    return Operand("memory", _family_of(base), number, _family_of(index), int(scale or 1))


def _family_of(name: Optional[str]) -> str:
    return REGISTERS.get(name or "", ("",))[0]


def _changes(mnemonic: str, operands: Tuple[Operand, ...]) -> FrozenSet[str]:
    if _CHANGES_NOTHING.fullmatch(mnemonic) or (mnemonic == "xchg" and len(set(operands)) == 1):
        return frozenset()
    for pattern, implicit in _IMPLICIT:
        if pattern.fullmatch(mnemonic):
            return frozenset(implicit)
    if mnemonic.startswith("imul") and len(operands) == 1:
        return frozenset(("ax", "dx"))
    written = operands if mnemonic.startswith(("xchg", "xadd")) else operands[-1:]
    also = ["ax"] if mnemonic.startswith("cmpxchg") else ["sp"] if re.fullmatch("pop[wlq]?", mnemonic) else []
    return frozenset([operand.register for operand in written if operand.kind == "register"] + also)


def address_of(operand: Operand, registers: Dict[str, int], arch: Arch) -> Optional[int]:
    if any(name and name not in registers for name in (operand.register, operand.scaled)):
        return None
    base, index = registers.get(operand.register, 0), registers.get(operand.scaled, 0)
    return (base + index * operand.scale + operand.number) % (1 << 8 * arch.word)
