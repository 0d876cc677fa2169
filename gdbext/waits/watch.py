"""Watching a live process through /proc, until every suspect has got somewhere or the time is up."""

import collections
import contextlib
import time
from typing import AbstractSet, Counter, Dict, List, Optional, Sequence, Set, Tuple

from gdbext.base import console
from gdbext.base.errors import Incomplete, UsageError
from gdbext.linux import call_trace, forking, procfs, sleeps
from gdbext.linux.call_trace import Returned
from gdbext.linux.process_facts import ProcessFacts, ThreadFacts, Unmoved
from gdbext.linux.syscalls import Span
from gdbext.snapshot import sampling
from gdbext.target.target import Target
from gdbext.waits import calls, failures, lock_watch, queues, spinning
from gdbext.waits.failures import Failure
from gdbext.waits.inquiry import Inquiry
from gdbext.waits.progress import Progress
from gdbext.waits.threads import SurveyedThread

_INTERVAL = 0.1
_FEWEST_LOOKS = 3
_MOST_LOOKS_AWAY = 5  # in a row, for a wait that times out and starts again
_OWN_WAKE_UPS = 2  # a stop wakes each sleeper, which then goes back to sleep
_POLLS_PER_SECOND = 20  # of a request that waits for something in a loop
_SLEEPS_PER_SECOND = 2  # of a loop that writes a log
_SPINNING_NAPS = 2000  # in a second
_MOST_TRACED = 4
_BRIEF_TRACE = 0.3, 200  # seconds and calls
_LONG_TRACE_CALLS = 2000
_NAP = sleeps.Sleep("sleep", sleeps.NAP, is_timed=True)


def watch(
    target: Target,
    threads: Dict[int, SurveyedThread],
    suspects: AbstractSet[int],
    seconds: float,
    inquiries: Sequence[Inquiry],
) -> Optional[Progress]:
    """None unless the process runs, or can be left to run for a moment."""
    facts = target.facts
    if facts is None or not (target.running_pid or (not target.core and target.debugger.can_release())):
        return None
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(console.progress, None)
        if not target.running_pid:
            cleanup.enter_context(target.debugger.released())
        return _Watch(facts, threads, suspects, seconds, inquiries).run()


class _Watch:
    def __init__(
        self,
        facts: ProcessFacts,
        threads: Dict[int, SurveyedThread],
        suspects: AbstractSet[int],
        seconds: float,
        inquiries: Sequence[Inquiry],
    ) -> None:
        self._inquiries, self._is_inquiring = inquiries, False
        self._facts = self._earlier = facts
        self._threads, self._seconds = threads, seconds
        self._retrying = {tid for tid, thread in threads.items() if thread.suspect_errno is not None}
        self._asleep = {
            tid for tid in suspects if threads[tid].wait.kind != calls.RUNNING or threads[tid].lingers
        } - self._retrying
        self._locks = lock_watch.of([threads[tid] for tid in self._asleep])
        self._restless: Set[int] = set(threads)  # they have hardly slept, or only napped
        self._seen: Counter[Tuple[int, str]] = collections.Counter()  # by tid and state
        self._next_sleeps: Dict[int, sleeps.Sleep] = {}
        self._away: Counter[int] = collections.Counter()
        self._results: Dict[int, Set[bytes]] = collections.defaultdict(set)
        self._tallies: Dict[int, Set[bytes]] = collections.defaultdict(set)
        self._looks, self._elapsed = 0, 0.0
        self._unmoved: Unmoved = {}
        self._moved_peers: Set[int] = set()
        self._trace_stops: Counter[int] = collections.Counter()  # the kernel counts them as sleeps

    def run(self) -> Progress:
        self._first = self._last = self._look()
        self._first_facts, self._queues, started = self._facts, queues.find(self._facts), time.monotonic()
        self._keep_unmoved(dict.fromkeys(self._first, 0))
        while self._looks < _FEWEST_LOOKS or (self._elapsed < self._seconds and self._has_suspects()):
            console.progress(f"watching for up to {self._seconds - self._elapsed:.0f} s more")
            time.sleep(_INTERVAL)
            self._last, self._elapsed = self._look(), time.monotonic() - started
            self._compare()
        failed = self._find_failures()
        cpu = {
            tid: self._last[tid].cpu_seconds - each.cpu_seconds
            for tid, each in self._first.items()
            if tid in self._last
        }
        napping = {tid: self._sleeps(tid) / self._elapsed for tid in self._restless if self._naps_fast(tid)}
        # One that walks a chain without end may well sleep on the way round, as when it allocates.
        endless = {tid for tid, thread in self._threads.items() if thread.endless_loop}
        running = [self._threads[tid] for tid in (self._restless - napping.keys()) | endless if cpu.get(tid)]
        levels, visited = spinning.sample_loops(self._facts, running)
        for tid in list(levels):
            if (
                tid not in failed
                and len(self._results[tid]) > 2
                and spinning.finishes_tasks(self._threads[tid], levels[tid])
            ):
                del levels[tid]
        # A child that has only just ended is about to be collected.
        children = [
            each for each in self._facts.children if each.state != "Z" or each in self._earlier.children
        ]
        return Progress(
            max(self._elapsed, self._seconds * bool(failed)),
            self._looks,
            self._facts._replace(children=children),
            set(filter(self._was_seen_waiting, self._asleep)) | self._retrying,
            {**levels, **dict.fromkeys(napping.keys() & failed.keys(), 0)},
            visited,
            cpu,
            self._always("D"),
            self._always("T") == set(self._threads),
            failed,
            napping,
            {
                address: lock.handovers
                for address, lock in self._locks.items()
                if lock.may_crawl and lock.handovers
            },
            list(self._queues.values()),
            self._moved_peers,
            {address: lock.holders_sleep for address, lock in self._locks.items() if lock.was_taken},
        )

    def _look(self) -> Dict[int, ThreadFacts]:
        self._facts = sampling.current_facts(self._facts, self._unmoved)
        self._looks += 1
        self._inquire()
        self._seen.update((thread.tid, thread.state) for thread in self._facts.threads)
        self._seen.update((each.tid, each.sleep.kind) for each in self._facts.threads if each.sleep)
        return {
            each.tid: each._replace(context_switches=each.context_switches - self._trace_stops[each.tid])
            for each in self._facts.threads
        }

    def _inquire(self) -> None:
        if self._inquiries:
            with contextlib.suppress(UsageError, Incomplete):  # the next look tells if it has ended
                memory, left = (
                    procfs.ProcessMemory(procfs.live_thread(self._facts.pid)),
                    self._seconds - self._elapsed,
                )
                self._is_inquiring = sum(each.look(self._facts, memory, left) for each in self._inquiries) > 0

    def _always(self, state: str) -> Set[int]:
        return {tid for tid in self._threads if self._seen[tid, state] == self._looks}

    def _has_suspects(self) -> bool:
        crawls = any(lock.may_crawl for lock in self._locks.values())
        return not self._always("T") and bool(
            self._asleep
            or self._restless
            or self._queues
            or crawls
            or self._always("D")
            or self._is_inquiring
        )

    def _sleeps(self, tid: int) -> int:
        return self._last[tid].context_switches - self._first[tid].context_switches

    def _compare(self) -> None:
        counts = {tid: self._sleeps(tid) for tid in self._last.keys() & self._first.keys()}
        self._keep_unmoved(counts)
        now = queues.find(self._facts)
        is_at_work = self._facts.cpu_seconds - self._first_facts.cpu_seconds > 0.05 + 0.2 * self._elapsed
        self._queues = {
            key: now[key]
            for key, queue in self._queues.items()
            if not queues.has_drained(queue, now.get(key))
            and not (queue.kind == queues.UNANSWERED and is_at_work)
        }
        self._moved_peers |= {tid for tid, _ in _peer_threads(self._facts) - _peer_threads(self._first_facts)}
        if self._looks >= _FEWEST_LOOKS:
            self._restless = {tid for tid in self._restless & counts.keys() if self._gets_nowhere(tid)}
        if self._looks == _FEWEST_LOOKS:
            self._clear_by_trace()

    def _keep_unmoved(self, counts: Dict[int, int]) -> None:
        flags = [thread for thread in self._threads.values() if thread.flag]
        busy = [self._threads[tid] for tid in self._restless if self._threads[tid].results]
        if self._locks or flags or busy:
            with contextlib.suppress(UsageError):  # the next look tells that it has ended
                memory = procfs.ProcessMemory(procfs.live_thread(self._facts.pid))
                by_owner = {each.inner_tid: each for each in self._last.values()}
                for lock in self._locks.values():
                    lock.look(memory, by_owner, counts, self._elapsed)
                for thread in busy:
                    self._results[thread.tid].add(_contents(memory, thread.results))
                    self._tallies[thread.tid].add(_contents(memory, thread.tallies))
                for thread in flags:
                    with contextlib.suppress(Incomplete):
                        if thread.flag and not memory.integer(thread.flag.address, thread.flag.size):
                            self._asleep.discard(thread.tid)
        self._asleep = {
            tid for tid in self._asleep & counts.keys() if self._has_stayed(self._threads[tid], counts[tid])
        }

    def _has_stayed(self, thread: SurveyedThread, count: int) -> bool:
        wait, now, lock = thread.wait, self._last[thread.tid], self._locks.get(thread.wait.address)
        if thread.flag:
            return True
        if wait.is_retried:
            return bool(lock and not lock.handovers)
        sleep = self._usual_sleep(thread)
        if self._has_transferred(thread.tid, sleep):
            return False
        # After a stop, a timed wait goes on under another name.
        is_same = now.sleep and now.sleep._replace(call="", is_timed=False) == sleep._replace(
            call="", is_timed=False
        )
        if now.state in "TtD":
            return count <= _OWN_WAKE_UPS
        self._away[thread.tid] = 0 if is_same else self._away[thread.tid] + 1
        if wait.kind == calls.COUNTER_LOCK:
            # They share one condition, so their waiters wake whenever any lock is let go.
            return self._away[thread.tid] < _MOST_LOOKS_AWAY or bool(
                now.sleep and now.sleep.kind == sleeps.FUTEX
            )
        if self._away[thread.tid] >= (_MOST_LOOKS_AWAY if sleep.is_timed or not now.sleep else 1):
            return False
        if count <= _OWN_WAKE_UPS:
            return True
        if thread.lock:
            is_same_holder = not lock or not lock.handovers
            return sleep.is_timed and is_same_holder and (bool(lock) or self._polls_slowly(count))
        return sleep.is_timed and (sleep.kind == sleeps.POLL or self._polls_slowly(count))

    def _usual_sleep(self, thread: SurveyedThread) -> sleeps.Sleep:
        """Of one that ran when it was stopped, the next. Unless it exits, only a nap: it may be back in its pool."""
        if thread.wait.kind != calls.RUNNING:
            return thread.wait.sleep
        now = self._last[thread.tid].sleep
        if now and (thread.is_exiting or now.kind == sleeps.NAP):
            self._next_sleeps.setdefault(thread.tid, now)
        return self._next_sleeps.get(thread.tid, _NAP)

    def _was_seen_waiting(self, tid: int) -> bool:
        thread = self._threads[tid]
        return bool(thread.wait.kind != calls.RUNNING or thread.flag or tid in self._next_sleeps)

    def _polls_slowly(self, count: int) -> bool:
        return count <= _OWN_WAKE_UPS + _POLLS_PER_SECOND * self._elapsed

    def _has_transferred(self, tid: int, sleep: sleeps.Sleep) -> bool:
        first, last = self._first[tid], self._last[tid]
        numbers = sleep.writes if sleep.is_for_room else sleep.reads
        if not numbers or len(numbers) > 3:
            return False
        before, after = (_traffic(facts, numbers) for facts in (self._earlier, self._facts))
        if before:
            return before != after
        return (
            first.written_bytes != last.written_bytes
            if sleep.is_for_room
            else first.read_bytes != last.read_bytes
        )

    def _naps_fast(self, tid: int) -> bool:
        # Every look may miss a short nap, above all on a busy host.
        is_napper = self._threads[tid].naps or self._seen[tid, sleeps.NAP]
        return bool(is_napper) and self._sleeps(tid) >= _SPINNING_NAPS * self._elapsed / 4

    def _gets_nowhere(self, tid: int) -> bool:
        first, last = self._first[tid], self._last[tid]
        if last.read_bytes != first.read_bytes or self._threads[tid].wait.is_retried:
            return False
        share = (last.cpu_seconds - first.cpu_seconds) / self._elapsed
        if self._sleeps(tid) <= _OWN_WAKE_UPS + _SLEEPS_PER_SECOND * self._seconds:
            return self._seen[tid, "R"] == self._looks or (self._seen[tid, "R"] > 0 and share > 0.2)
        is_fruitless = (
            last.read_calls > first.read_calls or self._sleeps(tid) >= _SPINNING_NAPS * self._elapsed
        )
        return self._naps_fast(tid) and is_fruitless

    def _trace(self, tid: int, seconds: float, most: int) -> List[Returned]:
        with contextlib.suppress(UsageError):
            host_tid = self._last[tid].host_tid
            return forking.call(
                call_trace.trace,
                self._facts.pid,
                host_tid,
                seconds,
                most,
                failures.is_cleared if tid not in self._restless else failures.never,
            )
        return []

    def _clear_by_trace(self) -> None:
        """The kernel counts no recv() and send(), so a saturated server looks like a loop until it is traced."""
        has_traffic = _traffic(self._first_facts) != _traffic(self._facts)
        for tid in sorted(self._restless)[: 4 * _MOST_TRACED]:
            thread = self._threads[tid]
            may_work = self._naps_fast(tid) or (len(self._tallies[tid]) > 1 and spinning.is_in_no_way(thread))
            if has_traffic or may_work:
                trace = self._trace(tid, *_BRIEF_TRACE)
                self._trace_stops[tid] += 2 * len(trace) + _OWN_WAKE_UPS  # into each call, and out of it
                if failures.moves_data(trace) or (may_work and not self._failure(tid, trace)):
                    self._restless.remove(tid)

    def _failure(self, tid: int, trace: List[Returned]) -> Optional[Failure]:
        is_slow = self._naps_fast(tid) and self._sleeps(tid) < _SPINNING_NAPS * self._elapsed
        return failures.find(trace, tid in self._restless and not is_slow)

    def _find_failures(self) -> Dict[int, Failure]:
        """One thread speaks for those with the same stack."""
        alike: Dict[object, List[int]] = {}
        # A wait for a connection ends in the same way whether it was made or given up.
        connecting = {
            tid
            for tid in self._threads.keys() & self._first.keys() & self._last.keys()
            if self._threads[tid].is_connecting
            and (tid not in self._asleep or self._sleeps(tid) > _OWN_WAKE_UPS)
        }
        suspects = (self._restless | self._retrying | connecting) & self._last.keys()
        for tid in sorted(suspects) if not self._always("T") else ():
            alike.setdefault(tuple(self._threads[tid].places), []).append(tid)
        self._retrying &= self._last.keys()
        found: Dict[int, Failure] = {}
        for tids in list(alike.values())[:_MOST_TRACED]:
            tid, started = tids[0], time.monotonic()
            trace = self._trace(
                tid, *(_BRIEF_TRACE if tid in self._restless else (self._seconds, _LONG_TRACE_CALLS))
            )
            left = self._seconds - self._elapsed - (time.monotonic() - started)
            if left > 0 and self._failure(tid, trace):  # it may be a bad moment
                time.sleep(left)
                trace += self._trace(tid, *_BRIEF_TRACE)
            failure = self._failure(tid, trace)
            found.update(dict.fromkeys(tids, failure) if failure else {})
            if failures.moves_data(trace):
                self._restless.difference_update(tids)
            if (
                failures.is_cleared(trace)
                or failures.moves_data(trace)
                or self._threads[tid].wait.kind == calls.RUNNING
            ):
                self._retrying.difference_update(tids)
        return found


def _contents(memory: procfs.ProcessMemory, spans: List[Span]) -> bytes:
    return b"".join(memory.read(*span) for span in spans if memory.is_readable(*span))


def _peer_threads(facts: ProcessFacts) -> Set[Tuple[int, int]]:
    return {(thread.tid, thread.context_switches) for peer in facts.peers for thread in peer.threads}


def _traffic(facts: ProcessFacts, descriptors: Optional[List[int]] = None) -> Dict[str, object]:
    """What changes when a connection is used."""
    channels = facts.surroundings.channels if facts.surroundings else []
    return {
        each.path: (
            each.socket.traffic.mark if each.socket.traffic else None,
            each.socket.unread,
            each.socket.unsent,
        )
        for each in channels
        if each.socket and (descriptors is None or each.descriptor in descriptors)
    }
