"""Which functions the threads are in, for a check that need not name or judge each frame."""

from typing import Iterator, List, Optional

from gdbext.target.debugger import MOST_FRAMES
from gdbext.target.target import Target


def of_threads(target: Target, depth: int = MOST_FRAMES, tid: Optional[int] = None) -> Iterator[List[str]]:
    """Innermost first, for each thread or only for `tid`. A stack is unwound when its turn comes."""
    for thread in target.debugger.threads():
        if tid in (None, thread.tid):
            yield [frame.function for frame in thread.frames(depth)]
