"""The next few system calls of one thread, with their results. The other threads are left alone.

As in a pause, the tracer lets go only by ending, and never collects a stop, so no signal is lost.
"""

import contextlib
import errno
import os
import select
import signal
import struct
import time
from typing import Callable, Dict, List, NamedTuple, Optional, Sequence

from gdbext.arch.base import IN_CALL, Arch, signed
from gdbext.base.errors import Unreadable
from gdbext.cdata.memory import Memory
from gdbext.elf.core import NT_PRSTATUS
from gdbext.linux import blocking_calls, procfs, sleeps, syscalls
from gdbext.linux.pause import Terms, in_tracer, wait_until_untraced
from gdbext.linux.sleeps import Sleep

_AT_CALL, _INTERRUPTED = signal.SIGTRAP | 0x80, signal.SIGTRAP | 0x80 << 8
_ANY_THREAD = 0x40000000  # __WALL
_RESTARTS = range(-516, -511)
_SOCKET_ERROR = 1, 4  # SOL_SOCKET and SO_ERROR
_POLLED = struct.Struct("<i2xh")  # a descriptor, and what has happened on it
_CONNECT_EVENTS = select.POLLOUT | select.POLLERR | select.POLLHUP


class Returned(NamedTuple):
    call: Sleep
    result: int  # minus errno for a failure
    path: str  # of its descriptor


Enough = Callable[[List[Returned]], bool]  # asked after each nap


def trace(pid: int, tid: int, seconds: float, most: int, is_enough: Enough) -> List[Returned]:
    """It ends early at a signal. A thread in a transfer is not touched."""
    return in_tracer(pid, Terms(seconds + 1), lambda _: _trace(pid, tid, seconds, most, is_enough))


def _trace(pid: int, tid: int, seconds: float, most: int, is_enough: Enough) -> List[Returned]:
    arch = procfs.arch(tid)
    found: List[Returned] = []
    calls, deadline = blocking_calls.Calls(arch), time.monotonic() + seconds
    wait_until_untraced(pid)
    asleep = calls.asleep_in(tid)
    if asleep and (calls.transfer(tid, asleep) or calls.time_limit(tid, asleep) > blocking_calls.SHORT_WAIT):
        return found
    syscalls.KillTimer().set(seconds + 1)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
    try:
        calls.before_stopping(tid)
        syscalls.seize(tid)
        while True:
            stop = _next_stop(tid, deadline)
            data = syscalls.register_set(tid, NT_PRSTATUS) if stop in (_AT_CALL, _INTERRUPTED) else None
            if data is None:
                break
            registers = arch.unpack_registers(data)
            result = signed(registers[arch.result], arch.word)
            left = _call_left(tid, arch, registers) if stop == _AT_CALL else []
            if stop == _INTERRUPTED:
                calls.mend(tid, data, blocking_calls.SHORT_WAIT)
                calls.before_resuming(pid)
            elif left and result not in _RESTARTS:
                memory = procfs.ProcessMemory(tid)
                call = sleeps.decode(left[0], left[1:], memory, {})
                with contextlib.suppress(Unreadable):
                    _finish_connects(found, _connect_results(call, left, result, memory))
                found.append(Returned(call, result, call.path or blocking_calls.path_of(tid, call.number)))
                # Here, at the end of a call: letting go at the start of the next would make a wait fail.
                if len(found) >= most or (call.kind == sleeps.NAP and is_enough(found)):
                    break
            syscalls.trace_calls(tid)
    except OSError:  # it has ended, or another tracer was quicker
        pass
    return found


def _connect_results(call: Sleep, left: Sequence[int], result: int, memory: Memory) -> Dict[int, int]:
    """By descriptor. One that does not block gets its result later: from getsockopt, or a poll with no error."""
    if call.call == "getsockopt" and result == 0:
        arguments = sleeps.named(left[0], left[1:], memory)[1]
        descriptor, level, option = (signed(each, 4) for each in arguments[:3])
        if (level, option) == _SOCKET_ERROR:
            return {descriptor: -memory.integer(arguments[3], 4)}
    elif call.call == "poll" and call.writes and result > 0:
        entries = _POLLED.iter_unpack(memory.read(left[1], _POLLED.size * (left[2] & 0xFFFFFFFF)))
        return {number: 0 for number, events in entries if events & _CONNECT_EVENTS == select.POLLOUT}
    return {}


def _finish_connects(found: List[Returned], results: Dict[int, int]) -> None:
    if not results:
        return
    latest = {each.call.number: n for n, each in enumerate(found) if each.call.call == "connect"}
    for descriptor, outcome in results.items():
        if descriptor in latest and found[latest[descriptor]].result == -errno.EINPROGRESS:
            found[latest[descriptor]] = found[latest[descriptor]]._replace(result=outcome)


def _call_left(tid: int, arch: Arch, registers: Dict[str, int]) -> List[int]:
    """Its number and arguments; empty at the start of a call."""
    if arch.rewinding:  # the result has replaced an argument
        return procfs.system_call(tid) if registers[arch.rewinding.is_leaving] else []
    call = [registers[name] for name in arch.system_call]
    is_leaving = signed(call[0], arch.word) >= 0 and signed(registers[arch.result], arch.word) != IN_CALL
    return call if is_leaving else []


def _next_stop(tid: int, deadline: float) -> Optional[int]:
    while time.monotonic() < deadline:
        stop = os.waitid(os.P_PID, tid, os.WSTOPPED | os.WEXITED | os.WNOHANG | os.WNOWAIT | _ANY_THREAD)
        if stop:
            return stop.si_status
        signal.sigtimedwait([signal.SIGCHLD], 0.01)
    return None
