"""Where a function starts and ends. The unwind table says so even for a stripped file's static functions."""

import struct
from typing import Optional, Tuple

from gdbext.base.errors import Unreadable
from gdbext.cdata.memory import Memory
from gdbext.elf.modules import Module, Modules
from gdbext.elf.reader import PT_GNU_EH_FRAME

_USUAL_ENCODINGS = b"\x01\x1b\x03\x3b"  # version 1, then 32-bit offsets throughout


def function_bounds(memory: Memory, modules: Modules, pc: int) -> Optional[Tuple[int, int]]:
    module = modules.at(pc)
    if module is None:
        return None
    try:
        bounds = _from_unwind_table(memory, module, pc)
    except Unreadable:
        bounds = None
    if bounds:
        return bounds
    symbol = module.symbol_at(pc)
    return (symbol.address, symbol.address + symbol.size) if symbol and symbol.size else None


def _from_unwind_table(memory: Memory, module: Module, pc: int) -> Optional[Tuple[int, int]]:
    read = memory.read
    table = next((module.bias + s.address for s in module.segments if s.type == PT_GNU_EH_FRAME), None)
    if table is None or read(table, 4) != _USUAL_ENCODINGS:
        return None
    low, high, found = 0, memory.integer(table + 8, 4), None
    while low < high:
        middle = (low + high) // 2
        start, entry = struct.unpack("<ii", read(table + 12 + 8 * middle, 8))
        if table + start <= pc:
            low, found = middle + 1, (table + start, table + entry)
        else:
            high = middle
    if found is None:
        return None
    end = found[0] + memory.integer(found[1] + 12, 4)
    return (found[0], end) if pc < end else None
