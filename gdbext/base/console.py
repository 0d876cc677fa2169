"""Writing to the user, from the launcher or from inside gdb.

Results go to stdout and nothing else does. Under the launcher, gdb's own streams go to a log, and ours are
other descriptors.
"""

import contextlib
import locale
import os
import re
import select
import sys
from typing import Optional

# Control codes, bidirectional overrides, line separators and the surrogates that stand for invalid bytes.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_PIECE, _MOST_UNWRITTEN = 1 << 16, 1 << 22
_SURE_TO_FIT = 128  # into a terminal or a pipe that has room at all


def printable(text: str) -> str:
    """Text that cannot steer a terminal or fake a line."""
    return _UNSAFE.sub(lambda match: match.group().encode("unicode_escape").decode(), text)


class Stream:
    def __init__(self, name: str, descriptor: int) -> None:
        self._name = name
        self.descriptor = descriptor
        self.may_be_lost = False  # a log, which is not worth ending for
        self._is_direct = False
        self._may_wait = True
        self._unwritten = bytearray()

    def redirect(self, descriptor: int) -> None:
        """Write straight to `descriptor`, past Python's and gdb's streams."""
        self.descriptor, self._is_direct = descriptor, True

    def write(self, text: str) -> None:
        with contextlib.suppress(*[OSError] * self.may_be_lost):
            self._write(text)

    def _write(self, text: str) -> None:
        encoding = locale.getpreferredencoding(False) or "ascii"
        data = text.encode(encoding, "backslashreplace")
        if self._is_direct:
            if len(self._unwritten) < _MOST_UNWRITTEN:
                self._unwritten += data
            self._drain()
        else:
            stream = getattr(sys, self._name)
            stream.write(data.decode(encoding))
            stream.flush()

    def stop_waiting(self) -> None:
        """While gdb holds the daemon: what a pager or a stopped terminal does not take is kept for later."""
        self._may_wait = False

    def wait_again(self) -> None:
        self._may_wait = True
        with contextlib.suppress(OSError):
            self._drain()

    def is_ready(self) -> bool:
        return self._may_wait or bool(select.select([], [self.descriptor], [], 0)[1])

    def _drain(self) -> None:
        try:
            while self._unwritten and self.is_ready():
                most = _PIECE if self._may_wait else _SURE_TO_FIT
                del self._unwritten[: os.write(self.descriptor, self._unwritten[:most])]
        except BaseException:
            self._unwritten.clear()
            raise


OUT = Stream("stdout", 1)
ERR = Stream("stderr", 2)


def tell(message: str) -> None:
    """One line on stderr."""
    ERR.write(f"gdbext: {printable(message)}\n")


def progress(message: Optional[str]) -> None:
    """Replace the status line of a terminal; None clears it."""
    if os.isatty(ERR.descriptor) and ERR.is_ready():
        os.write(ERR.descriptor, b"\r\x1b[K" + printable(message or "").encode("ascii", "replace"))
