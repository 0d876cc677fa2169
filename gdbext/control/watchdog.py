"""A small process beside gdb. It stops the daemon when gdb should wake, and frees the daemon if gdb is killed.

A thread would not do: gdb 8.2 holds Python's lock while the daemon runs, and a thread dies with gdb.
"""

import array
import contextlib
import json
import os
import select
import signal
import socket
import time
from typing import Any, Dict, Iterator, Optional, Sequence

from gdbext.base.errors import GdbextError, Incomplete
from gdbext.control import stale_breakpoints
from gdbext.linux import blocking_calls, forking, procfs, signals, syscalls

HUNG_SIGNAL = signal.SIGUSR2  # ends a gdb that hangs, and tells the launcher why
_POLL_SECONDS = 0.05
_REPEAT_SECONDS = 2.0  # a SIGCONT from elsewhere cancels a pending SIGSTOP
_HUNG_SECONDS = 5.0
_LARGEST_MESSAGE = 1 << 16


class Keeper:
    """gdb's end of the conversation."""

    def __init__(self, channel: socket.socket) -> None:
        self.channel = channel
        self.pid: int = self._ask("pid")  # once it answers, it is out of reach of signals for our group

    def hold(self, daemon: int, stays_stopped: bool) -> None:
        """gdb stops threads with SIGSTOP, which outlives it. Should gdb die, the daemon gets a SIGCONT."""
        started = procfs.stat(daemon).start_ticks
        self._ask("hold", os.getpid(), daemon, started, stays_stopped, self is of_launcher)

    def let_go(self) -> None:
        with contextlib.suppress(Incomplete):
            self._ask("let_go")

    def guard_code(self, memory: int, ends_hangs: bool) -> None:
        """`memory` is a descriptor of the daemon's /proc/PID/mem, open for writing.

        gdb may wait for ever for the wrong thread when the daemon dies or calls exec, and so hold that up.
        With `ends_hangs`, it is then ended.
        """
        self._ask("guard_code", ends_hangs, descriptors=[memory])

    def remember(self, address: int, original: int) -> None:
        """What to put back at a breakpoint, should gdb die."""
        self._ask("trap", address, original)

    def arm(self, deadline: Optional[float], heeds_endings: bool) -> None:
        """Have the daemon sent SIGSTOP at this monotonic time, and perhaps once gdb is told to end."""
        self._ask("arm", deadline, heeds_endings)

    def disarm(self) -> bool:
        """Whether a SIGSTOP was sent since `arm`. None is sent after this."""
        return bool(self._ask("disarm"))

    def wake(self) -> None:
        """For signal handlers: it waits for no answer."""
        with contextlib.suppress(OSError):
            self.channel.send(b'["wake"]', socket.MSG_NOSIGNAL)

    def _ask(self, *message: object, descriptors: Sequence[int] = ()) -> Any:
        rights = (
            [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", descriptors))] if descriptors else []
        )
        try:
            self.channel.sendmsg([json.dumps(message).encode()], rights, socket.MSG_NOSIGNAL)
            return json.loads(self.channel.recv(_LARGEST_MESSAGE).decode())
        except (OSError, ValueError):
            raise Incomplete("the process that watches over the daemon was killed") from None


def start() -> Keeper:
    """It lives for as long as any process has its channel open."""
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with theirs:
        child = forking.fork()
        if not child:
            try:
                # Forked twice, as gdb waits for any child.
                if not os.fork():
                    _Service(theirs).serve()
            finally:
                os._exit(0)
    os.waitpid(child, 0)
    return Keeper(ours)


of_launcher: Optional[Keeper] = None  # set in the launcher's gdb, where it holds from attach to detach


def adopt(channel: int) -> None:
    global of_launcher
    of_launcher = Keeper(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET, 0, channel))


@contextlib.contextmanager
def keeping(daemon: int) -> Iterator[Keeper]:
    """The launcher's, or in the user's own gdb one for this block."""
    if of_launcher:
        yield of_launcher
        return
    keeper = start()
    with keeper.channel:
        keeper.hold(daemon, procfs.is_stopped(daemon))
        try:
            yield keeper
        finally:
            keeper.let_go()


class _Service:
    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel
        self._debugger = self._daemon = self._start_ticks = 0
        self._memory: Optional[int] = None
        self._originals: Dict[int, int] = {}
        self._is_armed = self._is_woken = self._heeds_endings = self._ends_hangs = self._stays_stopped = False
        self._owns_group = False
        self._last_in_order = time.monotonic()
        self._deadline: Optional[float] = None
        self._due_at: Optional[float] = None
        self._sent_at: Optional[float] = None

    def serve(self) -> None:
        self._stand_apart()
        while True:
            is_spoken_to = select.select([self._channel], [], [], self._patience())[0]
            if not (self._listen() if is_spoken_to else self._is_gdb_alive()):
                self._clean_up()
                return
            if self._is_due() and not self._would_cut_transfer():
                self._sent_at = time.monotonic()
                self._signal_daemon(signal.SIGSTOP)
            if self._ends_hangs and self._is_gdb_hung():
                self._is_armed = False
                os.kill(self._debugger, HUNG_SIGNAL)

    def _stand_apart(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, (*signals.SIGNALS, signal.SIGPIPE))
        os.setsid()
        syscalls.set_name("trap-keeper")  # without "gdb", so that `pkill -9 gdb` spares it
        for descriptor in map(int, os.listdir("/proc/self/fd")):
            if descriptor != self._channel.fileno():
                with contextlib.suppress(OSError):
                    os.close(descriptor)

    def _listen(self) -> bool:
        """False once gdb has gone."""
        try:
            message, rights, *_ = self._channel.recvmsg(_LARGEST_MESSAGE, socket.CMSG_SPACE(4))
        except OSError:
            return False
        if not message:
            return False
        for _, _, descriptors in rights:
            self._memory = array.array("i", descriptors)[0]
        verb, *arguments = json.loads(message.decode())
        if verb == "wake":
            self._is_woken = True
        else:
            with contextlib.suppress(OSError):
                self._channel.send(json.dumps(self._answer(verb, *arguments)).encode())
        return True

    def _answer(self, verb: str, *arguments: Any) -> object:
        if verb == "hold":
            self._debugger, self._daemon, self._start_ticks, self._stays_stopped, self._owns_group = arguments
        elif verb == "let_go":
            self._daemon, self._originals = 0, {}
        elif verb == "trap":
            self._originals[arguments[0]] = arguments[1]
        elif verb == "guard_code":
            self._ends_hangs = arguments[0]
        elif verb == "arm":
            self._is_armed, self._due_at, self._sent_at = True, None, None
            self._deadline, self._heeds_endings = arguments
        elif verb == "disarm":
            was_sent, self._is_armed, self._sent_at = self._sent_at is not None, False, None
            return was_sent
        return os.getpid()

    def _patience(self) -> Optional[float]:
        if not self._debugger:
            return None
        if self._is_armed and self._deadline is not None and self._due_at is None:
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

    def _would_cut_transfer(self) -> bool:
        """gdb can only leave a daemon that it has stopped, so one that never ends is cut after all."""
        self._due_at = self._due_at or time.monotonic()
        with contextlib.suppress(GdbextError):
            return time.monotonic() < self._due_at + blocking_calls.TRANSFER_WAIT and bool(
                blocking_calls.any_transfer(self._daemon)
            )
        return False

    def _is_gdb_alive(self) -> bool:
        """The channel does not always tell: gdb tries ptrace out on a child, which has it open too."""
        return not procfs.has_ended(self._debugger)

    def _is_gdb_hung(self) -> bool:
        if not (self._is_armed and _awaits_collection(self._daemon)):
            self._last_in_order = time.monotonic()
        return time.monotonic() > self._last_in_order + _HUNG_SECONDS

    def _has_ending_pending(self) -> bool:
        try:
            return procfs.is_pending(procfs.status(self._debugger), *signals.SIGNALS)
        except GdbextError:
            return False

    def _clean_up(self) -> None:
        if self._memory is not None:
            stale_breakpoints.restore(self._memory, self._originals)
        if not self._stays_stopped:
            self._signal_daemon(signal.SIGCONT)
        if self._owns_group and not self._is_gdb_alive():
            with contextlib.suppress(OSError):
                os.killpg(self._debugger, signal.SIGKILL)  # that child, which would stay stopped for ever

    def _signal_daemon(self, number: int) -> None:
        with contextlib.suppress(OSError, GdbextError):
            if self._daemon and procfs.stat(self._daemon).start_ticks == self._start_ticks:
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
