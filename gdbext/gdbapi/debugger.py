"""The Debugger interface, answered by gdb."""

import contextlib
import re
from typing import Dict, Iterator, List, Optional, Tuple

import gdb

from gdbext.base import console
from gdbext.base.errors import UsageError
from gdbext.cdata.types import Type
from gdbext.gdbapi import attaching, code
from gdbext.gdbapi.paths import exactly
from gdbext.gdbapi.settings import read_only
from gdbext.gdbapi.stacks import GdbFrame, GdbThread
from gdbext.gdbapi.type_source import GdbDeclarations
from gdbext.gdbapi.types import TypeConverter
from gdbext.linux import procfs
from gdbext.target.debugger import Debugger, Frame, RegisterVariable, Thread, Value

# read_only() stops neither a write to a register nor the first half of a call, so these are refused unread.
_ASSIGNMENT = re.compile(r"\+\+|--|<<=|>>=|(?<![=!<>])=(?!=)")
_CALL = re.compile(r"(?:\b(?!sizeof\b)[A-Za-z_]\w*|['\]])\s*\(|\(\s*\*[^()]*\)\s*\(|\)\s*\(\s*\)|\"")


class GdbDebugger(Debugger):
    def __init__(self) -> None:
        self.types = TypeConverter()
        self.declarations = GdbDeclarations(self.types)
        self._found: Dict[str, Optional[Type]] = {}
        self._scopes = code.Scopes(self.types)

    def debug_folders(self) -> str:
        return exactly(lambda: str(gdb.parameter("debug-file-directory") or ""))

    def find_type(self, name: str) -> Optional[Type]:
        if name not in self._found:
            try:
                self._found[name] = self.types.convert(gdb.lookup_type(name))
            except gdb.error:
                self._found[name] = None
        return self._found[name]

    def global_type(self, name: str) -> Optional[Type]:
        symbol = _lookup(name)
        return self.types.convert(symbol.type) if symbol and symbol.type else None

    def return_type(self, function: str) -> Optional[Type]:
        symbol = _lookup(function)
        type_ = symbol.type if symbol else None
        return self.types.convert(type_.target()) if type_ and type_.code == gdb.TYPE_CODE_FUNC else None

    def evaluate(self, expression: str) -> Value:
        if _ASSIGNMENT.search(expression) or _CALL.search(expression):
            raise UsageError(f"`{expression}` could change the daemon", "Leave out assignments and calls.")
        try:
            with read_only():
                return self.types.result(gdb.parse_and_eval(expression))
        except gdb.error as error:
            raise UsageError(f"cannot evaluate `{expression}`: {str(error).rstrip('.')}") from None

    def threads(self) -> List[Thread]:
        threads = sorted(gdb.selected_inferior().threads(), key=lambda thread: thread.num)
        return [GdbThread(thread, self.types) for thread in threads]

    def selected_frame(self) -> Optional[Frame]:
        try:
            frame = gdb.selected_frame()
            level, newer = 0, frame.newer()
            while newer is not None:
                level, newer = level + 1, newer.newer()
            return GdbFrame(gdb.selected_thread(), frame, level, self.types)
        except gdb.error:
            return None

    def disassemble(self, start: int, end: int) -> List[Tuple[int, int, str]]:
        return code.disassemble(start, end)

    def register_variables(self, pc: int) -> List[RegisterVariable]:
        return self._scopes.register_variables(pc)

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
                if procfs.has_memory(pid):
                    console.tell(f"gdb stays detached: {error}")


def _lookup(name: str) -> Optional[gdb.Symbol]:
    return gdb.lookup_global_symbol(name) or _lookup_static(name)


def _lookup_static(name: str) -> Optional[gdb.Symbol]:
    if hasattr(gdb, "lookup_static_symbol"):
        return gdb.lookup_static_symbol(name)
    # Before gdb 9: search outwards from a global block, which no local variable can shadow.
    with contextlib.suppress(RuntimeError):
        return gdb.lookup_symbol(name, gdb.selected_frame().block().global_block)[0]
    with contextlib.suppress(gdb.error):
        return gdb.lookup_symbol(name)[0]
    return None
