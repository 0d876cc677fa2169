"""The signals that ask us to end, kept from gdb while the daemon runs.

gdb answers SIGINT by sending the daemon one. ptrace cannot hold that back from a thread in sigwait, so a
Ctrl-C would shut slurmctld down. On SIGTERM and SIGHUP it may leave without taking its breakpoints out.
"""

import contextlib
import ctypes
import signal
from typing import Callable, Iterator, List, Optional

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGTSTP)
_SIGACTION_SIZE = 256  # at least that of struct sigaction
_Handler = ctypes.CFUNCTYPE(None, ctypes.c_int)


def block() -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)


def unblock() -> None:
    signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """Ctrl-C works as usual. Only while gdb holds no process."""
    mask = signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


@contextlib.contextmanager
def deferred() -> Iterator[None]:
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def are_pending() -> bool:
    return not signal.sigpending().isdisjoint(set(SIGNALS) - {signal.SIGTSTP})


class Endings:
    def __init__(self) -> None:
        self._received: List[int] = []

    def received(self) -> Optional[signal.Signals]:
        """The first that came; a Ctrl-C gives way to any other."""
        for number in signal.sigpending().intersection(SIGNALS):
            if signal.sigtimedwait([number], 0):
                self._received.append(number)
        first = min(self._received, key=lambda number: number == signal.SIGINT, default=None)
        return signal.Signals(first) if first else None

    @contextlib.contextmanager
    def held(self, wake: Callable[[], None]) -> Iterator[None]:
        """They are blocked, as gdb swaps handlers at will. `wake` is called for one that arrives all the same.

        That happens in gdb's own sigsuspend, and in its idle worker threads.
        """

        def note(number: int) -> None:
            self._received.append(number)
            wake()

        # Not signal.signal: gdb would take Python's record of a SIGINT for its own.
        libc, handler = ctypes.CDLL(None), _Handler(note)
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
        actions = {number: ctypes.create_string_buffer(_SIGACTION_SIZE) for number in SIGNALS}
        for number, action in actions.items():
            libc.sigaction(int(number), None, action)
            libc.signal(int(number), handler)
        try:
            yield
        finally:
            self.received()
            for number, action in actions.items():
                libc.sigaction(int(number), action, None)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
