"""How a daemon ended, and where its core is or why there is none."""

import contextlib
import os
import re
import signal
import stat
import time
from typing import Iterator, NamedTuple, Optional, Tuple

from gdbext.base import units
from gdbext.base.errors import UsageError
from gdbext.base.problems import ERROR, Problems
from gdbext.doctor import core_routes
from gdbext.doctor.host import Host
from gdbext.elf.core import CoreFile
from gdbext.sentry.following import Run
from gdbext.sentry.signs import ORDERS

_HANDLER_SECONDS = 300.0  # that a program such as systemd-coredump gets to store a core
_SETTLED_SECONDS = 2.0


class _Logged(NamedTuple):
    has_faulted: bool = False
    was_out_of_memory: bool = False


class Ending:
    def __init__(self, run: Run, host: Host) -> None:
        self.run, self._host, status = run, host, run.wait_status
        self.signal = os.WTERMSIG(status) if status and os.WIFSIGNALED(status) else None
        self.is_orderly = status == 0 or self.signal in ORDERS
        # The kernel's log is closed to most users, and in a container its pids are not ours.
        self._was_out_of_memory = (
            status is None or self.signal == signal.SIGKILL
        ) and run.has_met_oom_killer()
        self._may_have_core = status is None or os.WCOREDUMP(status)
        is_handled = self._may_have_core and run.route.kind in core_routes.FOLDERS
        self._give_up_at = time.monotonic() + _HANDLER_SECONDS * (is_handled and not run.against_cores)

    @property
    def is_overdue(self) -> bool:
        return time.monotonic() >= self._give_up_at

    def core(self) -> Optional[str]:
        """One that is whole by now."""
        paths = (
            path for place in self.run.core_places * self._may_have_core for path in self._host.paths(place)
        )
        return next(filter(self._is_its_core, paths), None)

    def _is_its_core(self, path: str) -> bool:
        try:
            status = os.lstat(path)
            # A file server's clock may lag, so an old time counts only against a file that was there before.
            is_old = (
                status.st_mtime < self.run.seen_at - 60 and (path, status.st_mtime) in self.run.older_cores
            )
            if is_old or not stat.S_ISREG(status.st_mode):
                return False
            if self.run.route.kind == core_routes.FILE:
                return CoreFile(path).pid == self.run.inner_pid
        except (OSError, UsageError):
            return False
        is_settled = time.time() - status.st_mtime >= _SETTLED_SECONDS
        self._give_up_at = max(self._give_up_at, time.monotonic() + 2 * _SETTLED_SECONDS * (not is_settled))
        return is_settled and status.st_mtime >= self.run.seen_at - _SETTLED_SECONDS

    def explain_without_core(self, problems: Problems) -> None:
        """It adds nothing for what seems an ordinary stop."""
        run, logged = self.run, _logged(self.run.pid)
        who = f"{run.description.program} (pid {run.pid})"
        if logged.was_out_of_memory or self._was_out_of_memory:
            advice = "`dmesg` has the kernel's account. `gdbext leak-watch` shows what grows."
            problems.find("killed-for-memory", ERROR, f"the kernel killed {who} for lack of memory", advice)
        elif self.signal == signal.SIGKILL:
            advice = "Somebody killed it, or systemd did after a time limit. `journalctl` may say which."
            problems.find("daemon-killed", ERROR, f"{who} was ended by SIGKILL, which leaves no core", advice)
        elif self.signal or logged.has_faulted:
            how = f" with {units.signal_name(self.signal)}" if self.signal else ""
            why, advice, fix = self._why_no_core()
            problems.find("no-core", ERROR, f"{who} crashed{how} and left no core: {why}", advice, fix=fix)
        elif run.wait_status:
            message = f"{who} exited with status {os.WEXITSTATUS(run.wait_status)}, which leaves no core"
            problems.find("daemon-failed", ERROR, message, "The end of its log says why.")
        elif run.against_cores:
            why, advice, fix = self._why_no_core()
            message = f"{who} ended, and this kernel does not say how. A crash would have left no core: {why}"
            problems.gap("ending-unknown", message, f"{advice} {fix}".strip())

    def _why_no_core(self) -> Tuple[str, str, str]:
        for check in self.run.against_cores:
            return check.detail, check.advice, check.fix
        route, places = self.run.route, units.listed(self.run.core_places)
        if self.run.wait_status and not os.WCOREDUMP(self.run.wait_status):
            return "the kernel wrote none", "`gdbext doctor -p PID` checks the next run.", ""
        if route.kind == core_routes.SYSTEMD:
            advice = f"If it is in the journal, `coredumpctl dump {self.run.pid} | gdbext triage -c -` explains it."
            return f"systemd-coredump stored none as {places}", advice, ""
        advice = "If you find it, `gdbext triage -c CORE` explains it."
        return f"there is none at {places}" if places else f"it went to {route.receiver}", advice, ""


def _logged(pid: int) -> _Logged:
    text = "\n".join(_kernel_log())
    return _Logged(
        bool(re.search(rf"\[{pid}\]:? (segfault|trap|general protection)", text)),
        bool(re.search(rf"Killed process {pid} ", text)),
    )


def _kernel_log() -> Iterator[str]:
    """The last few minutes of it, as pids are used again."""
    with contextlib.suppress(OSError), open(
        os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK), "rb", 0
    ) as log:
        for entry in iter(lambda: log.read(8192) or None, None):  # in a container it may be /dev/null
            stamp = re.match(rb"\d+,\d+,(\d+)", entry)
            if stamp and int(stamp.group(1)) / 1e6 > time.monotonic() - 2 * _HANDLER_SECONDS:
                yield os.fsdecode(entry)
