"""Each thread's account: why it is where it is, and on whom that depends. A pure function of what was seen."""

import enum
import signal
from typing import Dict, NamedTuple, Optional, Set

from gdbext.linux import sleeps
from gdbext.linux.process_facts import ProcessFacts
from gdbext.waits import calls, chains
from gdbext.waits.chains import Chain, Neighbours, State
from gdbext.waits.progress import Progress
from gdbext.waits.threads import Lock, SurveyedThread


class Reason(enum.Enum):
    UNKNOWN = "unknown"
    # The thread is accounted for.
    MOVED = "moved"
    INPUT = "input"
    TIME = "time"
    SIGNAL = "signal"
    CHILD = "child"
    THREAD = "thread"  # a live thread can end its wait
    TURN = "turn"  # the holder of its lock waits for new work
    TASK = "task"  # the daemon's folder knows what it waits for, and how long that may take
    # It is not, unless watching shows it to move.
    LOCKED = "locked"
    IN_CALL = "in-call"
    PEER = "peer"
    ASKING = "asking"
    FOLLOWING = "following"  # it waits for a signal from a thread that is one of these
    OVERDUE = "overdue"
    RETRYING = "retrying"
    FORSAKEN = "forsaken"  # nothing can end its wait
    SPINNING = "spinning"
    IN_KERNEL = "in-kernel"
    HELD_UP = "held-up"  # by a stall that the daemon's folder has found


SOUND = (
    Reason.MOVED,
    Reason.INPUT,
    Reason.TIME,
    Reason.SIGNAL,
    Reason.CHILD,
    Reason.THREAD,
    Reason.TURN,
    Reason.TASK,
)
_BY_SLEEP = {
    **dict.fromkeys((sleeps.READ, sleeps.ACCEPT, sleeps.POLL, sleeps.MESSAGE), Reason.INPUT),
    sleeps.NAP: Reason.TIME,
    sleeps.SIGNAL: Reason.SIGNAL,
    sleeps.CHILD: Reason.CHILD,
}
_WORK_SIGNALS = {signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM, signal.SIGIO, signal.SIGCHLD, *range(34, 65)}
_END_SIGNALS = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT}
_OPENING_FIFO = ("fifo_open", "wait_for_partner", "pipe_wait")


class Account(NamedTuple):
    reason: Reason = Reason.UNKNOWN
    chain: Chain = []

    @property
    def is_sound(self) -> bool:
        return self.reason in SOUND


def of(
    threads: Dict[int, SurveyedThread], facts: Optional[ProcessFacts], progress: Optional[Progress]
) -> Dict[int, Account]:
    """`progress` is None after one look."""
    return _Accountant(threads, facts, progress).run()


class _Accountant:
    def __init__(
        self, threads: Dict[int, SurveyedThread], facts: Optional[ProcessFacts], progress: Optional[Progress]
    ) -> None:
        self._threads, self._facts, self._progress = threads, facts, progress
        self._neighbours = Neighbours(facts, progress.restless if progress else frozenset())
        self._kernel = {each.tid: each for each in facts.threads} if facts else {}
        self._awaited = {
            tid for each in threads.values() for tid in each.blockers if each.wait.kind != calls.JOIN
        }
        locks = {each.lock.address: each.lock for each in threads.values() if each.lock}
        self._taken_in_turn = {address for address, lock in locks.items() if self._is_taken_in_turn(lock)}

    def run(self) -> Dict[int, Account]:
        accounts = {tid: self._account(thread) for tid, thread in self._threads.items()}
        for tid, thread in self._threads.items():
            if accounts[tid].reason is Reason.THREAD and thread.leaders and self._has_not_moved(tid):
                is_held_up = all(not accounts[leader].is_sound for leader in thread.leaders)
                accounts[tid] = Account(Reason.FOLLOWING) if is_held_up else accounts[tid]
        forsaken = self._forsaken(accounts)
        if all(map(self._has_not_moved, forsaken)):
            is_sure = self._progress or not any(each.wait.may_be_woken for each in self._threads.values())
            reason = Reason.FORSAKEN if is_sure else Reason.UNKNOWN
            accounts.update({tid: accounts[tid]._replace(reason=reason) for tid in forsaken})
        return accounts

    def _has_not_moved(self, tid: int) -> bool:
        return self._progress is None or tid in self._progress.stuck

    def _account(self, thread: SurveyedThread) -> Account:
        progress, tid = self._progress, thread.tid
        if tid in progress.spinning if progress else thread.endless_loop:
            return Account(Reason.SPINNING)
        if progress and tid in progress.uninterruptible:
            return Account(Reason.IN_KERNEL)
        if progress and tid in progress.failures:
            return Account(Reason.RETRYING)
        account = self._of_wait(thread)
        if account.is_sound and thread.duty:
            account = account._replace(reason=Reason.OVERDUE)
        elif (
            account.is_sound
            and thread.suspect_errno is not None
            and (thread.has_failing_call or not progress)
        ):
            # Watching may end before the loop comes round.
            account = Account(Reason.UNKNOWN) if thread.has_failing_call else account
        return account if account.is_sound or self._has_not_moved(tid) else Account(Reason.MOVED)

    def _of_wait(self, thread: SurveyedThread) -> Account:
        wait, sleep, neighbours = thread.wait, thread.wait.sleep, self._neighbours
        if wait.kind == calls.RUNNING:
            # One look cannot tell whether it has work to do before its next sleep.
            return Account(Reason.OVERDUE if thread.lingers and self._progress else Reason.UNKNOWN)
        if wait.kind in calls.LOCKS:
            return self._of_lock(thread)
        if wait.kind == calls.JOIN or wait.ownerless:
            return Account(Reason.TIME if sleep.is_timed and not thread.leaders else Reason.THREAD)
        chain = neighbours.of_sleep(sleep)
        if wait.kind == calls.CALL:
            kernel = self._kernel.get(thread.tid)
            if sleep.is_for_reading and kernel and kernel.waits_in in _OPENING_FIFO:
                return Account(Reason.INPUT)
            is_turn = sleep.kind == sleeps.FILE_LOCK and self._is_sibling_serving(chain)
            return Account(Reason.TURN if is_turn else Reason.IN_CALL, chain)
        channel = chain[0].channel if chain else None
        socket = channel.socket if channel else None
        is_awaited = thread.tid in self._awaited
        # What it wrote before it read a pipe need not have gone to that peer.
        is_asking = bool(socket or is_awaited) and neighbours.is_asking(sleep, thread.has_just_sent)
        is_bystander = (socket and socket.is_accepted) or (
            not is_asking and neighbours.may_be_unrelated(chain)
        )
        if chains.is_stuck(chain) and not is_bystander:
            return Account(Reason.PEER, chain)
        if is_asking and (is_awaited or (socket and (socket.traffic or socket.unsent))):
            return Account(Reason.ASKING, chain)
        if neighbours.is_inner(sleep):
            return Account(Reason.THREAD, chain)
        return Account(_BY_SLEEP.get(sleep.kind, Reason.UNKNOWN), chain)

    def _of_lock(self, thread: SurveyedThread, depth: int = 0) -> Account:
        lock = thread.lock
        if lock and lock.state.owner and not lock.holders and thread.wait.is_shared:
            chain = self._neighbours.of_thread(lock.state.owner)
            return Account(Reason.TURN if self._is_sibling_serving(chain) else Reason.LOCKED, chain)
        if lock and not lock.holders and lock.address in self._taken_in_turn:
            return Account(Reason.TURN)
        holder = self._threads.get(lock.holders[0]) if lock and thread.is_next_in_line else None
        if holder and holder is not thread and not holder.duty and depth < 2:
            reason = (self._of_lock(holder, depth + 1) if holder.lock else self._of_wait(holder)).reason
            is_pool = reason is Reason.THREAD and holder.wait.kind != calls.JOIN
            if reason in (Reason.INPUT, Reason.SIGNAL, Reason.TURN) or is_pool:
                return Account(Reason.TURN)
        return Account(Reason.LOCKED)

    def _is_taken_in_turn(self, lock: Lock) -> bool:
        """The stop showed no holder's code, but the waiters are alike, and the one that got it waits for work."""
        sleep = self._progress.taken.get(lock.address) if self._progress else None
        if not sleep or lock.is_named or len({tuple(self._threads[tid].places) for tid in lock.waiters}) > 1:
            return False
        if sleep.kind == sleeps.FUTEX:
            return not (sleep.is_timed or sleep.is_for_lock)
        is_for_work = _BY_SLEEP.get(sleep.kind) in (Reason.INPUT, Reason.SIGNAL) and not sleep.is_for_room
        # Not `is_asking`, as the last look may fall between one holder's answer and the next one's request.
        channel = self._neighbours.sole_input(sleep)
        socket = channel.socket if channel else None
        traffic = socket.traffic if socket and not socket.is_accepted else None
        return is_for_work and not (traffic and traffic.seconds_since_sent is not None)

    def _is_sibling_serving(self, chain: Chain) -> bool:
        """Another process of the same server has the lock, and waits for a client."""
        peer = chain[0].peer if chain and chain[0].state is State.SERVES else None
        return bool(peer and peer.is_same_program)

    def _forsaken(self, accounts: Dict[int, Account]) -> Set[int]:
        """Those that wait for another thread, when none is left that could ever act."""
        dependent = {
            tid
            for tid, account in accounts.items()
            if account.reason is Reason.THREAD or (account.reason is Reason.TURN and not account.chain)
        }
        others = [thread for tid, thread in self._threads.items() if tid not in dependent]
        waiters = [self._threads[tid] for tid in dependent if accounts[tid].reason is Reason.THREAD]
        around = self._facts.surroundings if self._facts else None
        caught = set(around.caught_signals) if around else _END_SIGNALS
        # Python catches SIGINT unasked, so that is no sign of waiting for it.
        if any(place.function.startswith("PyThread_") for each in waiters for place in each.places):
            caught = caught - {signal.SIGINT}
        # A handler may post a semaphore or write to a pipe, and another process may do anything.
        handled = [each for each in waiters if each.wait.ownerless not in (calls.CONDITION, calls.BARRIER)]
        if (
            any(not each.only_sleeps for each in others)
            or any(each.wait.is_shared and each.wait.ownerless for each in waiters)
            or any(each.wait.sleep.is_timed for each in waiters)
            or (caught & _WORK_SIGNALS and any(each.wait.kind != calls.JOIN for each in handled))
        ):
            return set()
        if not others and not caught & _END_SIGNALS:
            return {each.tid for each in waiters}
        # The main thread may just wait to be told to end, and a worker for work that a signal could start.
        may_await_end = caught & _END_SIGNALS and not others
        mid_task = [each for each in waiters if not each.waits_for_work and each.wait.kind != calls.JOIN]
        has_idle_worker = any(each.waits_for_work and each.wait.kind != calls.JOIN for each in waiters)
        if has_idle_worker and caught & _END_SIGNALS:
            return set()
        return {each.tid for each in mid_task if not (each.is_main and may_await_end)}
