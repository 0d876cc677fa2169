"""What the runner is asked to do, and how that reaches another process."""

import json
import os
from typing import Any, Callable, NamedTuple, Optional, Sequence

DEFAULT_MAX_PAUSE = 3.0


class Request(NamedTuple):
    """One command on one target. From `pid` on, the fields are named as the launcher's options are."""

    arguments: Sequence[str]  # the command's name first; only gdb's side reads them
    controls: bool = False  # gdb stays attached, and may set breakpoints
    is_nested: bool = False  # another gdbext reads the result
    pid: Optional[str] = None  # or a name
    core: Optional[str] = None
    start: Sequence[str] = ()  # a command line
    attach: bool = False
    max_pause: float = DEFAULT_MAX_PAUSE
    stop_all: bool = False
    exe: Optional[str] = None
    sysroot: Optional[str] = None
    debug_dir: Optional[str] = None
    debuginfod: bool = False
    gdb: Optional[str] = None
    json: bool = False


def encode(fields: Sequence[object]) -> str:
    """For the environment, where gdb parses nothing. Text goes as bytes: two Pythons may differ in locale."""
    return json.dumps(_recoded(fields, lambda text: os.fsencode(text).decode("latin-1")))


def decode(encoded: str) -> Any:
    return _recoded(json.loads(encoded), lambda text: os.fsdecode(text.encode("latin-1")))


def _recoded(value: object, recode: Callable[[str], str]) -> object:
    if isinstance(value, (list, tuple)):
        return [_recoded(item, recode) for item in value]
    return recode(value) if isinstance(value, str) else value
