"""The frame pointer of a thread that was not stopped, worked out from its stack.

Slurm is built with frame pointers, and without this one gdb cannot unwind past the first such function.
"""

import re
from typing import Dict, Iterator, Optional, Tuple

from gdbext.base.errors import GdbextError
from gdbext.elf.function_bounds import function_bounds
from gdbext.elf.modules import Modules
from gdbext.linux import procfs
from gdbext.linux.thread_stops import HeldThread

_PROLOGUE_BYTES = 80
_MOST_WORDS = 1 << 15
_NEAR_WORDS = 64  # libc's frames that are any larger have saved the register, where gdb finds it


class FramePointers:
    def __init__(self, thread: int) -> None:
        self._memory = procfs.ProcessMemory(thread)
        self._modules = Modules(self._memory, 0, lambda _: [])
        self._arch = self._memory.arch

    def completed(self, thread: HeldThread) -> HeldThread:
        if thread.is_stopped or not self._arch.frame_prologue:
            return thread
        registers = self._arch.unpack_registers(thread.registers)
        try:
            registers[self._arch.frame_pointer] = self._find(registers)
        except GdbextError:
            return thread
        return thread._replace(registers=self._arch.pack_registers(registers))

    def _find(self, registers: Dict[str, int]) -> int:
        """0 if there seems to be none. Stacks are littered with old frames, so one of the right size comes first."""
        word, sp = self._arch.word, registers[self._arch.sp]
        stack = self._memory.region_at(sp)
        if stack is None:
            return 0
        frames = list(self._frames(registers[self._arch.pc], sp, stack.end))
        for slack in (len(self._arch.preserved), _MOST_WORDS):  # for saved registers; then for alloca
            for locals_end in frames:
                places = range(locals_end, min(locals_end + slack * word, stack.end - 2 * word), word)
                found = next((place for place in places if self._is_frame_record(place, stack.end)), 0)
                if found:
                    return found
        return 0

    def _frames(self, pc: int, sp: int, end: int) -> Iterator[int]:
        """Where the locals would end of each function with a frame pointer that the top of the stack may name."""
        word = self._arch.word
        words = self._memory.words(sp, min(_NEAR_WORDS, (end - sp) // word))
        for slot, address in enumerate((pc, *words)):
            size = self._locals_size(address)
            if size is not None:
                yield sp + slot * word + size

    def _function(self, return_address: int) -> Optional[Tuple[int, int]]:
        module = self._modules.at(return_address)
        if module is None or not module.has_code_at(return_address):
            return None
        bounds = function_bounds(self._memory, self._modules, return_address - 1)
        return bounds if bounds and return_address > bounds[0] else None

    def _locals_size(self, address: int) -> Optional[int]:
        bounds = self._function(address)
        if bounds is None:
            return None
        code = self._memory.read(bounds[0], min(_PROLOGUE_BYTES, address - bounds[0]))
        prologue = re.search(self._arch.frame_prologue or b"", code, re.DOTALL)
        return int.from_bytes(prologue.group(1) or b"", "little") if prologue else None

    def _is_frame_record(self, place: int, stack_end: int) -> bool:
        """A saved frame pointer and a return address. A caller that keeps none may have left anything there."""
        saved, return_address = self._memory.words(place, 2)
        if self._function(return_address) is None:
            return False
        size = self._locals_size(return_address)
        return size is None or place + size < saved < stack_end
