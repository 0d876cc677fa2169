"""The lines of source around a frame's, if its file is on this machine."""

import contextlib
import itertools
import os
from typing import List, NamedTuple, Optional

from gdbext.target.debugger import Frame

_CONTEXT_LINES = 3
_LONGEST_LINE = 200


class Excerpt(NamedTuple):
    path: str
    first_line: int
    lines: List[str]
    line: int  # the frame's


def around(frame: Frame) -> Optional[Excerpt]:
    source = frame.source()
    if source is None or not os.path.isfile(source.path):
        return None
    first = max(1, source.line - _CONTEXT_LINES)
    with contextlib.suppress(OSError), open(source.path, encoding="utf-8", errors="replace") as file:
        wanted = itertools.islice(file, first - 1, source.line + _CONTEXT_LINES)
        lines = [line.rstrip()[:_LONGEST_LINE] for line in wanted]
        if len(lines) > source.line - first:
            return Excerpt(source.path, first, lines, source.line)
    return None
