"""Pretty-printers: a pointer still shows its address, followed by what it points at."""

import contextlib
from typing import Dict, Optional

import gdb
import gdb.printing

from gdbext.base import console
from gdbext.base.errors import GdbextError, Unreadable
from gdbext.base.problems import Damaged
from gdbext.daemons import registry
from gdbext.gdbapi.session import SESSION

_STATE_BYTES = (2, 4)


class _Described:
    def __init__(self, number: str, text: str) -> None:
        self._text = console.printable(f"{number} <{text}>").encode("ascii", "backslashreplace").decode()

    def to_string(self) -> str:
        return self._text


class _Subprinter(gdb.printing.SubPrettyPrinter):
    def describe(self, address: int) -> Optional[str]:
        """None leaves the value to gdb."""
        try:
            daemon = registry.recognise(SESSION.recent_target())
            return (
                daemon.describe_pointer(self.name, address)
                if daemon and self.name in daemon.printers
                else None
            )
        except Damaged:
            return "freed or damaged"
        except Unreadable:
            return "unreadable"
        except GdbextError:
            return None


class _Printer(gdb.printing.PrettyPrinter):
    def __init__(self) -> None:
        self._by_type: Dict[str, _Subprinter] = {}
        subprinters = []
        for name, type_names in dict(
            each for daemon in registry.KNOWN for each in daemon.printers.items()
        ).items():
            subprinters.append(_Subprinter(name))
            self._by_type.update(dict.fromkeys(type_names, subprinters[-1]))
        self._states = gdb.printing.SubPrettyPrinter("slurm-state")
        super().__init__("gdbext", [*subprinters, self._states])

    def __call__(self, value: gdb.Value) -> Optional[_Described]:
        pointer = value.type.strip_typedefs()
        if pointer.code != gdb.TYPE_CODE_PTR:
            return self._state(value) if pointer.code == gdb.TYPE_CODE_INT else None
        target = pointer.target()
        subprinter = self._by_type.get(target.name or "") or self._by_type.get(
            f"struct {target.strip_typedefs().tag}"
        )
        if subprinter is None or not subprinter.enabled:
            return None
        try:
            address = 0 if value.is_optimized_out else int(value)
        except gdb.error:
            return None
        text = subprinter.describe(address) if address else None
        if text is None:
            return None
        return _Described(f"{address:#x}", text)

    def _state(self, value: gdb.Value) -> Optional[_Described]:
        """It is asked of every integer that gdb prints, so it leaves other programs at once."""
        if not (
            self._states.enabled
            and value.type.sizeof in _STATE_BYTES
            and gdb.lookup_global_symbol("job_list")
        ):
            return None
        with contextlib.suppress(gdb.error, GdbextError):
            place = None if value.is_optimized_out else value.address
            daemon = registry.recognise(SESSION.recent_target()) if place is not None else None
            if daemon and place is not None:
                address, size = int(place), value.type.sizeof
                # A value from the history may be older than the memory at its address.
                text = daemon.describe_number(address, size)
                if text and daemon.target.memory.integer(address, size) == int(value):
                    return _Described(str(int(value)), text)
        return None


def register() -> None:
    gdb.printing.register_pretty_printer(None, _Printer(), replace=True)
