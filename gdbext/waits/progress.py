"""What changes in a live process over a few seconds. Watching ends as soon as every thread has made progress."""

import contextlib
import time
from typing import Dict, Iterator, List, NamedTuple, Optional, Set

from gdbext.base import console
from gdbext.base.errors import Unreadable
from gdbext.linux.process_facts import ProcessFacts, ThreadFacts
from gdbext.snapshot import sampling
from gdbext.snapshot.sampling import Sample
from gdbext.target.target import Target
from gdbext.waits import calls
from gdbext.waits.survey import SurveyedThread

_INTERVAL = 0.1
_FEWEST_LOOKS = 3
_LOOP_SAMPLES = 16
_SAMPLE_INTERVAL = 0.01
_OWN_WAKE_UPS = 2  # a stop wakes each sleeper, which then goes back to sleep
_POLLS_PER_SECOND = 20  # of a request that waits for something in a loop
_SLEEPS_PER_SECOND = 2  # of a loop that writes a log


class Progress(NamedTuple):
    seconds: float
    looks: int
    facts: ProcessFacts  # at the end
    stuck: Set[int]  # asleep in one wait throughout
    spinning: Dict[int, int]  # runnable throughout; by tid, the deepest level that never returned
    visited: Dict[int, Set[int]]  # by tid, the instructions at which a spinning thread's loops were seen
    cpu_seconds: Dict[int, float]
    uninterruptible: Set[int]
    is_stopped: bool


def watch(target: Target, threads: Dict[int, SurveyedThread], seconds: float) -> Optional[Progress]:
    """None unless the process runs, or can be left to run for a moment."""
    facts = target.facts
    if facts is None or not (target.running_pid or (not target.core and target.debugger.can_release())):
        return None
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(console.progress, None)
        if not target.running_pid:
            cleanup.enter_context(target.debugger.released())
        return _Watch(facts, threads).run(seconds)


class _Watch:
    def __init__(self, facts: ProcessFacts, threads: Dict[int, SurveyedThread]) -> None:
        self._facts = facts
        self._threads = threads
        self._asleep = {tid for tid, thread in threads.items() if _is_suspect(thread, facts)}
        # They may well sleep on the way round, as when they allocate.
        self._endless = {tid for tid, thread in threads.items() if thread.endless_loop}
        self._visited: Dict[int, Set[int]] = {}
        self._in_state = {state: set(threads) for state in "RDT"}  # the threads seen in it at every look

    def run(self, seconds: float) -> Progress:
        earlier_children = self._facts.children
        if self._asleep:
            self._keep_unmoved(sampling.sample(self._facts))
        first = last = self._look()
        started, looks, elapsed = time.monotonic(), 1, 0.0
        while looks < _FEWEST_LOOKS or (elapsed < seconds and self._has_suspects()):
            console.progress(f"watching for up to {seconds - elapsed:.0f} s more")
            time.sleep(_INTERVAL)
            last, looks, elapsed = self._look(), looks + 1, time.monotonic() - started
            sleeps = {
                tid: last[tid].context_switches - first[tid].context_switches
                for tid in set(last) & set(first)
            }
            self._asleep = {
                tid
                for tid in self._asleep & set(sleeps)
                if self._slept_through(self._threads[tid], last[tid], sleeps[tid], elapsed)
            }
            most = _OWN_WAKE_UPS + _SLEEPS_PER_SECOND * seconds
            self._in_state["R"] &= {tid for tid, count in sleeps.items() if count <= most}
        cpu = {tid: last[tid].cpu_seconds - first[tid].cpu_seconds for tid in set(last) & set(first)}
        spinning = self._loops([tid for tid in self._in_state["R"] | self._endless if cpu.get(tid)])
        if self._asleep:
            self._keep_unmoved(sampling.sample(self._facts))
        is_stopped = self._in_state["T"] == set(self._threads)
        # A child that has only just ended is about to be collected.
        children = [each for each in self._facts.children if each.state != "Z" or each in earlier_children]
        return Progress(
            elapsed,
            looks,
            self._facts._replace(children=children),
            self._asleep,
            spinning,
            self._visited,
            cpu,
            self._in_state["D"],
            is_stopped,
        )

    def _look(self) -> Dict[int, ThreadFacts]:
        self._facts = sampling.current_facts(self._facts)
        now = {thread.tid: thread for thread in self._facts.threads}
        for state, tids in self._in_state.items():
            tids &= {tid for tid, thread in now.items() if thread.state == state}
        return now

    def _has_suspects(self) -> bool:
        return not self._in_state["T"] and bool(self._asleep or self._in_state["R"] or self._in_state["D"])

    def _slept_through(self, thread: SurveyedThread, now: ThreadFacts, sleeps: int, elapsed: float) -> bool:
        if sleeps <= _OWN_WAKE_UPS:
            return True
        if thread.call and now.system_call and now.system_call[1] != thread.call.arguments[0]:
            return False
        # Locks made of counters share one condition, so their waiters wake whenever any lock is let go.
        is_polling = (
            bool(thread.duty and not thread.lock) and sleeps <= _OWN_WAKE_UPS + _POLLS_PER_SECOND * elapsed
        )
        return is_polling or thread.wait.kind == calls.COUNTER_LOCK

    def _keep_unmoved(self, sample: Sample) -> None:
        arch = sample.memory.arch
        for tid in list(self._asleep):
            thread, registers = self._threads[tid], sample.registers.get(tid, {})
            call = calls.system_call(registers, arch)
            is_same = bool(call and thread.call and call.sp == thread.call.sp)
            if call and thread.call and thread.wait.kind != calls.COUNTER_LOCK:
                is_same = is_same and call.arguments[0] == thread.call.arguments[0]
            if not is_same:
                self._asleep.remove(tid)

    def _loops(self, tids: List[int]) -> Dict[int, int]:
        levels = dict.fromkeys(tids, 0)
        for _ in range(_LOOP_SAMPLES if tids else 0):
            sample = sampling.sample(self._facts)
            for tid in list(levels):
                if tid in sample.registers:
                    levels[tid] = max(levels[tid], _returned_to(self._threads[tid], sample))
                    self._visited.setdefault(tid, set()).update(_positions(self._threads[tid], sample))
                else:
                    del levels[tid]
            time.sleep(_SAMPLE_INTERVAL)
        return levels


def _returned_to(thread: SurveyedThread, sample: Sample) -> int:
    """The outermost frame that has run since the first look."""
    sp = sample.registers[thread.tid][sample.memory.arch.sp]
    for level, address, value in reversed(thread.slots):
        with contextlib.suppress(Unreadable):
            # Below the stack pointer, a saved register only shows that its own function was on its way in or out.
            if (address >= sp and sample.memory.word(address) != value) or (
                address < sp and value == thread.places[level].pc
            ):
                return level
    return 0


def _positions(thread: SurveyedThread, sample: Sample) -> Iterator[int]:
    """The instruction that each looping frame is at: the running one, or a call."""
    arch, registers = sample.memory.arch, sample.registers[thread.tid]
    for loop in thread.loops:
        if registers[arch.pc] in loop.function.starting_at:
            yield registers[arch.pc]
        elif loop.return_slot >= registers[arch.sp]:
            with contextlib.suppress(Unreadable, KeyError):
                call = loop.function.ending_at[sample.memory.word(loop.return_slot)]
                yield loop.function.instructions[call].address


def _is_suspect(thread: SurveyedThread, facts: ProcessFacts) -> bool:
    if thread.wait.kind in (calls.READ, calls.CHILD):
        # Usually how a daemon waits for work.
        return bool(thread.duty or thread.holds) or any(child.state in "ZT" for child in facts.children)
    return thread.wait.kind in (*calls.LOCKS, calls.CALL) or (
        bool(thread.duty) and thread.wait.kind != calls.RUNNING
    )
