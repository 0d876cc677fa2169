"""From who waits for whom, to the few threads and locks that are the cause."""

from typing import AbstractSet, Dict, List, NamedTuple, Optional, Sequence, Set

from gdbext.base.problems import ERROR, NOTE, WARNING
from gdbext.linux.process_facts import Child, ProcessFacts
from gdbext.waits import calls
from gdbext.waits.graph import WaitGraph
from gdbext.waits.peers import Peers
from gdbext.waits.progress import Progress
from gdbext.waits.survey import Lock, SurveyedThread

_FEW = 3


class Cause(NamedTuple):
    code: str
    severity: str
    threads: Sequence[SurveyedThread] = ()  # those to blame: a cycle, or several that are stuck alike
    waiting: AbstractSet[int] = frozenset()  # the threads that wait as a result
    lock: Optional[Lock] = None
    waiter: Optional[SurveyedThread] = None  # one that waits for `lock`
    child: Optional[Child] = None


class Doubt(NamedTuple):
    """Threads that one look cannot tell from busy ones."""

    threads: Sequence[SurveyedThread]
    waiting: AbstractSet[int]
    is_holder: bool  # they run, and hold what those wait for


class Verdict(NamedTuple):
    causes: List[Cause]
    doubts: List[Doubt]
    blocked: Set[int]
    culprits: Set[int]

    @property
    def is_stuck(self) -> bool:
        return any(cause.severity != NOTE for cause in self.causes)


def judge(
    threads: Dict[int, SurveyedThread], progress: Optional[Progress], facts: Optional[ProcessFacts]
) -> Verdict:
    """`progress` is None after one look."""
    return _Judge(threads, progress, facts).run()


class _Judge:
    def __init__(
        self, threads: Dict[int, SurveyedThread], progress: Optional[Progress], facts: Optional[ProcessFacts]
    ) -> None:
        self._threads = threads
        self._progress = progress
        self._facts = facts
        # With no thread at work, nothing is about to change: one look is then proof enough.
        is_quiet = all(each.wait.kind not in (calls.RUNNING, calls.CALL) for each in threads.values())
        self._is_lasting = bool(progress) or is_quiet
        blocked = {tid for tid, each in threads.items() if each.lock and self._has_not_moved(tid)}
        self._graph = WaitGraph(threads, blocked)
        self._verdict = Verdict([], [], blocked, set())
        self._stalls: List[Cause] = []

    def _has_not_moved(self, tid: int) -> bool:
        return self._progress is None or tid in self._progress.stuck

    def run(self) -> Verdict:
        verdict = self._verdict
        if self._progress and self._progress.is_stopped:
            return verdict._replace(causes=[Cause("process-stopped", ERROR)])
        for cycle in self._graph.cycles():
            threads = [self._threads[tid] for tid in cycle]
            if self._is_lasting or not any(each.lock and each.lock.is_inferred for each in threads):
                self._blame(Cause("deadlock", ERROR, threads, self._graph.behind(cycle)))
        awaited = filter(None, (self._threads[tid].lock for tid in verdict.blocked))
        for lock in {lock.address: lock for lock in awaited if not lock.holders}.values():
            self._abandoned(lock)
        for alike in self._undecided():
            self._judge_threads(alike)
        # Behind a proven cause, a stalled request is only a symptom.
        is_proven = any(cause.severity == ERROR for cause in verdict.causes)
        for stall in self._stalls:
            verdict.blocked.update(each.tid for each in stall.threads)
            if not is_proven:
                verdict.causes.append(stall)
                verdict.culprits.add(stall.threads[0].tid)
        self._note_children()
        verdict.doubts.sort(
            key=lambda doubt: (len(doubt.waiting) * doubt.is_holder, doubt.threads[0].tid), reverse=True
        )
        return verdict._replace(doubts=[] if verdict.is_stuck else verdict.doubts[:_FEW])

    def _blame(self, cause: Cause) -> None:
        self._verdict.causes.append(cause)
        self._verdict.culprits.update(each.tid for each in cause.threads)

    def _note_children(self) -> None:
        children = self._facts.children if self._facts else []
        is_named = any(cause.code == "child-stopped" for cause in self._verdict.causes)
        for child in [each for each in children if each.state == "T" and not is_named][:_FEW]:
            self._blame(Cause("child-stopped", NOTE, child=child))
        for child in [each for each in children if each.state == "Z"][:_FEW]:
            self._blame(Cause("dead-child", NOTE, child=child))

    def _undecided(self) -> List[List[SurveyedThread]]:
        """Threads that wait for no lock, grouped so that one cause speaks for all that are stuck alike."""
        groups: Dict[object, List[SurveyedThread]] = {}
        for tid, thread in self._threads.items():
            if tid not in self._verdict.culprits and thread.lock is None:
                has_moved = not (
                    self._has_not_moved(tid) or (self._progress and tid in self._progress.spinning)
                )
                place = thread.endless_loop.evidence if thread.endless_loop else tuple(thread.places)
                # The other workers of a pool are not to blame for the one that kept a lock.
                is_idle_holder = thread.wait.kind == calls.IDLE and bool(thread.holds)
                groups.setdefault((place, has_moved, is_idle_holder), []).append(thread)
        return [sorted(group, key=lambda thread: not thread.holds) for group in groups.values()]

    def _abandoned(self, lock: Lock) -> None:
        tids = [tid for tid in sorted(self._verdict.blocked) if self._threads[tid].lock is lock]
        waiter = self._threads[tids[0]]
        cause = Cause("lock-never-released", ERROR, (), self._graph.behind(tids).union(tids), lock, waiter)
        if lock.state.owner and waiter.wait.is_shared:
            self._blame(
                cause._replace(code="lock-held-elsewhere", severity=WARNING if self._progress else NOTE)
            )
        elif lock.state.owner:
            self._blame(cause._replace(code="lock-owner-gone"))
        elif self._progress or (lock.state.is_held and self._is_lasting):
            self._blame(cause)

    def _judge_threads(self, alike: List[SurveyedThread]) -> None:
        thread, progress = alike[0], self._progress
        behind = self._graph.behind([each.tid for each in alike])
        if thread.tid in progress.spinning if progress else thread.endless_loop:
            self._blame(Cause("spinning", ERROR if behind or thread.endless_loop else WARNING, alike, behind))
        elif progress and thread.tid in progress.uninterruptible:
            self._blame(Cause("stuck-in-io", ERROR, alike, behind))
        elif behind and (thread.wait.kind != calls.JOIN or thread.holds):
            self._holders(alike, behind)
        elif self._has_not_moved(thread.tid):
            self._sleepers(alike, behind)

    def _holders(self, alike: List[SurveyedThread], behind: Set[int]) -> None:
        thread, progress = alike[0], self._progress
        awaited = filter(None, (self._threads[tid].lock for tid in behind))
        locks = [lock for lock in awaited if thread.tid in lock.holders]
        is_sure = any(not lock.is_inferred or len(lock.holders) == 1 for lock in locks)
        if thread.wait.kind == calls.RUNNING and not progress:
            self._verdict.doubts.append(Doubt(alike, behind, True))
        elif thread.wait.kind == calls.IDLE and locks and all(_is_left_locked(x, thread) for x in locks):
            waiter = next(self._threads[tid] for tid in sorted(behind) if self._threads[tid].lock is locks[0])
            self._blame(Cause("lock-never-released", ERROR, alike, behind, locks[0], waiter))
        elif is_sure or self._has_not_moved(thread.tid):
            self._blame(Cause("lock-held-too-long", ERROR if progress else WARNING, alike, behind))
        else:
            self._blame(Cause("lock-contended", WARNING, alike, behind))

    def _sleepers(self, alike: List[SurveyedThread], behind: Set[int]) -> None:
        """They hold nobody up, but may wait in vain, or not be meant to sleep for long."""
        thread = alike[0]
        peers = Peers(thread.wait, self._facts)
        awaited, children = peers.children(), self._facts.children if self._facts else []
        if awaited and all(child.state == "T" for child in awaited):
            self._blame(Cause("child-stopped", WARNING, alike, child=awaited[0]))
        elif peers.own_write_end() and children and all(child.state == "Z" for child in children):
            self._blame(Cause("waits-for-dead-child", ERROR, alike, child=children[0]))
        elif thread.wait.kind not in (calls.RUNNING, calls.CALL) and not thread.duty:
            return
        elif self._progress is None:
            self._verdict.doubts.append(Doubt(alike, behind, False))
        elif thread.wait.kind == calls.CALL:
            self._blame(Cause("blocked-in-call", WARNING, alike, behind))
        else:
            self._stalls.append(Cause("stalled", WARNING, alike, behind))


def _is_left_locked(lock: Lock, holder: SurveyedThread) -> bool:
    return not holder.is_locking if lock.is_named else lock.is_forgotten
