"""What a daemon's folder can tell the crash and hang analyses, and `triage`.

Any method may raise `Incomplete`; the analysis then goes on without its answer.
"""

from typing import Dict, Iterable, List, NamedTuple, Optional, Sequence, Tuple

from gdbext.cdata.records import Record
from gdbext.report import Row, Tile
from gdbext.target.debugger import Frame


class Subject(NamedTuple):
    """One of the daemon's records, as its administrator knows it."""

    kind: str  # "job", "step", "node", "partition", "rpc", ...
    id: str  # as the daemon's own tools print it
    address: int
    details: Row = {}  # personal data goes under `name`, `user` and `account`, and nowhere else


class NamedLock(NamedTuple):
    name: str
    address: int
    size: int
    # For a lock that the daemon builds from counters: its readers and writers. None for a pthread rwlock.
    holders: Optional[Tuple[int, int]] = None


class KnownBug(NamedTuple):
    """Matches a crash that has `function` on its stack, and `expression` in the name of its bad value."""

    function: str
    expression: str
    first_release: str  # "" if it is not known
    fixed_release: str
    reference: str  # the commit or ticket
    cause: str
    advice: str = ""


class Insight:
    """The default knows nothing, which suits any program."""

    known_bugs: Sequence[KnownBug] = ()
    # The daemon's own functions that take and drop its named locks, for finding who is between the two.
    lock_calls: Sequence[Tuple[str, str]] = ()

    def is_helper(self, function: str, file: str) -> bool:
        """Whether this is container, string or logging code, whose callers are to blame for its faults.

        `file` is the base name of its source, or "" without debug info.
        """
        return False

    def subjects(self, record: Record) -> List[Subject]:
        """What a struct is, if a variable of the faulting thread points at it; then what it belongs to."""
        return []

    def subjects_at(self, addresses: Sequence[int]) -> Dict[int, List[Subject]]:
        """As `subjects`, for those bare pointers that the daemon's own lists show to be records, or parts of one."""
        return {}

    def subject_numbered(self, variable: str, number: int) -> Optional[Subject]:
        """What an integer variable of that name, such as `job_id`, refers to."""
        return None

    def is_freed(self, record: Record) -> bool:
        """Whether the daemon's own marks, such as a magic number, show this struct to be freed."""
        return False

    def locks(self) -> List[NamedLock]:
        return []

    def lock_name(self, address: int) -> Optional[str]:
        """For a lock that is not one of `locks`, if there is a better name than its variable's."""
        return None

    def awaited_lock(self, frames: Sequence[Frame]) -> Optional[Tuple[str, str]]:
        """For locks made of counters: the name of the one that this thread waits for, and "read" or "write"."""
        return None

    def duty(self, functions: Sequence[str], is_main_thread_joining: bool) -> str:
        """Why a thread with this stack should not sleep for long, as in `serving an RPC`; else ""."""
        return ""

    def endless_list(self, addresses: Sequence[int]) -> Optional[str]:
        """A list of the daemon's that loops back on itself, in words. `addresses` are a busy thread's registers."""
        return None

    def node_map(self) -> List[Tile]:
        return []

    def people(self) -> Iterable[Tuple[str, str]]:
        """("user" or "account", name) for each name that could appear in a message and must not be posted."""
        return ()
