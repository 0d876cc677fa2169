"""Telling call stacks apart while a thread waits."""

import contextlib
from typing import Dict, List, Optional, Tuple

from gdbext.base.errors import Unreadable
from gdbext.cdata.memory import Memory
from gdbext.control.interface import Caller, Hit

_MOST_FRAMES = 32


class Stack:
    def __init__(self, callers: List[Caller]) -> None:
        self.callers = callers
        self.calls = 0
        self.samples = 0


class _Branch:
    """The known stacks that agree so far."""

    def __init__(self) -> None:
        # By the offset from the stack pointer of the next return address, and then by that address.
        self.onward: Dict[int, Dict[int, _Branch]] = {}
        self.stack: Optional[Stack] = None


class Stacks:
    """Unwinding is slow, so a stack seen before is known by the return addresses at their places in it."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._root = _Branch()
        self.all: Dict[Tuple[int, ...], Stack] = {}

    def of(self, hit: Hit) -> Stack:
        return self._known(self._root, hit.stack_pointer()) or self._unwind(hit)

    def _word(self, address: int) -> int:
        with contextlib.suppress(Unreadable):  # past the end of this thread's stack
            return self._memory.word(address)
        return 0

    def _known(self, branch: _Branch, top: int) -> Optional[Stack]:
        for offset, by_address in branch.onward.items():
            onward = by_address.get(self._word(top + offset))
            found = onward and self._known(onward, top)
            if found:
                return found
        return branch.stack

    def _unwind(self, hit: Hit) -> Stack:
        top, word = hit.stack_pointer(), self._memory.arch.word
        callers = hit.callers(_MOST_FRAMES + 1)[1:] or [Caller(hit.return_address(), top + word, "", None)]
        stack = self.all.setdefault(tuple(caller.pc for caller in callers), Stack(callers))
        branch = self._root
        # Inlined functions and tail calls have no return address of their own.
        for place, address in sorted({(caller.sp - word, caller.pc) for caller in callers}):
            if self._word(place) == address:
                branch = branch.onward.setdefault(place - top, {}).setdefault(address, _Branch())
        if branch is not self._root:
            branch.stack = stack
        return stack
