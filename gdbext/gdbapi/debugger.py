"""The Debugger interface, answered by gdb."""

import contextlib
import re
from typing import Iterator, List, Optional, Tuple

import gdb

from gdbext.base import console
from gdbext.base.errors import UsageError
from gdbext.gdbapi import attaching, code
from gdbext.gdbapi.paths import exactly
from gdbext.gdbapi.settings import read_only
from gdbext.gdbapi.stacks import GdbFrame, GdbThread
from gdbext.gdbapi.types import TypeConverter
from gdbext.linux import liveness
from gdbext.target.debugger import Debugger, Frame, RegisterVariable, SourceLine, Thread, Value

# read_only() stops neither a write to a register nor the first half of a call, so these are refused unread.
_ASSIGNMENT = re.compile(r"\+\+|--|<<=|>>=|(?<![=!<>])=(?!=)")
_CALL = re.compile(r"(?:\b(?!sizeof\b)[A-Za-z_]\w*|['\]])\s*\(|\(\s*\*[^()]*\)\s*\(|\)\s*\(\s*\)|\"")


class GdbDebugger(Debugger):
    def __init__(self, types: TypeConverter) -> None:
        self._types = types
        self._scopes = code.Scopes(self._types)

    def debug_folders(self) -> str:
        return exactly(lambda: str(gdb.parameter("debug-file-directory") or ""))

    def evaluate(self, expression: str) -> Value:
        if _ASSIGNMENT.search(expression) or _CALL.search(expression):
            raise UsageError(f"`{expression}` could change the daemon", "Leave out assignments and calls.")
        try:
            with read_only():
                return self._types.result(gdb.parse_and_eval(expression))
        except gdb.error as error:
            raise UsageError(f"cannot evaluate `{expression}`: {str(error).rstrip('.')}") from None

    def threads(self) -> List[Thread]:
        threads = sorted(gdb.selected_inferior().threads(), key=lambda thread: thread.num)
        return [GdbThread(thread, self._types) for thread in threads]

    def selected_frame(self) -> Optional[Frame]:
        try:
            frame = gdb.selected_frame()
            level, newer = 0, frame.newer()
            while newer is not None:
                level, newer = level + 1, newer.newer()
            return GdbFrame(gdb.selected_thread(), frame, level, self._types)
        except gdb.error:
            return None

    def disassemble(self, start: int, end: int, flavour: str) -> List[Tuple[int, int, str]]:
        return code.disassemble(start, end, flavour)

    def register_variables(self, pc: int) -> List[RegisterVariable]:
        return self._scopes.register_variables(pc)

    def functions_at(self, pc: int) -> List[Tuple[str, Optional[SourceLine]]]:
        return code.functions_at(pc)

    def can_release(self) -> bool:
        if not gdb.selected_inferior().was_attached or gdb.breakpoints():
            return False
        stop = gdb.execute("info program", to_string=True) or ""
        return not re.search(r"It stopped (?!.*SIG(STOP|INT))", stop)

    @contextlib.contextmanager
    def released(self) -> Iterator[None]:
        # `continue` would need a signal to end it, and slurmctld takes gdb's SIGINT as an order to shut down.
        pid = gdb.selected_inferior().pid
        attaching.detach()
        try:
            yield
        finally:
            try:
                attaching.attach(pid)
            except UsageError as error:
                if not liveness.is_ending(pid):
                    console.tell(f"gdb stays detached: {error}")
