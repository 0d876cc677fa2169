"""The site's own command, run on each incident. sentry does not wait for it."""

import contextlib
import os
import shlex
import shutil
import signal
import subprocess
import time
from typing import List, Optional, Tuple

from gdbext.base import console, units
from gdbext.base.errors import UsageError

_PATIENCE = 120.0  # seconds
_SHELL_WORDS = {"|", "||", "&&", ";", ">", ">>", "<"}


class SiteCommand:
    def __init__(self, line: Optional[str]) -> None:
        self._running: List[Tuple["subprocess.Popen[bytes]", float]] = []
        try:
            self._words = shlex.split(line or "")
        except ValueError as error:
            raise UsageError(f"--run: {error}") from None
        if _SHELL_WORDS.intersection(self._words):
            raise UsageError("--run starts no shell, so it has no pipes or redirections", "Give it a script.")
        if self._words and not shutil.which(self._words[0]):
            raise UsageError(f"--run: {self._words[0]} is not a program that you can run")

    def start(self, report_path: str) -> None:
        if self._words:
            try:
                line = [*self._words, report_path]
                process = subprocess.Popen(line, stdin=subprocess.DEVNULL, stdout=2, start_new_session=True)
                self._running.append((process, time.monotonic() + _PATIENCE))
            except OSError as error:
                console.tell(f"cannot run {self._words[0]}: {error.strerror}")

    def collect(self, waits_until: float = 0) -> None:
        for process, give_up_at in self._running[:]:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(max(0, min(waits_until, give_up_at) - time.monotonic()))
            if process.returncode is None and time.monotonic() >= give_up_at:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
                console.tell(f"{self._words[0]} was ended after {units.duration(_PATIENCE)}")
            elif process.returncode:
                console.tell(f"{self._words[0]} failed with status {process.returncode}")
            if process.returncode is not None:
                self._running.remove((process, give_up_at))
