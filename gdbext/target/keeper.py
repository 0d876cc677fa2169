"""A small process beside gdb. It stops the daemon when gdb should wake, and cleans up if gdb is killed.

A thread would not do: gdb 8.2 holds Python's lock while the daemon runs, and a thread dies with gdb.
"""

import contextlib
import json
import os
import select
import signal
import socket
import time
import warnings
from typing import Any, Dict, Optional

from gdbext.errors import GdbextError, Incomplete
from gdbext.target import endings, leftovers, procfs, syscalls

HUNG_SIGNAL = signal.SIGUSR2  # ends a gdb that hangs, and tells the launcher why
_POLL_SECONDS = 0.05
_REPEAT_SECONDS = 2.0  # a SIGCONT from elsewhere cancels a pending SIGSTOP
_HUNG_SECONDS = 5.0
_LARGEST_MESSAGE = 1 << 16
_ENDINGS_MASK = sum(1 << number - 1 for number in endings.SIGNALS)


class Keeper:
    """gdb's end of the conversation."""

    def __init__(self, daemon: int, memory: int) -> None:
        """`memory` is a descriptor of the daemon's /proc/PID/mem, open for writing."""
        self._socket, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        debugger = os.getpid()
        with theirs, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Python warns of forking a process with threads
            child = os.fork()
            if not child:
                try:
                    # Forked twice, as gdb waits for any child.
                    if not os.fork():
                        _Service(theirs, debugger, daemon, memory).serve()
                finally:
                    os._exit(0)
        os.waitpid(child, 0)
        self.pid: int = self._ask("pid")

    def remember(self, address: int, original: int) -> None:
        """What to put back at a breakpoint, should gdb die."""
        self._ask("trap", address, original)

    def end_gdb_if_it_hangs(self) -> None:
        """gdb may wait for ever for the wrong thread when the daemon dies or calls exec, and so hold that up."""
        self._ask("end_hangs")

    def arm(self, deadline: Optional[float], heeds_endings: bool) -> None:
        """Have the daemon sent SIGSTOP at this monotonic time, and perhaps once gdb is told to end."""
        self._ask("arm", deadline, heeds_endings)

    def disarm(self) -> bool:
        """Whether a SIGSTOP was sent since `arm`. None is sent after this."""
        return bool(self._ask("disarm"))

    def wake(self) -> None:
        """For signal handlers: it waits for no answer."""
        with contextlib.suppress(OSError):
            self._socket.send(b'["wake"]', socket.MSG_NOSIGNAL)

    def close(self) -> None:
        with self._socket, contextlib.suppress(Incomplete):
            self._ask("leave")

    def _ask(self, *message: object) -> Any:
        try:
            self._socket.send(json.dumps(message).encode(), socket.MSG_NOSIGNAL)
            return json.loads(self._socket.recv(_LARGEST_MESSAGE).decode())
        except (OSError, ValueError):
            raise Incomplete("the process that watches over the breakpoints was killed") from None


class _Service:
    def __init__(self, channel: socket.socket, debugger: int, daemon: int, memory: int) -> None:
        self._channel, self._debugger, self._daemon, self._memory = channel, debugger, daemon, memory
        self._originals: Dict[int, int] = {}
        self._is_armed = self._is_woken = self._heeds_endings = self._ends_hangs = False
        self._last_in_order = time.monotonic()
        self._deadline: Optional[float] = None
        self._sent_at: Optional[float] = None

    def serve(self) -> None:
        self._stand_apart()
        while True:
            if select.select([self._channel], [], [], self._patience())[0]:
                try:
                    message = self._channel.recv(_LARGEST_MESSAGE)
                except OSError:
                    message = b""
                if not message:
                    self._clean_up()
                    return
                verb, *arguments = json.loads(message.decode())
                if verb == "wake":
                    self._is_woken = True
                else:
                    with contextlib.suppress(OSError):
                        self._channel.send(json.dumps(self._answer(verb, *arguments)).encode())
                if verb == "leave":
                    return
            if self._is_due():
                self._sent_at = time.monotonic()
                self._signal_daemon(signal.SIGSTOP)
            if self._ends_hangs and self._is_gdb_hung():
                self._is_armed = False
                os.kill(self._debugger, HUNG_SIGNAL)

    def _stand_apart(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, (*endings.SIGNALS, signal.SIGPIPE))
        os.setsid()
        syscalls.set_name("trap-keeper")  # without "gdb", so that `pkill -9 gdb` spares it
        for descriptor in map(int, os.listdir("/proc/self/fd")):
            if descriptor not in (self._channel.fileno(), self._memory):
                with contextlib.suppress(OSError):
                    os.close(descriptor)

    def _answer(self, verb: str, *arguments: Any) -> object:
        if verb == "trap":
            self._originals[arguments[0]] = arguments[1]
        elif verb == "end_hangs":
            self._ends_hangs = True
        elif verb == "arm":
            self._is_armed, self._sent_at = True, None
            self._deadline, self._heeds_endings = arguments
        elif verb == "disarm":
            was_sent, self._is_armed, self._sent_at = self._sent_at is not None, False, None
            return was_sent
        return os.getpid()

    def _patience(self) -> float:
        if self._is_armed and self._deadline is not None and self._sent_at is None:
            return min(max(self._deadline - time.monotonic(), 0), _POLL_SECONDS)
        return _POLL_SECONDS

    def _is_due(self) -> bool:
        if not self._is_armed:
            return False
        if self._sent_at is not None:
            return time.monotonic() > self._sent_at + _REPEAT_SECONDS
        if self._deadline is not None and time.monotonic() >= self._deadline:
            return True
        return self._heeds_endings and (self._is_woken or self._has_ending_pending())

    def _is_gdb_hung(self) -> bool:
        if not (self._is_armed and _awaits_collection(self._daemon)):
            self._last_in_order = time.monotonic()
        return time.monotonic() > self._last_in_order + _HUNG_SECONDS

    def _has_ending_pending(self) -> bool:
        try:
            status = procfs.status(self._debugger)
        except GdbextError:
            return False
        return bool((int(status["ShdPnd"], 16) | int(status["SigPnd"], 16)) & _ENDINGS_MASK)

    def _clean_up(self) -> None:
        leftovers.restore(self._memory, self._originals)
        # gdb may have died with a SIGSTOP, ours or its own, on the way to the daemon.
        self._signal_daemon(signal.SIGCONT)

    def _signal_daemon(self, number: int) -> None:
        with contextlib.suppress(OSError):
            # The descriptor reads as empty once the daemon is gone, and its pid may be another's.
            if os.pread(self._memory, 1, next(iter(self._originals))):
                os.kill(self._daemon, number)


def _awaits_collection(pid: int) -> bool:
    """Its threads are dead, but perhaps for one in exec that waits for them to go. None is at a breakpoint."""
    states = ""
    with contextlib.suppress(GdbextError):
        for tid in procfs.thread_ids(pid):
            states += procfs.stat(pid, tid).state
            if states.replace("Z", "") not in ("", "D"):
                return False
        return "Z" in states
    return False
