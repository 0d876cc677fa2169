"""Which threads wait for which, through locks and joins."""

from typing import Dict, List, Sequence, Set

from gdbext.waits import calls
from gdbext.waits.threads import SurveyedThread


class WaitGraph:
    def __init__(self, threads: Dict[int, SurveyedThread], blocked: Set[int]) -> None:
        """Of the threads that wait for a lock or a leader, only those in `blocked` count: the others got it since."""
        self._blocked = frozenset(blocked)
        self._blockers = {
            tid: [blocker for blocker in thread.blockers if blocker in threads]
            for tid, thread in threads.items()
            if tid in blocked or thread.wait.kind == calls.JOIN
        }

    def behind(self, tids: Sequence[int]) -> Set[int]:
        """The threads that wait for a lock because of these, directly or not."""
        found = set(tids)
        while True:
            more = {tid for tid, blockers in self._blockers.items() if found.intersection(blockers)} - found
            if not more:
                return found.difference(tids) & self._blocked
            found |= more

    def cycles(self) -> List[List[int]]:
        cycles: List[List[int]] = []
        for start in sorted({blocker for blockers in self._blockers.values() for blocker in blockers}):
            paths, seen = [[start]], {tid for cycle in cycles for tid in cycle}
            while paths and start not in seen:
                path = paths.pop(0)
                for blocker in self._blockers.get(path[-1], ()):
                    if blocker in seen:
                        continue
                    seen.add(blocker)
                    if blocker == start:
                        cycles.append(path)
                    else:
                        paths.append([*path, blocker])
        return cycles
