"""Supervising gdb: it never outlives the launcher, never hangs it, and is never killed with breakpoints in."""

import argparse
import contextlib
import os
import pickle
import resource
import select
import signal
import subprocess
import sys
import time
from typing import BinaryIO, Dict, Iterator, List, NamedTuple, Optional, Sequence

from gdbext.base import quantities
from gdbext.base.errors import UsageError
from gdbext.linux import forking, procfs, signals, syscalls
from gdbext.runner.protocol import ALIVE, ANSWERING
from gdbext.runner.resource_limits import Shortage, Watch

PATIENCE_VARIABLE = "GDBEXT_GDB_TIMEOUT"
_PATIENCE = "2m"
# For gdb to let the daemon go, once told to end. With no breakpoint in the daemon, it is safe to kill.
_GRACE_SECONDS, _READING_GRACE_SECONDS = 60, 2


class Outcome(NamedTuple):
    exit_code: Optional[int]  # the command's; None if it never finished
    returncode: int  # gdb's
    has_opened: bool
    stuck_seconds: float  # 0 unless gdb was ended for that
    shortage: Optional[Shortage]  # if it was ended for one
    has_answered: bool  # or begun to


class GdbChild:
    def __init__(
        self,
        command_line: List[str],
        environment: Dict[str, str],
        log: BinaryIO,
        inherited: Sequence[int],
        reads_core: bool,
        controls: bool,
    ) -> None:
        self._reads_core, self._controls = reads_core, controls
        self._patience = _patience()
        self._heard = b""
        self._shortage: Optional[Shortage] = None
        launcher = os.getpid()
        self._told_to_end: Dict[int, float] = {}  # when each signal was first passed on

        def prepare() -> None:
            syscalls.die_with_parent(signal.SIGTERM if controls else signal.SIGKILL)
            if os.getppid() != launcher:
                os._exit(1)
            if not reads_core:
                signals.block()  # they wait for the command, which knows when it is safe to end
            if not controls:
                resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

        try:
            self._process = subprocess.Popen(
                command_line,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=inherited,
                env=environment,
                preexec_fn=prepare,
                # Ctrl-Z, or a SIGKILL for our process group, must not reach a gdb that holds a daemon.
                start_new_session=not reads_core,
            )
        except OSError as error:
            raise UsageError(f"cannot run {command_line[0]}: {error.strerror}") from None

    def wait(self, progress: int, calls: int, watch: Watch) -> Outcome:
        try:
            with self._signals_passed_on():
                stuck_seconds = self._listen(progress, calls, watch)
        except BaseException:
            self._end()
            raise
        answer = self._heard.strip(ALIVE + ANSWERING)
        exit_code = int(answer) if answer.isdigit() else None
        if exit_code is None and self._told_to_end:
            exit_code = 128 + min(self._told_to_end, key=self._told_to_end.__getitem__)
        has_answered = ANSWERING in self._heard
        return Outcome(
            exit_code, self._process.wait(), bool(self._heard), stuck_seconds, self._shortage, has_answered
        )

    def _listen(self, progress: int, calls: int, watch: Watch) -> float:
        """Until gdb has ended. Returns how long it was stuck, if we ended it for that."""
        mark, channels = self._clock(), [progress, calls]
        while True:
            ready = select.select(channels, [], [], watch.interval)[0]
            self._keep_within(watch)
            if calls in ready:
                try:
                    forking.answer(calls)
                except (EOFError, OSError, pickle.UnpicklingError):
                    channels.remove(calls)
            elif ready:
                said = os.read(progress, 4096)
                if not said:
                    self._process.wait()
                    return 0
                self._heard = self._heard.lstrip(ALIVE) + said
                mark = self._clock()
            elif self._process.poll() is not None:  # a child of gdb's keeps the pipe open
                if not select.select([progress], [], [], 0)[0]:
                    return 0
            elif self._is_overdue():
                self._process.kill()
            elif self._clock() - mark > self._patience and not (self._controls and self._heard):
                self._end()
                return self._patience

    def _keep_within(self, watch: Watch) -> None:
        if self._shortage is None:
            self._shortage = watch.look(self._process.pid)
            if self._shortage and self._controls:
                self._told_to_end.setdefault(signal.SIGTERM, time.monotonic())
                self._process.terminate()
            elif self._shortage:
                self._process.kill()

    def _clock(self) -> float:
        """Once the target is open, only gdb's CPU time counts: a command may sleep, or wait for a pager."""
        if not self._heard:
            return time.monotonic()
        try:
            return procfs.stat(self._process.pid).cpu_seconds
        except UsageError:
            return 0

    def _is_overdue(self) -> bool:
        if not self._heard:
            return bool(self._told_to_end)  # it has not touched the daemon yet
        now = time.monotonic()
        # After a Ctrl-C the command may go on to report, or the user may be at the prompt.
        return any(
            now - at > _GRACE_SECONDS for number, at in self._told_to_end.items() if number != signal.SIGINT
        )

    def _end(self) -> None:
        if not self._reads_core:
            self._process.terminate()  # it detaches
            grace = _GRACE_SECONDS if self._controls else _READING_GRACE_SECONDS
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(min(grace, self._patience))
        self._process.kill()
        self._process.wait()

    @contextlib.contextmanager
    def _signals_passed_on(self) -> Iterator[None]:
        def pass_on(number: int, _frame: object) -> None:
            if number == signal.SIGTSTP:
                return
            if number != signal.SIGWINCH:
                self._told_to_end.setdefault(number, time.monotonic())
            self._process.send_signal(signal.SIGTERM if number == signal.SIGQUIT else number)

        numbers = (*signals.SIGNALS, signal.SIGWINCH) if self._controls else ()
        # nohup is obeyed. A script's `&` ignores SIGINT too, but its author expects `kill -INT` to end us.
        heeded = [n for n in numbers if n == signal.SIGINT or signal.getsignal(n) is not signal.SIG_IGN]
        before = {number: signal.signal(number, pass_on) for number in heeded}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


def exit_on_signals() -> None:
    """By an exception, so that temporary files go and gdb is told."""
    for ending in (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
        if signal.getsignal(ending) is not signal.SIG_IGN:
            signal.signal(ending, lambda number, _: sys.exit(128 + number))


def _patience() -> float:
    try:
        return quantities.seconds(os.environ.get(PATIENCE_VARIABLE) or _PATIENCE)
    except argparse.ArgumentTypeError as error:
        raise UsageError(f"{PATIENCE_VARIABLE}: {error}") from None
