"""Threads and frames. The user's selection is always put back."""

import contextlib
from typing import Dict, Iterable, Iterator, List, Optional

import gdb

from gdbext.gdbapi.settings import read_only
from gdbext.gdbapi.types import TypeConverter
from gdbext.target.debugger import MOST_FRAMES, Frame, SourceLine, Thread, Variable

_SIGNAL_INFO_WORDS = 8


@contextlib.contextmanager
def switched_to(thread: gdb.InferiorThread) -> Iterator[None]:
    before = gdb.selected_thread()
    if before is None or before.num == thread.num:
        if before is None:
            thread.switch()
        yield
        return
    frame = None
    with contextlib.suppress(gdb.error):
        frame = gdb.selected_frame()
    thread.switch()
    try:
        yield
    finally:
        before.switch()
        with contextlib.suppress(gdb.error):
            if frame is not None and frame != gdb.selected_frame():
                frame.select()


class GdbFrame(Frame):
    def __init__(
        self, thread: gdb.InferiorThread, frame: gdb.Frame, level: int, types: TypeConverter
    ) -> None:
        self.thread = thread
        self.frame = frame
        self.level = level
        self.pc = int(frame.pc())
        self.function = frame.name() or ""
        self.inlined = frame.type() == gdb.INLINE_FRAME
        self.is_signal_return = frame.type() == gdb.SIGTRAMP_FRAME
        self._types = types
        self._line = frame.find_sal()

    def source(self) -> Optional[SourceLine]:
        table = self._line.symtab
        return SourceLine(table.filename, table.fullname(), self._line.line) if table else None

    def register(self, name: str) -> Optional[int]:
        with switched_to(self.thread):
            try:
                value = self.frame.read_register(name)
                return int(value) % (1 << 8 * value.type.sizeof)
            except (gdb.error, ValueError):
                return None

    def registers(self, names: Iterable[str]) -> Dict[str, int]:
        with switched_to(self.thread):  # once, as each switch makes gdb unwind the stack again
            return super().registers(names)

    def variables(self) -> List[Variable]:
        found = []
        with switched_to(self.thread), read_only():
            for symbol in self._symbols():
                with contextlib.suppress(gdb.error):
                    value = self._types.variable(symbol.value(self.frame))
                    found.append(Variable(symbol.name, value, symbol.is_argument))
        return found

    def _symbols(self) -> Iterator[gdb.Symbol]:
        try:
            block: Optional[gdb.Block] = self.frame.block()
        except RuntimeError:
            return
        while block is not None and not block.is_static:
            yield from (symbol for symbol in block if symbol.is_argument or symbol.is_variable)
            block = None if block.function else block.superblock


class GdbThread(Thread):
    def __init__(self, thread: gdb.InferiorThread, types: TypeConverter) -> None:
        self.thread = thread
        self.number = thread.num
        self.tid = thread.ptid[1] or thread.ptid[0]
        try:
            self.name = thread.name or ""
        except UnicodeError:
            self.name = ""
        self._types = types

    def frames(self, limit: int = MOST_FRAMES) -> List[Frame]:
        frames: List[Frame] = []
        with switched_to(self.thread), contextlib.suppress(gdb.error):
            frame: Optional[gdb.Frame] = gdb.newest_frame()
            while frame is not None and len(frames) < limit:
                frames.append(GdbFrame(self.thread, frame, len(frames), self._types))
                frame = frame.older()
        return frames

    def signal_info(self) -> bytes:
        with switched_to(self.thread), read_only(), contextlib.suppress(gdb.error):
            info = gdb.parse_and_eval("$_siginfo")
            head = [int(info[name]) for name in ("si_signo", "si_errno", "si_code")]
            padding = [0] * ((info.type["_sifields"].bitpos or 0) // 32 - len(head))
            union = [int(info["_sifields"]["_pad"][index]) for index in range(_SIGNAL_INFO_WORDS)]
            return b"".join(word.to_bytes(4, "little", signed=True) for word in head + padding + union)
        return b""
