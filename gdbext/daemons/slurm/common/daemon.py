"""The answers to the hooks of `Daemon` that hold for every Slurm daemon."""

import contextlib
import re
from typing import TYPE_CHECKING, Optional, Sequence

from gdbext.base.errors import Incomplete, UsageError
from gdbext.cdata.records import Record
from gdbext.daemons import function_calls
from gdbext.daemons.base import Daemon
from gdbext.daemons.function_calls import Pointer
from gdbext.heap.naming.hints import HeapHints
from gdbext.target.target import Target

if TYPE_CHECKING:
    from gdbext.daemons.slurm.common.process import SlurmProcess


def title(target: Target) -> str:
    """As ps shows it. Slurm writes it over the program's first argument, at which glibc still points."""
    symbol = target.libc_symbol("program_invocation_name")
    with contextlib.suppress(Incomplete):
        return target.memory.text(target.memory.word(symbol.address), 128) if symbol else ""
    return ""


def is_program(target: Target, name: str, *exports: str) -> bool:
    """By its symbols, as sites rename and wrap the files. Without the file, by a name like `slurmd-wlm`."""
    program = target.modules.executable
    if program is None or program.file is None:
        return re.match(rf"{name}(?![a-z])", target.program) is not None
    return all(program.symbol(each) for each in exports)


class SlurmDaemon(Daemon):
    """Imports its readers on first use, as every command on every daemon loads this file."""

    name = "a Slurm daemon"
    exports: Sequence[str] = ()  # that tell its program from the others
    printers = {"slurm-bitmap": ("bitstr_t",), "slurm-list": ("struct xlist", "struct list")}
    functions = {
        "list": "$list(LIST, INDEX): an element of one of Slurm's lists, from 0, or from -1 at its end."
    }

    @classmethod
    def recognises(cls, target: Target) -> bool:
        return is_program(target, cls.name, *cls.exports)

    @property
    def process(self) -> "SlurmProcess":
        from gdbext.daemons.slurm.common.process import SlurmProcess

        return self.target.derived(SlurmProcess)

    def supply_types(self) -> None:
        from gdbext.daemons.slurm.common import profile_choice

        profile_choice.adopt(self.target)

    def version(self) -> Optional[str]:
        version = self.process.version
        return str(version) if version else None

    def describe_pointer(self, printer: str, address: int) -> str:
        from gdbext.daemons.slurm.common import printers

        return printers.PRINTERS[printer](self.process, address)

    def evaluate(self, expression: str) -> Record:
        return self.process.evaluate(function_calls.expand(expression, self.functions, self.call))

    def call(self, function: str, arguments: Sequence[str]) -> Pointer:
        from gdbext.daemons.slurm.common.heap import list_elements

        self._require_count(function, arguments, (2,))
        address, index = (self._number(each) for each in arguments)
        return list_elements.element(self.process, address, index)

    def _require_count(self, function: str, arguments: Sequence[str], counts: Sequence[int]) -> None:
        if len(arguments) not in counts:
            raise UsageError(f"write it as {self.functions[function].partition(':')[0]}")

    def _number(self, expression: str) -> int:
        is_plain = re.fullmatch("-?[0-9]{1,20}", expression)
        return int(expression) if is_plain else self.process.evaluate(expression).number()

    def heap_hints(self) -> HeapHints:
        from gdbext.daemons.slurm.common.heap.hints import SlurmHints

        return SlurmHints(self.process)
