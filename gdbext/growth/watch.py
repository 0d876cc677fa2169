"""`leak-watch`: a census at every interval, until told to stop or the daemon goes."""

import contextlib
import itertools
import time
from typing import Callable, NamedTuple, Optional

from gdbext.base import console, units
from gdbext.base.errors import GdbextError, Incomplete, UsageError
from gdbext.base.problems import NOTE, Problems
from gdbext.growth import forecast
from gdbext.growth.census import Census, from_record
from gdbext.growth.history import History, WatchFile
from gdbext.linux import process_facts, procfs
from gdbext.runner import nested
from gdbext.runner.request import Request

_POLL_SECONDS = 0.25
_RUNS_PER_PAUSE = 20  # whatever the interval, the daemon runs this many times as long as it is paused


class Plan(NamedTuple):
    every: float
    samples: Optional[int]
    request: Request  # for each census


class Course(NamedTuple):
    ended: str  # "count", "interrupted", "exited", "restarted", or "" while it goes on
    missed_samples: int


class Watch:
    def __init__(self, pid: int, plan: Plan, history: History, file: Optional[WatchFile]) -> None:
        self._plan, self._history, self._file = plan, history, file
        self._daemon = process_facts.read(pid)
        self._name = procfs.stat(pid).name
        self._previous: Optional[Census] = None
        self._missed = 0
        self._last_miss = self._unsaved = ""
        self._ended = ""

    def run(self, after_sample: Callable[[Census, Optional[Census]], None]) -> None:
        """`after_sample` gets each census, and the one before it."""
        try:
            for number in itertools.count(1):
                started = time.monotonic()
                census = self._sample()
                if census:
                    previous, self._previous = self._previous, census
                    after_sample(census, previous)
                if not self._ended and number == self._plan.samples:
                    self._ended = "count"
                pause = (self._previous and self._previous.pause_seconds) or 0
                self._wait_until(started + max(self._plan.every, _RUNS_PER_PAUSE * pause))
                if self._ended:
                    return
        except (KeyboardInterrupt, SystemExit):  # the launcher turns SIGTERM and SIGHUP into the latter
            self._ended = "interrupted"

    def _wait_until(self, deadline: float) -> None:
        while not self._ended and not self._has_gone() and time.monotonic() < deadline:
            time.sleep(max(0, min(_POLL_SECONDS, deadline - time.monotonic())))

    def _has_gone(self) -> bool:
        if not self._daemon.is_running():
            self._ended = "exited"
        return bool(self._ended)

    def _sample(self) -> Optional[Census]:
        pid = self._daemon.pid
        try:
            with nested.NestedRun(nested.this_python(), self._plan.request._replace(pid=str(pid))) as other:
                census = from_record(*other.result()).trimmed()._replace(room=forecast.room_of(pid))
        except (UsageError, Incomplete) as failure:
            self._miss(failure)
            return None
        if self._previous and not self._previous.is_same_run(census):
            self._ended = "restarted"
            return None
        self._history.add(census)
        self._save(census)
        return census

    def _miss(self, failure: GdbextError) -> None:
        if self._previous is None:  # nobody should find in the morning that it never worked
            raise failure
        if not self._has_gone():
            self._missed, self._last_miss = self._missed + 1, str(failure)
            tell(f"{time.strftime('%H:%M:%S')}  no sample: {failure}")

    def _save(self, census: Census) -> None:
        if self._file:
            try:
                self._file.append(census)
            except OSError as error:
                self._unsaved = f"cannot write {self._file.path}: {error.strerror}"
                tell(self._unsaved)

    def course(self, problems: Problems) -> Course:
        if self._ended in ("exited", "restarted"):
            message = f"{self._name} (pid {self._daemon.pid}) {self._ended}, so the watch ended"
            advice = "If it crashed, run `crash-explain` on its core. A new watch can add to the same file."
            problems.find(f"daemon-{self._ended}", NOTE, message, advice)
        if self._missed:
            message = (
                f"{units.plural(self._missed, 'sample')} could not be taken; the last: {self._last_miss}"
            )
            if self._missed > self._history.samples:
                problems.gap("samples-missed", message)
            else:
                problems.find("samples-missed", NOTE, message)
        if self._unsaved:
            problems.gap("samples-not-saved", self._unsaved, "This report has them, but the file does not.")
        return Course(self._ended, self._missed)


def tell(message: str) -> None:
    with contextlib.suppress(OSError):  # a watch under nohup outlives its terminal
        console.tell(message)
