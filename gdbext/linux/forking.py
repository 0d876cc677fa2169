"""Work that runs in a forked process, even when this one cannot fork."""

import os
import pickle
import warnings
from typing import Any, BinaryIO, Callable, Optional, TypeVar, cast

from gdbext.base.errors import GdbextError, UsageError
from gdbext.linux import paged_heap

T = TypeVar("T")

_PROTOCOL = 4  # the launcher's Python may be another than gdb's
_launcher: Optional[int] = None


def fork() -> int:
    assert not paged_heap.is_on()
    with warnings.catch_warnings():
        # Python warns of gdb's threads, which the child never needs.
        warnings.simplefilter("ignore", DeprecationWarning)
        return os.fork()


def delegate_to(launcher: int) -> None:
    """`launcher` is a socket, at whose other end `answer` is called."""
    global _launcher
    _launcher = launcher


def call(function: Callable[..., T], *arguments: object) -> T:
    """A function that forks. If our heap is paged, the launcher runs it."""
    if _launcher is None or not paged_heap.is_on():
        return function(*arguments)
    try:
        _send(_launcher, (function, arguments))
        result, failure = _receive(_launcher)
    except (OSError, EOFError):
        raise UsageError("the launcher has gone") from None
    if failure:
        raise failure
    return cast(T, result)


def answer(channel: int) -> None:
    """One call. EOFError once gdb has gone."""
    function, arguments = _receive(channel)
    try:
        _send(channel, (function(*arguments), None))
    except GdbextError as failure:
        _send(channel, (None, failure))


def _opened(channel: int, mode: str) -> BinaryIO:
    return cast(BinaryIO, open(channel, mode, closefd=False))


def _send(channel: int, value: object) -> None:
    with _opened(channel, "wb") as file:
        pickle.dump(value, file, _PROTOCOL)


def _receive(channel: int) -> Any:
    with _opened(channel, "rb") as file:
        return pickle.load(file)
