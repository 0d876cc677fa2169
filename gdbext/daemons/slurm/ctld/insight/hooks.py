"""What Slurm's records and locks tell the crash and hang analyses."""

import contextlib
import re
from typing import Dict, Iterator, List, Optional, Sequence, Tuple

from gdbext.base.errors import Incomplete, MissingDebugInfo
from gdbext.base.lazy import lazy
from gdbext.base.problems import Problems
from gdbext.cdata.records import Record
from gdbext.daemons.insight import Insight, NodeState, Subject
from gdbext.daemons.slurm.common.known_bugs import KNOWN_BUGS
from gdbext.daemons.slurm.ctld import jobs, locks, node_listing
from gdbext.daemons.slurm.ctld.cluster import Cluster
from gdbext.daemons.slurm.ctld.controller import Controller
from gdbext.daemons.slurm.ctld.insight import stripped
from gdbext.daemons.slurm.ctld.insight.subjects import Subjects, node_state
from gdbext.target.debugger import Frame
from gdbext.waits.hints import NamedLock

_HELPER_FILES = re.compile(
    r"(bitstring|hostlist|list|locks|log|pack|strlcpy|threadpool|x(assert|hash|malloc|string|tree))\.c$"
)
_HELPER_NAMES = re.compile(
    r"(slurm_)?(_?x(m|c|re|rec)alloc|xfree|xsize|_?xstr|xhash_|list_|bit_|host(list|set)_|(un)?pack(\d|mem|str|_time)"
    r"|(un)?lock_slurmctld$|(fatal|fatal_abort|error|info|verbose|debug\d?|log_var|log_oom|_*xassert_failed)$)"
)
_ACCOUNTING_LOCKS = ("assoc", "file", "qos", "res", "tres", "user", "wckey")
_WAITS = {"_wr_rdlock": "read", "_wr_wrlock": "write"}
_MOODS = {
    "idle": "idle",
    "allocated": "busy",
    "mixed": "busy",
    "completing": "busy",
    "planned": "idle",
    "reserved": "idle",
    "future": "off",
}


class SlurmInsight(Insight):
    known_bugs = KNOWN_BUGS
    lock_calls = (("lock_slurmctld", "unlock_slurmctld"),)

    def __init__(self, controller: Controller) -> None:
        self.controller = controller

    @lazy
    def _subjects(self) -> Subjects:
        return Subjects(self.controller)

    def is_helper(self, function: str, file: str) -> bool:
        is_general = _HELPER_FILES.match(file) if file else _HELPER_NAMES.match(function)
        return bool(is_general) or function == "assoc_mgr_lock"

    def subjects(self, record: Record) -> List[Subject]:
        return self._subjects.of(record)

    def subjects_at(self, addresses: Sequence[int]) -> Dict[int, List[Subject]]:
        try:
            return self._subjects.at(addresses)
        except MissingDebugInfo:
            return stripped.jobs_at(self.controller, addresses)

    def subject_numbered(self, variable: str, number: int) -> Optional[Subject]:
        return self._subjects.numbered(variable, number)

    def is_freed(self, record: Record) -> bool:
        return self._subjects.is_freed(record)

    def locks(self) -> List[NamedLock]:
        try:
            found = locks.read(self.controller)
        except MissingDebugInfo:
            return stripped.named_locks(self.controller)
        if self.controller.variable("slurmctld_locks").type.kind == "array":
            return [NamedLock(lock.name, lock.address, lock.size) for lock in found]
        counters = [self.controller.memory.integers(lock.address, 4, 2) for lock in found]
        return [NamedLock(x.name, x.address, x.size, (n[0], n[1])) for x, n in zip(found, counters)]

    def lock_name(self, address: int) -> Optional[str]:
        array = self.controller.symbol("assoc_mgr_locks")
        size = self.controller.memory.arch.library.rwlock_size
        if array is None or array.size != len(_ACCOUNTING_LOCKS) * size:
            return None
        index = (address - array.address) // size
        return f"assoc_mgr {_ACCOUNTING_LOCKS[index]} lock" if 0 <= index < len(_ACCOUNTING_LOCKS) else None

    def awaited_lock(self, frames: Sequence[Frame]) -> Optional[Tuple[str, str]]:
        for frame in frames:
            mode = _WAITS.get(frame.function.partition(".")[0])
            for variable in frame.variables() if mode else ():
                record = (
                    self.controller.target.record_of(variable.value) if variable.name == "datatype" else None
                )
                if mode and record and record.number() < len(locks.NAMES):
                    return locks.NAMES[record.number()], mode
        return None

    def duty(self, functions: Sequence[str], is_main_thread_joining: bool) -> str:
        if is_main_thread_joining:
            return "shutting down or changing its role"
        return "serving an RPC" if "slurmctld_req" in functions else ""

    def endless_list(self, addresses: Sequence[int]) -> Optional[str]:
        return stripped.endless_list(self.controller, addresses)

    def node_states(self) -> List[NodeState]:
        tiles = []
        # slurm-check reports any damage.
        for node in node_listing.every_node(Cluster(self.controller, Problems())):
            state = node_state(node.state, node.flags)
            word = state.partition(",")[0]
            mood = _MOODS.get(word, "error" if word == "down" else "warning")
            tiles.append(NodeState(node.name, state, "off" if state == "idle, powered down" else mood))
        return tiles

    def people(self) -> Iterator[Tuple[str, str]]:
        seen = set()
        for job in jobs.walk(self.controller, Problems()):
            owner = (job.record.number("user_id"), job.record.number("account"))
            if owner not in seen:
                seen.add(owner)
                with contextlib.suppress(Incomplete):
                    yield "user", self._subjects.user(job.record)
                    yield "account", job.record.text("account", 256)
