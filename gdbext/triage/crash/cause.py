"""What the analysis concludes."""

from typing import NamedTuple, Optional

from gdbext.base.problems import Details
from gdbext.dataflow.origins import Origin

KEEP_CORE = "Keep the core and the program, and send a `triage` report to the daemon's developers."
FIND_WRITER = (
    "The damage was done earlier, by other code. To find it, run the daemon under valgrind or with "
    "-fsanitize=address on a test system. " + KEEP_CORE
)


class Cause(NamedTuple):
    code: str
    message: str  # "{}" stands for the bad value's name, if there is a bad value
    advice: str = KEEP_CORE
    bad: Optional[Origin] = None
    noun: str = ""  # for a bad value with no name
    details: Details = {}  # for its finding
