"""The times that the module remembers, and whether they make it drop new events."""

import os
import time
from typing import NamedTuple, Optional

from gdbext.base import units
from gdbext.base.problems import ERROR, WARNING, Problems
from gdbext.daemons.seg.activity import Activity
from gdbext.daemons.seg.logs import RESTART
from gdbext.daemons.seg.state import State
from gdbext.target.target import Target

_CLOCK_SKEW_SECONDS = 300
_YEAR_10000 = 253402300800


class Timestamps(NamedTuple):
    start: int  # events before this are dropped
    log_end: Optional[int]  # only lsf has it
    log_start: Optional[int]  # only sge has it


def read(state: State) -> Timestamps:
    return Timestamps(
        state.start_timestamp, state.optional("end_of_file_timestamp"), state.optional("file_timestamp")
    )


def date(timestamp: int) -> str:
    if not 0 <= timestamp < _YEAR_10000:
        return str(timestamp)
    return f"{timestamp} ({time.strftime('%Y-%m-%d %H:%M:%S UTC', time.gmtime(timestamp))})"


def check_start(target: Target, state: State, doing: Optional[Activity], problems: Problems) -> None:
    if target.facts:
        now = target.facts.taken_at
    elif doing and doing.poll:
        now = doing.poll.due_at
    else:
        now = os.stat(target.core.path).st_mtime if target.core else time.time()
    ahead = state.start_timestamp - now
    if ahead > _CLOCK_SKEW_SECONDS:
        far = ahead > 86400
        problems.find(
            "start-timestamp-in-future",
            ERROR if far else WARNING,
            f"start_timestamp is {date(state.start_timestamp)}, {units.duration(ahead)} ahead, "
            f"so every event {'is dropped' if far else 'stamped before then is dropped'}",
            "Either -t or a clock was wrong, or the lsf module took an unset value for it on reading a rotated "
            f"log's header. {RESTART}",
            start_timestamp=state.start_timestamp,
        )
