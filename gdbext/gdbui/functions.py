"""`$job(42)` and its like, and the value history: what lets one result lead to the next."""

import contextlib
import re
from typing import Optional

import gdb

from gdbext.base import console
from gdbext.base.errors import GdbextError, UsageError
from gdbext.daemons import registry
from gdbext.gdbapi.session import SESSION
from gdbext.gdbapi.settings import read_only
from gdbext.report import Subject

_PREFIX, _VARIABLE = "_gdbext_", "_gdbext_record"
_LAST_THAT_CAN_COPY = 16  # a later gdb frees a copied function twice, and crashes


def refusal(message: str) -> gdb.GdbError:
    return gdb.GdbError(console.printable(message).encode("ascii", "backslashreplace").decode())


def _pointer(type_name: Optional[str], address: int) -> gdb.Value:
    """To void where gdb lacks the type, as in a stripped daemon."""
    type_ = gdb.lookup_type("void")
    with contextlib.suppress(gdb.error):
        type_ = gdb.lookup_type(type_name or "void")
    return gdb.Value(address).cast(type_.pointer())


def _as_typed(value: gdb.Value) -> str:
    type_ = value.type.strip_typedefs()
    if type_.code == gdb.TYPE_CODE_FLT:  # 6.10 would be 6.1 by now
        raise UsageError("it takes no fraction", 'Put the id of a step in quotes, as in "12.0".')
    is_text = type_.code in (gdb.TYPE_CODE_ARRAY, gdb.TYPE_CODE_PTR) and (
        type_.target().strip_typedefs().unqualified().name == "char"
    )
    return value.string() if is_text else str(int(value))


class _Function(gdb.Function):
    def __init__(self, name: str, explanation: str, prefix: str = "") -> None:
        self._name, self.__doc__ = name, explanation
        super().__init__(prefix + name)

    def invoke(self, *arguments: gdb.Value) -> gdb.Value:
        try:
            with read_only():
                typed = list(map(_as_typed, arguments))
            # gdb is in the middle of an expression, and must not lose a symbol file.
            daemon = registry.recognise(SESSION.recent_target())
            if daemon is None or self._name not in daemon.functions:
                raise UsageError(f"it is not for {daemon.name if daemon else 'this program'}")
            type_, address = daemon.call(self._name, typed)
        except (GdbextError, gdb.error, UnicodeError) as error:
            raise refusal(f"${self._name}: {error}") from None
        return _pointer(type_.name if type_ else None, address)


def leave_in_history(subject: Subject) -> str:
    """What `print` would say of it."""
    gdb.set_convenience_variable(_VARIABLE, _pointer(*subject))
    with read_only():
        return gdb.execute(f"print ${_VARIABLE}", to_string=True) or ""


def register() -> None:
    for name, explanation in dict(
        each for daemon in registry.KNOWN for each in daemon.functions.items()
    ).items():
        _Function(name, explanation, _PREFIX)
        if gdb.convenience_variable(name) is not None:
            continue
        # Scripts say `set $node = ...`, which gdb refuses for a function but allows for a copy of one.
        if int(re.findall(r"\d+", gdb.VERSION)[0]) <= _LAST_THAT_CAN_COPY:
            gdb.execute(f"set ${name} = ${_PREFIX}{name}")
        else:
            _Function(name, explanation)
