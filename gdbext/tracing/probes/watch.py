"""Watching a daemon's allocations through probes, window after window."""

import contextlib
import os
import time
from typing import Callable, ContextManager, Iterator, NamedTuple, Optional

from gdbext.base import console
from gdbext.base.errors import UsageError
from gdbext.control import interface as stops
from gdbext.control.interface import Control, Stop
from gdbext.linux import liveness, procfs, syscalls
from gdbext.linux.perf_events import Events, Wanted
from gdbext.linux.tracefs import Tracefs
from gdbext.target import opening
from gdbext.tracing.limits import ENOUGH, Limits, Timing
from gdbext.tracing.probes import host, points
from gdbext.tracing.probes.budget import Budget, Usage
from gdbext.tracing.probes.points import Points
from gdbext.tracing.probes.unwinding import Unwinder
from gdbext.tracing.probes.window import DRAIN_SECONDS, Window

_LIFE_SECONDS = 0.02  # between two looks at whether the daemon lives
_DYING_SECONDS = 1.0

# It takes a snapshot, with the context around the copying, and gives the pause.
Settle = Callable[[Optional[Window], Optional[ContextManager[None]]], float]


class Plan(NamedTuple):
    """From the first snapshot."""

    pid: int
    points: Points
    filter: str
    copying_seconds: float
    pause_seconds: float
    may_share_heap: bool  # with children


class Watch:
    """Raises Unavailable if probes cannot be used."""

    def __init__(self, control: Control, limits: Limits, plan: Plan, tracefs: Tracefs) -> None:
        host.require_fit(plan.pid)
        self._control, self._limits, self._plan, self._tracefs = control, limits, plan, tracefs
        self._budget = Budget(
            limits.overhead, host.measure(tracefs), plan.copying_seconds, plan.pause_seconds
        )
        self.target = opening.open_target(procfs.live_thread(plan.pid))  # for its code, which does not change
        self.unwinder = Unwinder(self.target, plan.points.storing)
        self._began = self._checked = time.monotonic()
        self._sampling_ends, self._watched = limits.seconds, 0.0
        self.stop, self.follows_children = Stop(stops.TIME_UP), False
        self.calls = self.matching_calls = self.lost_events = self.windows = self._taken = 0
        self.timing, self._cpu_seconds = Timing(), 0.0

    @property
    def _now(self) -> float:
        return time.monotonic() - self._began

    @property
    def _end(self) -> float:
        return self._sampling_ends + self._limits.wait

    @property
    def _goes_on(self) -> bool:
        return self.stop.reason in (stops.TIME_UP, ENOUGH)

    @contextlib.contextmanager
    def defined(self) -> Iterator[Wanted]:
        arch, thread = self.target.arch, procfs.live_thread(self._plan.pid)
        with self._tracefs.defined(points.definitions(thread, arch, self._plan.points.kinds)) as ids:
            births = self._tracefs.event_id("task/task_newtask") if self._plan.may_share_heap else 0
            yield Wanted(
                ids, self._plan.filter, arch.probing.perf_registers, self.unwinder.stack_bytes, births
            )

    def try_out(self, wanted: Wanted) -> None:
        """With no event on the daemon, so that a refusal comes while breakpoints can still take over."""
        with contextlib.closing(Events(wanted)) as events:
            events.add_thread(syscalls.thread_id())
            self.follows_children = bool(events.births)

    def run(self, wanted: Wanted, settle: Settle) -> None:
        self._began = time.monotonic()
        try:
            while True:
                settled_at = self._watch_once(wanted, settle)
                is_last = self._now >= self._sampling_ends or not self._goes_on
                self._rest(self._end if is_last else self._budget.next_window(self._end))
                if self._now >= self._sampling_ends or not self._goes_on:
                    break
        finally:
            console.progress(None)
            traced = max(min(self._now, self._end), self._watched)
            overhead = round(min(self._budget.spent / traced, 1), 4)
            self.timing = Timing(round(traced, 3), round(self._watched, 3), overhead)
        if self._goes_on and settled_at < self._end:
            settle(None, None)  # what was held then has had its time to be freed

    def _usage(self) -> Usage:
        with contextlib.suppress(UsageError):  # it has ended
            self._cpu_seconds = procfs.stat(self._plan.pid).cpu_seconds
        return Usage(self._now, self._cpu_seconds, self._tracefs.hits())

    def _watch_once(self, wanted: Wanted, settle: Settle) -> float:
        plan, most = self._plan, self._limits.samples
        opened = self._usage()
        self._budget.open_window()
        with contextlib.closing(Events(wanted)) as events:
            window = Window(
                events,
                plan.pid,
                self.target.arch,
                self.unwinder,
                plan.points.returning,
                most and most - self._taken,
            )

            def charge() -> None:
                self._budget.charge(self._usage().since(opened), window.matching_calls, window.new_threads)

            def close() -> None:
                stopped = self._usage()
                window.close()
                self._budget.charge(stopped.since(opened), window.matching_calls, window.new_threads)
                self._budget.charge_leaving(self._usage().since(stopped))
                self.calls += stopped.calls - opened.calls
                self._watched += stopped.seconds - opened.seconds
                self._taken += window.taken
                self.matching_calls += window.matching_calls
                self.lost_events += window.lost_events

            @contextlib.contextmanager
            def copying() -> Iterator[None]:
                began = time.monotonic()
                try:
                    with window.drained_meanwhile():
                        yield
                finally:
                    self._budget.copying_seconds = time.monotonic() - began
                    close()

            events.follow(plan.pid)
            self.windows += 1
            self._keep_open(window, charge)
            settled_at = self._now
            if window.taken and not self.stop.daemon_is_gone:
                self._budget.pause_seconds = settle(window, copying())
            else:
                close()
                window.samples()
        return settled_at

    def _keep_open(self, window: Window, charge: Callable[[], None]) -> None:
        while self._goes_on and not window.is_full:
            window.drain()
            charge()
            if self._taken + window.taken == self._limits.samples and self._now < self._sampling_ends:
                self.stop, self._sampling_ends = Stop(ENOUGH), self._now
            if self._now >= self._sampling_ends:
                window.end_sampling()
            if self._now >= self._end or self._budget.is_used_up(self._now, self._end):
                return
            self._let_run(DRAIN_SECONDS, window.taken)

    def _rest(self, until: float) -> None:
        while self._goes_on and self._now < until:
            self._let_run(min(until - self._now, _LIFE_SECONDS), 0)

    def _let_run(self, seconds: float, taken: int) -> None:
        stop = self._control.let_run(seconds)
        if stop.reason != stops.TIME_UP:
            self.stop = stop
        elif time.monotonic() > self._checked + _LIFE_SECONDS:
            self._checked = time.monotonic()
            console.progress(
                f"tracing: {self._now:.0f} of {self._limits.seconds:.0f} s, {self._taken + taken:,} sampled"
            )
            ending = self._control.run.ending() if self._control.run else ""
            if ending:
                self.stop = Stop(stops.REPLACED) if ending == liveness.REPLACED else self._how_it_ended()
                self._control.has_seen_it_go = self.stop != Stop(stops.EXITED)

    def _how_it_ended(self) -> Stop:
        """Only until its parent has collected it does /proc tell."""
        pid, deadline = self._plan.pid, time.monotonic() + _DYING_SECONDS
        while not procfs.has_ended(pid) and time.monotonic() < deadline:
            time.sleep(0.001)
        status = procfs.wait_status(pid) if procfs.has_ended(pid) else None
        return Stop(stops.EXITED) if status is None else Stop.of_status(status)


@contextlib.contextmanager
def politely() -> Iterator[None]:
    """On a host whose CPUs are all busy, reading a snapshot would take the daemon's."""
    before = os.getpriority(os.PRIO_PROCESS, 0)
    os.setpriority(os.PRIO_PROCESS, 0, 19)
    try:
        yield
    finally:
        with contextlib.suppress(PermissionError):
            os.setpriority(os.PRIO_PROCESS, 0, before)
