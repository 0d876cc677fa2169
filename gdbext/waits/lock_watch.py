"""The awaited locks of a running process, from look to look."""

import contextlib
from typing import Dict, Iterable, List, Mapping, Optional

from gdbext.base.errors import Incomplete
from gdbext.cdata.memory import Memory
from gdbext.libc.locks import mutex_state, rwlock_state
from gdbext.linux.process_facts import ThreadFacts
from gdbext.linux.sleeps import Sleep
from gdbext.waits import calls
from gdbext.waits.threads import SurveyedThread

_CRAWL_SLEEPS_PER_SECOND = 25  # a handover takes about three, so each holder keeps it for 0.1 s or more
# Of all looks, those that may show no queue behind a sleeping holder. On a busy host a handover lasts, as the
# threads wait for a processor.
_MOST_LOOKS_FREE, _MOST_LOOKS_RUNNING = 0.1, 0.33


class LockWatch:
    def __init__(self, waiter: SurveyedThread, members: Iterable[int]) -> None:
        """`members` are the threads that held it or waited for it."""
        assert waiter.lock
        self._address, self._state = waiter.lock.address, waiter.lock.state
        self._read = mutex_state if waiter.wait.kind == calls.MUTEX else rwlock_state
        self._members = list(members)
        self._takers = set(self._members)  # and the holders since
        self._looks = self._free_looks = self._running_looks = 0
        self._is_slow = True
        self._had_owner = bool(self._state.owner)
        self.handovers = 0
        self.was_taken = False  # by an owner, when it had none at the stop
        self.holders_sleep: Optional[Sleep] = None  # the latest

    def look(
        self, memory: Memory, now: Mapping[int, ThreadFacts], sleeps: Mapping[int, int], seconds: float
    ) -> None:
        with contextlib.suppress(Incomplete):
            state = self._read(memory, self._address)
            self.handovers += state != self._state
            self._state = state
        holder = now.get(self._state.owner)
        self.was_taken |= bool(self._state.owner) and not self._had_owner
        # The threads were read a moment before the lock, when its owner may still have been waiting.
        if holder and holder.sleep and not self._waits_for_it(holder):
            self.holders_sleep = holder.sleep
        self._looks += 1
        self._takers.update([holder.tid] if holder else [])
        has_queue = any(map(self._waits_for_it, now.values()))
        if not (holder and holder.state != "R" and has_queue):
            is_running = any(each.state == "R" and each.tid in self._takers for each in now.values())
            self._running_looks += is_running
            self._free_looks += not is_running
        count = sum(sleeps.get(tid, 0) for tid in self._members)
        self._is_slow &= count <= len(self._members) + 2 + _CRAWL_SLEEPS_PER_SECOND * seconds
        self._is_slow &= self._free_looks <= 1 + _MOST_LOOKS_FREE * self._looks
        self._is_slow &= self._running_looks <= 1 + _MOST_LOOKS_RUNNING * self._looks

    def _waits_for_it(self, thread: ThreadFacts) -> bool:
        return bool(thread.sleep and 0 <= thread.sleep.address - self._address < 16)

    @property
    def may_crawl(self) -> bool:
        """Threads have queued throughout, behind holders that sleep."""
        return self._is_slow


def of(suspects: List[SurveyedThread]) -> Dict[int, LockWatch]:
    """By address."""
    waiters = {
        each.lock.address: each
        for each in suspects
        if each.lock and each.wait.kind in (calls.MUTEX, calls.RWLOCK)
    }
    return {
        address: LockWatch(each, [*each.lock.holders, *each.lock.waiters])
        for address, each in waiters.items()
        if each.lock
    }
