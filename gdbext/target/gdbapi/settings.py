"""gdb settings changed for a moment, and put back."""

import contextlib
from typing import ContextManager, Iterator

import gdb


@contextlib.contextmanager
def switched_off(*names: str) -> Iterator[None]:
    """Those that this gdb lacks are skipped."""
    changed = []
    try:
        for name in names:
            with contextlib.suppress(RuntimeError):
                if gdb.parameter(name):
                    gdb.execute(f"set {name} off", to_string=True)
                    changed.append(name)
        yield
    finally:
        for name in changed:
            gdb.execute(f"set {name} on", to_string=True)


def read_only() -> ContextManager[None]:
    """For all work on a gdb.Value: gdb calls into the process on its own, such as malloc to place an array.

    gdb 8.2 cannot forbid calls, but none can start without writing to the stack.
    """
    return switched_off("may-call-functions", "may-write-memory")
