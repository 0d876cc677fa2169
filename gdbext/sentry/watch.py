"""The turns: look, judge, capture, and follow the daemon when it ends."""

import math
import time
from typing import Callable, Dict, List, NamedTuple, Optional, Set

from gdbext.base import console, units
from gdbext.base.errors import UsageError
from gdbext.doctor.host import Host
from gdbext.linux import liveness, processes, procfs
from gdbext.sentry.endings import Ending
from gdbext.sentry.following import Run
from gdbext.sentry.incidents import Incidents
from gdbext.sentry.signs import GROWTH, Key, Lookout, Sign
from gdbext.sentry.suspicion import RateLimit, Suspicions

_SEARCH_SHARE = 0.003  # of a core, to look for a daemon that is not there
_SEARCH_SAVED = 1200.0  # seconds' worth of that share, so that a restart is seen at the next turn
_MOST_ENDINGS = 8


class Plan(NamedTuple):
    daemon: str  # as for -p
    every: float
    captures_an_hour: int
    check_every: Optional[float]


class _Open(NamedTuple):
    keys: Set[Key]  # it lasts while one of these shows; with none, until triage no longer finds it
    is_stuck: bool


class Watch:
    def __init__(self, plan: Plan, incidents: Incidents, host: Host) -> None:
        self._plan, self.incidents, self._host = plan, incidents, host
        # Apart, so that routine never uses up the captures for a hang, nor failed starts those for a crash.
        self._checks, self._captures, self._cores, self._exits = (
            RateLimit(plan.captures_an_hour) for _ in range(4)
        )
        self.put_off = ""  # a suspicion that the limit keeps from being looked into
        self.run: Optional[Run] = None
        self.lookout: Optional[Lookout] = None
        self.suspicions = Suspicions()
        self.open: Dict[str, _Open] = {}  # by signature
        self.program = ""
        self.turns = self.restarts = 0
        self._last: Optional[Run] = None
        self._endings: List[Ending] = []
        self._search_at, self._check_at = -math.inf, 0.0
        self._said = ""

    def attach(self, pid: int) -> None:
        procfs.read(procfs.live_thread(pid), "mem", 0)  # a capture must not be the first to be refused
        lookout, run = Lookout(pid), Run(pid, self._host)
        self._let_go()
        self.run, self.lookout, self.program = run, lookout, run.description.program
        self.restarts += self._last is not None
        self._last = run
        run.remember()
        self._say(f"watching {self.program} (pid {pid}) every {units.duration(self._plan.every)}")
        for check in run.against_cores[:1] if not self.restarts else ():
            console.tell(f"{check.detail}. `gdbext doctor -p {pid}` says how to mend that")

    def _let_go(self) -> None:
        if self.run:
            self.run.close()
        self.run, self.lookout, self.suspicions, self.open = None, None, Suspicions(), {}
        self.put_off = ""
        self.incidents.forget_run()

    def _say(self, message: str) -> None:
        """Not twice in a row, as it runs for months."""
        if message != self._said:
            self._said = message
            console.tell(message)

    def keep_on(self, seconds: Optional[float], after_turn: Callable[[], None]) -> None:
        end = time.monotonic() + (seconds or math.inf)
        while True:
            try:
                self._turn(time.monotonic())
            except (UsageError, OSError) as error:
                if self.run is None or not liveness.is_ending(self.run.pid):
                    self._say(str(error))
            self.turns += 1
            after_turn()
            left = end - time.monotonic()
            if left <= 0:
                return
            (self.run.sleep if self.run else time.sleep)(min(self._plan.every, left))

    def _turn(self, now: float) -> None:
        if self.run and self.run.has_ended():
            self._ended(self.run)
        elif self.run and self.run.is_replaced():
            self.attach(self.run.pid)
        for ending in self._endings[:]:
            self._settle(ending)
        if self.run is None and now >= self._search_at:
            self._search(now)
        if self.run and self.lookout:
            self.run.remember()
            self.suspicions.update(self.lookout.look(time.monotonic()))
            self._close_what_has_passed()
            self._capture_if_due(self.run, self.lookout, now)

    def _search(self, now: float) -> None:
        started = time.process_time()
        try:
            is_pid = processes.names_one_process(self._plan.daemon)
            pid = self._last.successor() if self._last else None
            if pid or not is_pid:
                self.attach(pid or processes.find(self._plan.daemon))
        finally:
            cost = (time.process_time() - started) / _SEARCH_SHARE
            self._search_at = max(self._search_at, now - _SEARCH_SAVED) + cost

    def _ended(self, run: Run) -> None:
        ending = Ending(run, self._host)
        self._let_go()
        self._say(f"{self.program} (pid {run.pid}) has ended")
        if not ending.is_orderly:
            self._endings = [*self._endings[-_MOST_ENDINGS:], ending]

    def _settle(self, ending: Ending) -> None:
        core, now = ending.core(), time.monotonic()
        if core or ending.is_overdue:
            self._endings.remove(ending)
            limit = self._cores if core else self._exits
            if not limit.allows(now):
                self.incidents.pass_over()
                self._say(f"{self.program} keeps ending, so not every time is explained (--max-captures)")
            elif self.incidents.explain(ending, core):
                limit.spend(now)

    def _close_what_has_passed(self) -> None:
        present = self.suspicions.present
        for signature, (keys, _) in list(self.open.items()):
            if keys and not keys & present:
                del self.open[signature]
                self.suspicions.forget(keys)
                self._say(f"{signature} has passed")

    def _capture_if_due(self, run: Run, lookout: Lookout, now: float) -> None:
        is_routine = self._plan.check_every is not None and now >= self._check_at and self._checks.allows(now)
        self.put_off = ""
        # All else that shows follows from the hang, and the daemon has nothing more to tell.
        if any(each.is_stuck and each.keys for each in self.open.values()):
            return
        why: List[Sign] = self.suspicions.lasting()
        is_due = self.suspicions.is_due()
        is_resting = self._checks.is_resting(now) or self._captures.is_resting(now)
        if is_resting or not (is_routine or (is_due and self._captures.allows(now))):
            if is_due:
                self.put_off = why[0].text
                self._say("a sign has lasted, but the next capture must wait (--max-captures)")
            return
        self._check_at = now + (self._plan.check_every or 0)
        verdict = None
        try:
            verdict = self.incidents.look_into(run.description, why, list(self.open))
        finally:
            limit = self._checks if is_routine else self._captures
            limit.spend(time.monotonic(), verdict.pause_seconds if verdict else 0)
            self.suspicions.looked_into(why, time.monotonic())
            lookout.accept_growth()
        keys = {sign.key for sign in why if sign.kind != GROWTH}
        self.open = {verdict.signature: _Open(keys, verdict.is_stuck)} if verdict.signature else {}
        if why and not verdict.signature:
            self._say(f"{why[0].text}, but triage finds nothing wrong")
