"""Being the kernel's first victim when memory runs out, so that the daemon is not. Children inherit it."""

import contextlib
from typing import Iterator

_FILE = "/proc/self/oom_score_adj"
_FIRST = "1000"


def current() -> str:
    with contextlib.suppress(OSError), open(_FILE) as file:
        return file.read()
    return "0"


def set_to(score: str) -> None:
    with contextlib.suppress(OSError), open(_FILE, "w") as file:
        file.write(score)


@contextlib.contextmanager
def first_victim() -> Iterator[None]:
    global original
    outer, before = original, current()
    original = outer or before
    set_to(_FIRST)
    try:
        yield
    finally:
        set_to(before)
        original = outer


original = ""  # the user's own, while we are the first victim: a daemon that we start must not inherit ours
