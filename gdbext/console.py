"""Writing to the user, from the launcher or from inside gdb.

Results go to stdout and nothing else does. Under the launcher, gdb's own streams go to a log, and ours are
other descriptors.
"""

import locale
import os
import re
import sys
from typing import Optional

# Control codes, bidirectional overrides, line separators and the surrogates that stand for invalid bytes.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Text that cannot steer a terminal or fake a line."""
    return _UNSAFE.sub(lambda match: match.group().encode("unicode_escape").decode(), text)


class Stream:
    def __init__(self, name: str, descriptor: int) -> None:
        self._name = name
        self.descriptor = descriptor
        self._is_direct = False

    def redirect(self, descriptor: int) -> None:
        """Write straight to `descriptor`, past Python's and gdb's streams."""
        self.descriptor, self._is_direct = descriptor, True

    def write(self, text: str) -> None:
        encoding = locale.getpreferredencoding(False) or "ascii"
        data = text.encode(encoding, "backslashreplace")
        if self._is_direct:
            unwritten = memoryview(data)
            while unwritten:
                unwritten = unwritten[os.write(self.descriptor, unwritten) :]
        else:
            stream = getattr(sys, self._name)
            stream.write(data.decode(encoding))
            stream.flush()


OUT = Stream("stdout", 1)
ERR = Stream("stderr", 2)


def tell(message: str) -> None:
    """One line on stderr."""
    ERR.write(f"gdbext: {printable(message)}\n")


def progress(message: Optional[str]) -> None:
    """Replace the status line of a terminal; None clears it."""
    if os.isatty(ERR.descriptor):
        os.write(ERR.descriptor, b"\r\x1b[K" + printable(message or "").encode("ascii", "replace"))
