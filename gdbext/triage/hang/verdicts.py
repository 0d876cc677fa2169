"""From who waits for whom, to the few threads, locks and processes that are the cause."""

from typing import Dict, List, Optional, Sequence, Set

from gdbext.base.problems import ERROR, NOTE, WARNING
from gdbext.linux.process_facts import ProcessFacts
from gdbext.triage.hang.causes import Cause, Doubt, Verdict, with_leads
from gdbext.triage.hang.claims import Claims
from gdbext.waits import accounts, calls, chains, queues
from gdbext.waits.accounts import Reason
from gdbext.waits.chains import Chain, Neighbours, State
from gdbext.waits.graph import WaitGraph
from gdbext.waits.inquiry import Stall
from gdbext.waits.progress import Progress
from gdbext.waits.threads import Lock, SurveyedThread

_FEW = 3
_LONG = 5.0  # seconds for which the kernel must have seen a queue stand, if one look is to prove it
_QUEUE_CODES = {
    queues.UNSENT: "peer-stuck",
    queues.ASKED: "peer-stuck",
    queues.UNANSWERED: "request-unanswered",
}


def judge(
    threads: Dict[int, SurveyedThread],
    progress: Optional[Progress],
    facts: Optional[ProcessFacts],
    stalls: Sequence[Stall] = (),
) -> Verdict:
    """`progress` is None after one look."""
    verdict = _Judge(threads, progress, facts, [each for each in stalls if not each.is_lead]).run()
    return with_leads(verdict, [each for each in stalls if each.is_lead])


class _Judge:
    def __init__(
        self,
        threads: Dict[int, SurveyedThread],
        progress: Optional[Progress],
        facts: Optional[ProcessFacts],
        stalls: Sequence[Stall],
    ) -> None:
        self._threads, self._progress, self._facts = threads, progress, facts
        self._accounts = accounts.of(threads, facts, progress)
        self._neighbours = Neighbours(facts, progress.restless if progress else frozenset())
        # With no thread at work, nothing is about to change: one look is then proof enough.
        is_quiet = not any(
            each.wait.kind in (calls.RUNNING, calls.CALL) or each.wait.may_be_woken
            for each in threads.values()
        )
        self._is_lasting = bool(progress) or is_quiet
        blocked = {
            each.tid for each in self._with(Reason.LOCKED, Reason.FOLLOWING) if each.lock or each.leaders
        }
        self._graph = WaitGraph(threads, blocked)
        self._claims = Claims(stalls, threads, self._graph, self._accounts)
        self._verdict = Verdict(
            [], [], blocked, set(self._claims.culprits), self._accounts, self._claims.stalls
        )
        self._overdue: List[Cause] = []

    def _with(self, *reasons: Reason) -> List[SurveyedThread]:
        return [thread for tid, thread in self._threads.items() if self._accounts[tid].reason in reasons]

    def run(self) -> Verdict:
        verdict = self._verdict
        if self._progress.is_stopped if self._progress else self._was_stopped():
            return verdict._replace(causes=[Cause("process-stopped", ERROR)], stalls=())
        for cycle in self._graph.cycles():
            threads = [self._threads[tid] for tid in cycle]
            # A thread that gives up may break the cycle, so only watching proves one of those.
            gives_up = any(each.wait.is_retried or each.wait.sleep.is_timed for each in threads)
            is_inferred = any(each.lock and each.lock.is_inferred for each in threads)
            if is_inferred and self._claims.tids.issuperset(cycle):
                continue  # they are queued behind threads that are known to hold those locks
            if self._progress or (not gives_up and (self._is_lasting or not is_inferred)):
                self._blame(Cause("deadlock", ERROR, threads, self._graph.behind(cycle)))
        self._judge_crawls()
        awaited = filter(
            None, (self._threads[tid].lock for tid in verdict.blocked - verdict.culprits - self._claims.tids)
        )
        for lock in {lock.address: lock for lock in awaited if not lock.holders}.values():
            if not self._was_changing_hands(lock):
                self._abandoned(lock)
        for alike in self._undecided():
            self._judge_threads(alike)
        self._judge_forsaken()
        # Behind a proven cause, a stalled request is only a symptom.
        is_proven = any(cause.severity == ERROR for cause in verdict.causes)
        for overdue in self._overdue:
            verdict.blocked.update(each.tid for each in overdue.threads)
            if not is_proven:
                verdict.causes.append(overdue)
                verdict.culprits.add(overdue.threads[0].tid)
        self._judge_queues()
        self._note_children()
        self._doubt_the_rest()
        verdict.doubts.sort(
            key=lambda doubt: (
                len(doubt.waiting) * doubt.is_holder,
                [each.tid for each in doubt.threads[:1]],
            ),
            reverse=True,
        )
        return verdict._replace(doubts=[] if verdict.is_stuck else verdict.doubts[:_FEW])

    def _was_stopped(self) -> bool:
        return bool(self._facts and {each.state for each in self._facts.threads} == {"T"})

    def _blame(self, cause: Cause) -> None:
        self._verdict.causes.append(cause)
        self._verdict.culprits.update(each.tid for each in cause.threads)

    def _note_children(self) -> None:
        children = [
            each
            for each in (self._facts.children if self._facts else [])
            if each.pid not in self._claims.children
        ]
        named = {link.peer.pid for cause in self._verdict.causes for link in cause.chain if link.peer}
        for child in [each for each in children if each.state == "T" and each.pid not in named][:_FEW]:
            self._blame(Cause("child-stopped", NOTE, child=child))
        for child in [each for each in children if each.state == "Z"][:_FEW]:
            self._blame(Cause("dead-child", NOTE, child=child))

    def _undecided(self) -> List[List[SurveyedThread]]:
        """Threads that wait for no lock, grouped so that one cause speaks for all that are stuck alike."""
        groups: Dict[object, List[SurveyedThread]] = {}
        for tid, thread in self._threads.items():
            reason, chain = self._accounts[tid]
            if (
                tid not in self._verdict.culprits
                and tid not in self._claims.tids
                and reason not in (Reason.LOCKED, Reason.FOLLOWING)
            ):
                place = thread.endless_loop.evidence if thread.endless_loop else tuple(thread.places)
                # The other workers of a pool are not to blame for the one that kept a lock.
                is_idle_holder = thread.wait.kind == calls.IDLE and bool(thread.holds)
                last = (
                    chain[-1].peer.pid if chain and chain[-1].peer and reason not in accounts.SOUND else None
                )
                groups.setdefault((place, reason, is_idle_holder, last), []).append(thread)
        return [sorted(group, key=lambda thread: not thread.holds) for group in groups.values()]

    def _judge_crawls(self) -> None:
        locks = {each.lock.address: each.lock for each in self._threads.values() if each.lock}
        for address in self._progress.handovers if self._progress else ():
            lock = locks[address]
            holders = [self._threads[tid] for tid in lock.holders if tid in self._threads]
            if holders and holders[0].tid not in self._claims.tids:
                self._blame(
                    Cause(
                        "crawling",
                        WARNING,
                        holders,
                        set(lock.waiters),
                        lock,
                        chain=self._chain_of(holders[0]),
                    )
                )
            elif not holders and self._was_changing_hands(lock):
                waiter = self._threads[lock.waiters[0]]
                if self._accounts[waiter.tid].reason is not Reason.TURN:
                    self._blame(Cause("crawling", WARNING, (), set(lock.waiters), lock, waiter))

    def _was_changing_hands(self, lock: Lock) -> bool:
        """So that the stop found it without a holder."""
        is_let_go = not lock.state.owner and any(self._threads[tid].wait.may_be_woken for tid in lock.waiters)
        return is_let_go or bool(self._progress and lock.address in self._progress.taken)

    def _chain_of(self, thread: SurveyedThread) -> Chain:
        return self._accounts[thread.tid].chain

    def _abandoned(self, lock: Lock) -> None:
        tids = [tid for tid in sorted(self._verdict.blocked) if self._threads[tid].lock is lock]
        waiter = self._threads[tids[0]]
        cause = Cause("lock-never-released", ERROR, (), self._graph.behind(tids).union(tids), lock, waiter)
        # A process that shares a mutex need not say so to one that only tries it.
        if lock.state.owner and waiter.wait.is_shared:
            severity = WARNING if self._progress else NOTE
            self._blame(
                cause._replace(code="lock-held-elsewhere", severity=severity, chain=self._chain_of(waiter))
            )
        elif lock.state.owner:
            self._blame(cause._replace(code="lock-owner-gone"))
        elif self._progress or (lock.state.is_held and self._is_lasting):
            self._blame(cause)

    def _judge_threads(self, alike: List[SurveyedThread]) -> None:
        thread, behind = alike[0], self._graph.behind([each.tid for each in alike])
        reason, chain = self._accounts[thread.tid]
        on_lock = any(self._threads[tid].lock for tid in behind)
        if reason is Reason.SPINNING:
            self._blame(Cause("spinning", ERROR if behind or thread.endless_loop else WARNING, alike, behind))
        elif reason is Reason.IN_KERNEL:
            self._blame(Cause("stuck-in-io", ERROR, alike, behind))
        elif reason is Reason.RETRYING:
            self._blame(Cause("keeps-failing", ERROR if behind else WARNING, alike, behind))
        elif on_lock and reason is not Reason.TURN and (thread.wait.kind != calls.JOIN or thread.holds):
            self._holders(alike, behind)
        elif not self._waits_in_vain(alike) and reason not in (*accounts.SOUND, Reason.FORSAKEN):
            self._sleepers(Cause("", WARNING, alike, behind, chain=chain), reason)

    def _holders(self, alike: List[SurveyedThread], behind: Set[int]) -> None:
        thread, progress, chain = alike[0], self._progress, self._chain_of(alike[0])
        awaited = filter(None, (self._threads[tid].lock for tid in behind))
        locks = [lock for lock in awaited if thread.tid in lock.holders]
        is_sure = any(not lock.is_inferred or len(lock.holders) == 1 for lock in locks)
        is_resting = thread.wait.kind == calls.IDLE and bool(progress or not thread.wait.sleep.is_timed)
        if is_resting and locks and all(_is_left_locked(lock, thread) for lock in locks):
            waiter = next(self._threads[tid] for tid in sorted(behind) if self._threads[tid].lock is locks[0])
            self._blame(Cause("lock-never-released", ERROR, alike, behind, locks[0], waiter))
        elif not progress and not _is_halted(chain):
            self._verdict.doubts.append(Doubt(alike, behind, True))
        elif is_sure or not progress or thread.tid in progress.stuck:
            self._blame(
                Cause("lock-held-too-long", ERROR if progress else WARNING, alike, behind, chain=chain)
            )
        else:
            self._blame(Cause("lock-contended", WARNING, alike, behind))

    def _waits_in_vain(self, alike: List[SurveyedThread]) -> bool:
        """For a dead child, on a pipe whose other end the daemon keeps open itself."""
        thread, children = alike[0], self._facts.children if self._facts else []
        chain = self._chain_of(thread)
        is_own_pipe = thread.wait.kind == calls.READ and len(chain) == 1 and chains.comes_back(chain)
        if not (is_own_pipe and children and all(child.state == "Z" for child in children)):
            return False
        if self._progress is None or thread.tid in self._progress.stuck:
            self._blame(Cause("waits-for-dead-child", ERROR, alike, child=children[0], chain=chain))
            return True
        return False

    def _sleepers(self, cause: Cause, reason: Reason) -> None:
        """No lock of theirs is awaited, but they wait in vain, or are not meant to sleep for long."""
        thread, chain = cause.threads[0], cause.chain
        channel = chain[0].channel if chain else None
        is_unread = bool(channel and channel.socket and channel.socket.unsent)
        if reason is Reason.PEER and len(chain) == 1 and self._is_stopped_child(chain):
            self._blame(cause._replace(code="child-stopped"))
        elif self._progress is None and not _is_halted(chain):
            self._verdict.doubts.append(Doubt(cause.threads, cause.waiting))
        elif (
            len(chain) > 1
            and chains.comes_back(chain)
            and (chains.is_stuck(chain) or reason is Reason.ASKING)
        ):
            self._blame(cause._replace(code="deadlock", severity=ERROR))
        elif reason is Reason.IN_CALL:
            self._blame(cause._replace(code="blocked-in-call"))
        elif reason is Reason.PEER or (
            reason is Reason.ASKING and (cause.waiting or is_unread or thread.duty)
        ):
            self._blame(cause._replace(code="peer-stuck"))
        elif reason is Reason.OVERDUE:
            self._overdue.append(cause._replace(code="stalled"))
        else:
            self._verdict.doubts.append(Doubt(cause.threads, cause.waiting))

    def _is_stopped_child(self, chain: Chain) -> bool:
        peer = chain[-1].peer
        return chain[-1].state is State.STOPPED and bool(
            peer and self._facts and peer.parent == self._facts.pid
        )

    def _judge_forsaken(self) -> None:
        forsaken = self._with(Reason.FORSAKEN)
        joiners = {each.tid for each in forsaken if each.wait.kind == calls.JOIN}
        stuck = [each for each in forsaken if each.tid not in joiners | self._verdict.culprits]
        if stuck:
            chain = max(map(self._chain_of, stuck), key=len)
            self._blame(Cause("wait-never-ends", ERROR, stuck, joiners, chain=chain * (len(chain) > 1)))
        self._verdict.blocked.update(joiners)

    def _judge_queues(self) -> None:
        is_explained, progress = self._verdict.is_stuck, self._progress
        told = {
            link.channel.path for cause in self._verdict.causes for link in cause.chain[:1] if link.channel
        }
        standing = progress.queues if progress else queues.find(self._facts).values()
        for alike in queues.by_kind(
            [
                each
                for each in standing
                if not (
                    each.channel
                    and (each.channel.path in told or each.channel.descriptor in self._claims.descriptors)
                )
            ]
        ):
            first = alike[0]
            code = _QUEUE_CODES.get(first.kind, "work-untaken")
            chain = (
                self._neighbours.of_channel(first.channel) if first.channel and code == "peer-stuck" else []
            )
            if first.kind == queues.BACKLOG and first.channel:  # the workers of a master share its listener
                chain = max(
                    map(self._neighbours.of_process, first.channel.sharers), key=chains.is_stuck, default=[]
                )
                chain = chain * chains.is_stuck(chain)
            are_in_hand = len(alike) <= self._claims.requests
            if (first.kind == queues.ASKED and not chains.is_stuck(chain)) or (
                first.kind == queues.UNANSWERED and (is_explained or are_in_hand)
            ):
                continue
            if progress or first.seconds >= _LONG:
                is_symptom = is_explained and code != "peer-stuck"
                severity = NOTE if is_symptom else ERROR if code == "work-untaken" else WARNING
                self._blame(Cause(code, severity, chain=chain, queues=alike))
            else:
                self._verdict.doubts.append(Doubt((), queues=alike))

    def _doubt_the_rest(self) -> None:
        """Whatever no rule has spoken of is unknown, and never idle."""
        doubts = self._verdict.doubts
        told = {tid for doubt in doubts for tid in (*doubt.waiting, *(each.tid for each in doubt.threads))}
        rest = [
            thread
            for tid, thread in self._threads.items()
            if not self._accounts[tid].is_sound and tid not in told and tid not in self._claims.tids
        ]
        if rest:
            doubts.append(Doubt([each for each in rest if each.places == rest[0].places]))


def _is_halted(chain: Chain) -> bool:
    """So that even one look tells."""
    return bool(chain) and chain[-1].state is State.STOPPED


def _is_left_locked(lock: Lock, holder: SurveyedThread) -> bool:
    return not holder.is_locking if lock.is_named else lock.is_forgotten
