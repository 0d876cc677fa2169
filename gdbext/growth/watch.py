"""`leak-watch`: a census at every interval, until told to stop or the daemon goes."""

import contextlib
import itertools
import time
from typing import Callable, NamedTuple, Optional, Set

from gdbext.base import console, units
from gdbext.base.errors import GdbextError, Incomplete, UsageError
from gdbext.base.problems import NOTE
from gdbext.growth import forecast
from gdbext.growth.census import Census, from_record
from gdbext.growth.history import History, WatchFile
from gdbext.linux import process_facts, procfs
from gdbext.report import Report
from gdbext.runner import nested
from gdbext.runner.request import Request
from gdbext.views.growth import groups

_POLL_SECONDS = 0.25
_RUNS_PER_PAUSE = 20  # whatever the interval, the daemon runs this many times as long as it is paused


class Plan(NamedTuple):
    every: float
    samples: Optional[int]
    request: Request  # for each census


class Watch:
    def __init__(self, pid: int, plan: Plan, history: History, file: Optional[WatchFile]) -> None:
        self._plan, self._history, self._file = plan, history, file
        self._daemon = process_facts.read(pid)
        self._name = procfs.stat(pid).name
        self._previous: Optional[Census] = None
        self._missed = 0
        self._last_miss = self._unsaved = ""
        self._announced: Set[object] = set()
        self.ended = ""

    def run(self, after_sample: Callable[[], None]) -> None:
        try:
            for number in itertools.count(1):
                started = time.monotonic()
                if self._sample():
                    after_sample()
                if not self.ended and number == self._plan.samples:
                    self.ended = "count"
                pause = (self._previous and self._previous.pause_seconds) or 0
                self._wait_until(started + max(self._plan.every, _RUNS_PER_PAUSE * pause))
                if self.ended:
                    return
        except (KeyboardInterrupt, SystemExit):  # the launcher turns SIGTERM and SIGHUP into the latter
            self.ended = "interrupted"

    def _wait_until(self, deadline: float) -> None:
        while not self.ended and not self._has_gone() and time.monotonic() < deadline:
            time.sleep(max(0, min(_POLL_SECONDS, deadline - time.monotonic())))

    def _has_gone(self) -> bool:
        if not self._daemon.is_running():
            self.ended = "exited"
        return bool(self.ended)

    def _sample(self) -> bool:
        pid = self._daemon.pid
        try:
            with nested.NestedRun(nested.this_python(), self._plan.request._replace(pid=str(pid))) as other:
                census = from_record(*other.result()).trimmed()._replace(room=forecast.room_of(pid))
        except (UsageError, Incomplete) as failure:
            self._miss(failure)
            return False
        if self._previous and not self._previous.is_same_run(census):
            self.ended = "restarted"
            return False
        self._history.add(census)
        self._save(census)
        _tell(_progress(census, self._previous))
        self._previous = census
        return True

    def _miss(self, failure: GdbextError) -> None:
        if self._previous is None:  # nobody should find in the morning that it never worked
            raise failure
        if not self._has_gone():
            self._missed, self._last_miss = self._missed + 1, str(failure)
            _tell(f"{time.strftime('%H:%M:%S')}  no sample: {failure}")

    def _save(self, census: Census) -> None:
        if self._file:
            try:
                self._file.append(census)
            except OSError as error:
                self._unsaved = f"cannot write {self._file.path}: {error.strerror}"
                _tell(self._unsaved)

    def announce(self, so_far: Report) -> None:
        """Each warning once, when it first arises, as the report may be days away."""
        for finding in so_far.problems.findings:
            key = finding.code, finding.details.get("name")
            if finding.severity != NOTE and key not in self._announced:
                self._announced.add(key)
                _tell(f"{finding.severity}: {finding.message}")

    def report_course(self, report: Report) -> None:
        report.summary.update(ended=self.ended or None, missed_samples=self._missed)
        if self.ended in ("exited", "restarted"):
            message = f"{self._name} (pid {self._daemon.pid}) {self.ended}, so the watch ended"
            advice = "If it crashed, run `crash-explain` on its core. A new watch can add to the same file."
            report.find(f"daemon-{self.ended}", NOTE, message, advice)
        if self._missed:
            message = (
                f"{units.plural(self._missed, 'sample')} could not be taken; the last: {self._last_miss}"
            )
            if self._missed > self._history.samples:
                report.gap("samples-missed", message)
            else:
                report.find("samples-missed", NOTE, message)
        if self._unsaved:
            report.gap("samples-not-saved", self._unsaved, "This report has them, but the file does not.")


def _progress(census: Census, previous: Optional[Census]) -> str:
    now, before = groups.figures(census), groups.figures(previous) if previous else {}
    parts = [f"{count:,} {name}" for name, count in census.load.items()][:1]
    for key, label in (("rss_bytes", "resident"), ("used_bytes", "in use"), ("leaked_bytes", "leaked")):
        size, earlier = now[key], before.get(key)
        if size is not None:
            change = 0 if earlier is None else size - earlier
            parts.append(
                f"{units.size(size)} {label}" + (f" ({units.signed_size(change)})" if change else "")
            )
    return f"{units.clock(census.taken_at)[-8:]}  {', '.join(parts)}"


def _tell(message: str) -> None:
    with contextlib.suppress(OSError):  # a watch under nohup outlives its terminal
        console.tell(message)
