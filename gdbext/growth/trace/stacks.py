"""Telling call stacks apart while a thread waits."""

import collections
import contextlib
from typing import Dict, List, Tuple

from gdbext.errors import Unreadable
from gdbext.target.control import Caller, Hit
from gdbext.target.memory import Memory

_MOST_FRAMES = 32
_MOST_BYTES = 1 << 20


class Stack:
    def __init__(self, callers: List[Caller]) -> None:
        self.callers = callers
        self.calls = 0
        self.samples = 0


class Stacks:
    """Unwinding is slow, so a stack seen before is known by the return addresses at their places in it."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self.all: Dict[Tuple[int, ...], Stack] = {}
        self._marks: Dict[int, List[Tuple[List[Tuple[int, bytes]], Stack]]] = collections.defaultdict(list)

    def of(self, hit: Hit, top: int, returns_to: int) -> Stack:
        known, word = self._marks[returns_to], self._memory.arch.word
        data = self._read(top, max((marks[-1][0] + word for marks, _ in known), default=0))
        for marks, stack in known:
            if all(data.startswith(address, offset) for offset, address in marks):
                return stack
        callers = hit.callers(_MOST_FRAMES + 1)[1:] or [Caller(returns_to, 0, "", None)]
        stack = self.all.setdefault(tuple(caller.pc for caller in callers), Stack(callers))
        # Inlined functions and tail calls have no return address of their own.
        places = {(caller.sp - word - top, caller.pc.to_bytes(word, "little")) for caller in callers}
        data = self._read(top, min(max(places)[0] + word, _MOST_BYTES))
        marks = sorted(place for place in places if place[0] >= 0 and data.startswith(place[1], place[0]))
        if marks:
            known.append((marks, stack))
            known.sort(key=lambda entry: -len(entry[0]))  # one that could not be unwound fits too many
        return stack

    def _read(self, top: int, size: int) -> bytes:
        """Less if this thread's stack ends sooner."""
        page, pieces = self._memory.arch.page, []
        with contextlib.suppress(Unreadable):
            return self._memory.read(top, max(size, 0))
        with contextlib.suppress(Unreadable):
            for start in range(top - top % page, top + size, page):
                pieces.append(self._memory.read(start, page))
        return b"".join(pieces)[top % page :]
