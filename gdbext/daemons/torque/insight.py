"""What the crash and hang analyses should know about pbs_server."""

import bisect
from typing import Dict, List, Optional, Sequence

from gdbext.cdata.records import Record
from gdbext.daemons.insight import Insight, Subject
from gdbext.daemons.torque.server import Server, node_name, state_name
from gdbext.target.target import Target

_HELPER_FILES = ("list_link.c", "container.hpp", "pbs_log.c", "log_event.c", "attr_func.c")


class TorqueInsight(Insight):
    def __init__(self, target: Target) -> None:
        self._target = target

    def is_helper(self, function: str, file: str) -> bool:
        return file in _HELPER_FILES or file.startswith("attr_fn_")

    def subjects(self, record: Record) -> List[Subject]:
        if record.has("ji_qs.ji_jobid"):
            details = {
                "state": state_name(record.number("ji_qs.ji_state")),
                "queue": record.text("ji_qs.ji_queue"),
            }
            return [Subject("job", record.text("ji_qs.ji_jobid"), record.address, details)]
        if record.has("qu_qs.qu_name"):
            return [Subject("queue", record.text("qu_qs.qu_name"), record.address)]
        if record.has("nd_name"):
            return [Subject("node", node_name(record), record.address)]
        return []

    def subjects_at(self, addresses: Sequence[int]) -> Dict[int, List[Subject]]:
        """Most of Torque's code is handed an attribute or a link, which lies inside its job."""
        server = self._target.derived(Server)
        jobs, found = sorted(server.jobs().elements), {}
        for address in addresses:
            index = bisect.bisect_right(jobs, address) - 1
            if index >= 0 and address < jobs[index] + server.job_type.size:
                found[address] = self.subjects(self._target.record(server.job_type, jobs[index]))
        return found

    def endless_list(self, addresses: Sequence[int]) -> Optional[str]:
        server = self._target.derived(Server)
        chains = {server.all_jobs: server.jobs(), "svr_queues": server.queues(), **server.other_lists()}
        for name, chain in chains.items():
            if chain.damage and chain.damage.loops and not set(addresses).isdisjoint(chain.elements):
                return f"{name} loops back on itself at {chain.damage.address:#x}"
        return None
