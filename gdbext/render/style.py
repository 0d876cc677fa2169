"""What the reader's terminal can show, and how much of it they asked for."""

import contextlib
import os
from typing import NamedTuple, Optional

USUAL_ROWS = 40
_USUAL_WIDTH = 110
_CODES = {"heading": "1", "dim": "2", "error": "1;31", "warning": "1;33", "note": "36", "clean": "32"}


class Style(NamedTuple):
    colour: bool = False
    columns: Optional[int] = None  # of the terminal; None for a file or a pipe
    rows: Optional[int] = None  # --limit; 0 for --all; None for each table's own number
    is_whole: bool = False  # every row and cell, unless --limit says otherwise

    @classmethod
    def for_output(cls, descriptor: int, rows: Optional[int]) -> "Style":
        if not os.isatty(descriptor):
            return cls(rows=rows)
        columns = None
        with contextlib.suppress(OSError):
            columns = os.get_terminal_size(descriptor).columns or None
        return cls(not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb", columns, rows)

    @property
    def prose_width(self) -> int:
        return max(30, min(self.columns or _USUAL_WIDTH, _USUAL_WIDTH))

    def shown(self, total: int, usual: Optional[int] = None) -> int:
        """How many of `total` items to show."""
        limit = (0 if self.is_whole else usual or USUAL_ROWS) if self.rows is None else self.rows
        return min(total, limit) if limit else total

    def paint(self, text: str, style: str) -> str:
        return f"\x1b[{_CODES[style]}m{text}\x1b[0m" if self.colour and text and style in _CODES else text
