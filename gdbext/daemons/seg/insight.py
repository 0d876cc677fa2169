"""What the crash and hang analyses should know about a SEG."""

import re
from typing import Callable, Dict, List, Sequence

from gdbext.daemons.insight import Insight, Subject
from gdbext.daemons.seg.state import State

_HELPERS = re.compile(r"globus_([il]_)?(libc|list|fifo|hashtable|priority_q|handle_table|memory|strptime)")


class SegInsight(Insight):
    def __init__(self, find_state: Callable[[], State]) -> None:
        self._find_state = find_state

    def is_helper(self, function: str, file: str) -> bool:
        return bool(_HELPERS.match(function))

    def subjects_at(self, addresses: Sequence[int]) -> Dict[int, List[Subject]]:
        """A thread that holds the module's state, or a place in its buffer, was reading the log."""
        state = self._find_state()
        start, length = state.record.number("buffer"), state.record.number("buffer_length")
        return {
            address: [Subject("log", state.path, state.record.address)]
            for address in addresses
            if address == state.record.address or start <= address < start + length
        }
