"""What passes between the launcher and its gdb."""

import json
from typing import NamedTuple, Optional, Sequence

from gdbext.base import console
from gdbext.base.errors import UsageError

VARIABLE = "GDBEXT_HANDOVER"
# On the progress pipe: any number of these, then the exit code in decimal.
ALIVE = b"."
ANSWERING = b"!"  # once, before the first byte of the result


class Handover(NamedTuple):
    arguments: Sequence[str]  # as in the Request
    is_nested: bool
    core: Optional[str]
    pid: Optional[int]
    given_core: Optional[str]  # the user's own file, of which `core` may be an unpacked copy
    is_cut_in_copying: bool
    launcher: int  # its pid
    has_terminal: bool
    oom_score: str  # the user's own
    stdin: int  # inherited descriptors
    stdout: int
    stderr: int
    progress: int  # a pipe; gdb's own exit code cannot tell a finding from a failure
    calls: int  # a socket, for what a paged gdb cannot fork for
    watchdog: Optional[int]  # a socket, if gdb is to attach


def send_error(error: UsageError) -> None:
    """A nested command's answer in place of a record. It has a line of its own, as a record may be cut short."""
    console.OUT.write("\n" + json.dumps({"error": {"message": error.message, "advice": error.advice}}) + "\n")
