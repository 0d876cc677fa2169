"""What the crash and hang analyses should know about a schedd."""

from typing import Callable, Dict, Iterable, List, Sequence, Tuple

from gdbext.daemons.condor.queue import Queue
from gdbext.daemons.insight import Insight, Subject

# _EXCEPT_ is how HTCondor aborts.
_HELPERS = ("_EXCEPT_", "dprintf", "_condor_dprintf", "formatstr", "vformatstr", "MyString::", "HashTable<")


class CondorInsight(Insight):
    def __init__(self, find_queue: Callable[[], Queue], find_users: Callable[[], Iterable[str]]) -> None:
        self._find_queue, self._find_users = find_queue, find_users

    def people(self) -> Iterable[Tuple[str, str]]:
        return [("user", name) for name in self._find_users()]

    def is_helper(self, function: str, file: str) -> bool:
        return function.startswith(_HELPERS)

    def subjects_at(self, addresses: Sequence[int]) -> Dict[int, List[Subject]]:
        queue = self._find_queue()
        if queue.id_offset is None:
            return {}
        found = {}
        for address in set(addresses).intersection([*(queue.jobs or ()), *(queue.clusters or ())]):
            cluster, proc = queue.ids(address, queue.id_offset)
            is_job = proc >= 0
            found[address] = [
                Subject("job", f"{cluster}.{proc}", address)
                if is_job
                else Subject("cluster", str(cluster), address)
            ]
        return found
