"""Threads and frames made by hand, in the code of a FakeProcess."""

import contextlib

from gdbext.base.errors import UsageError
from gdbext.target.debugger import MOST_FRAMES, Debugger, Frame, Thread


class FakeFrame(Frame):
    inlined = is_signal_return = False

    def __init__(self, function, pc, variables=(), **registers):
        self.function, self.pc, self._variables, self._registers = function, pc, variables, registers

    def source(self):
        return None

    def register(self, name):
        return self._registers.get(name)

    def variables(self):
        return list(self._variables)


class FakeThread(Thread):
    name = ""

    def __init__(self, tid, *frames, signal_info=b""):
        self.tid = self.number = tid
        self._frames, self._signal_info = frames, signal_info
        for level, frame in enumerate(frames):
            frame.level = level

    def frames(self, limit=MOST_FRAMES):
        return list(self._frames[:limit])

    def signal_info(self):
        return self._signal_info


class FakeDebugger(Debugger):
    def __init__(self, *threads, code=(), in_registers=()):
        self._threads, self._code, self._in_registers = threads, code, in_registers

    def debug_folders(self):
        return ""

    def evaluate(self, expression):
        raise UsageError(f"cannot evaluate {expression}")

    def threads(self):
        return list(self._threads)

    def selected_frame(self):
        return None

    def disassemble(self, start, end, flavour):
        return [row for row in self._code if start <= row[0] < end]

    def register_variables(self, pc):
        return [variable for address, variable in self._in_registers if address == pc]

    def can_release(self):
        return False

    def released(self):
        return contextlib.nullcontext()
