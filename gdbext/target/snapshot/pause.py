"""Stopping every thread of a process, so that nothing that happens to us can leave it stopped.

The tracer is a thread of a disposable process, and resumes the daemon in one way only: by ending. The kernel
then detaches every thread and delivers the signals they were about to take, just as when we are killed.
We never wait() for a traced thread, as that would make its signal ours to pass on, and to lose.
"""

import contextlib
import gc
import os
import pickle
import signal
import struct
import threading
import time
import traceback
import warnings
from typing import Any, Callable, Dict, List, NamedTuple, Optional, Set, Tuple, TypeVar, cast

from gdbext import units
from gdbext.errors import GdbextError, UsageError
from gdbext.target import procfs, syscalls
from gdbext.target.arch import Arch
from gdbext.target.corefile import NT_PRSTATUS

T = TypeVar("T")

_STUCK_AFTER = 0.05  # seconds that a thread in uninterruptible sleep gets to come out of it
_TURN_WAIT = 10.0  # seconds to wait for another gdbext's pause to end
_ATTEMPTS = 20
_TRACER_NAME = "gdbext-pause"
_PAUSING, _RESUMED = b"P", b"R"


class PauseTooLong(UsageError):
    pass


class AlreadyTraced(UsageError):
    pass


class StoppedThread(NamedTuple):
    tid: int
    inner_tid: int  # as the process knows it
    registers: bytes  # as in NT_PRSTATUS
    stuck: bool  # in the kernel: it cannot run, but only its pc, sp and system call are known


class Tracer:
    """Handed to the work that `in_tracer` runs."""

    def __init__(self, pid: int, max_pause: float, pipe: int) -> None:
        self.pid = pid
        self.max_pause = max_pause
        self._pipe = pipe
        self._arch = procfs.arch(procfs.live_thread(pid))
        self._is_contained = procfs.inner_id(procfs.status(pid)) != pid
        self._timer = syscalls.KillTimer()

    def pause(self, work: Callable[[List[StoppedThread]], T]) -> Tuple[T, float]:
        """What `work` returns while every thread is stopped, and the seconds that they were."""
        for _ in range(_ATTEMPTS):
            wait_until_untraced(self.pid)
            with contextlib.suppress(PermissionError):  # another tracer was quicker, or we are never allowed
                return self._pause_once(work)
        raise procfs.cannot_open(self.pid, PermissionError())

    def _with_inner_ids(self, threads: List[StoppedThread]) -> List[StoppedThread]:
        if not self._is_contained:
            return threads
        return [thread._replace(inner_tid=procfs.inner_id(procfs.status(thread.tid))) for thread in threads]

    def _pause_once(self, work: Callable[[List[StoppedThread]], T]) -> Tuple[T, float]:
        results: List[T] = []
        failures: List[BaseException] = []
        tracers: List[str] = []

        def trace() -> None:
            try:
                tracers.append(os.readlink("/proc/thread-self"))
                results.append(work(self._with_inner_ids(_stop_threads(self.pid, self._arch))))
            except BaseException as failure:
                failures.append(failure)

        thread = threading.Thread(target=trace)
        os.write(self._pipe, _PAUSING)
        started = time.monotonic()
        self._timer.set(max(self.max_pause, 1e-6))
        thread.start()
        thread.join()
        # join() returns a moment before the kernel sees the thread end.
        while any(os.path.exists(f"/proc/{tracer}") for tracer in tracers):
            time.sleep(0.0001)
        self._timer.set(0)
        seconds = time.monotonic() - started
        os.write(self._pipe, _RESUMED)
        if failures:
            raise failures[0]
        return results[0], seconds


def in_tracer(pid: int, max_pause: float, work: Callable[[Tracer], T]) -> T:
    """Run `work` in a process of its own, which dies with this one and when a pause overruns."""
    reading, writing = os.pipe()
    parent = os.getpid()
    with warnings.catch_warnings():
        # Python warns of gdb's threads, which the child never needs.
        warnings.simplefilter("ignore", DeprecationWarning)
        child = os.fork()
    if not child:
        try:
            os.close(reading)
            _serve(parent, writing, lambda: work(Tracer(pid, max_pause, writing)))
        finally:
            os._exit(0)
    try:
        os.close(writing)
        with open(reading, "rb") as pipe:
            answer = pipe.read()
    finally:
        with contextlib.suppress(ProcessLookupError, ChildProcessError):
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
    return cast(T, _outcome(answer, pid, max_pause))


def _serve(parent: int, pipe: int, work: Callable[[], object]) -> None:
    os.setsid()  # out of reach of Ctrl-Z
    syscalls.die_with_parent()
    if os.getppid() != parent:
        return
    gc.disable()
    syscalls.set_name(_TRACER_NAME)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # gdb's handler would tell the parent of every stop
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")  # if memory runs out, the kernel is to kill us and not the daemon
    outcome: Tuple[object, Optional[Exception]]
    try:
        outcome = work(), None
    except (GdbextError, MemoryError) as error:
        outcome = None, error
    except Exception as error:
        outcome = (
            None,
            RuntimeError(traceback.format_exc() if os.environ.get("GDBEXT_DEBUG") else repr(error)),
        )
    with open(pipe, "wb") as file:
        pickle.dump(outcome, file)


def _outcome(answer: bytes, pid: int, max_pause: float) -> Any:
    pickled = answer.lstrip(_PAUSING + _RESUMED)
    if not pickled and answer.endswith(_PAUSING):
        raise PauseTooLong(
            f"gave up and resumed process {pid}: it could not be copied within {units.duration(max_pause)}",
            "Allow more with --max-pause, or try when the host is less busy.",
        )
    try:
        result, failure = pickle.loads(pickled)
    except (EOFError, pickle.UnpicklingError):
        raise UsageError(
            f"gdbext's copy of process {pid} was killed, perhaps for lack of memory; the process runs on",
            "Free some memory, or use `gdbext snapshot --stream`.",
        ) from None
    if failure:
        raise failure
    return result


def wait_until_untraced(pid: int) -> None:
    """Another gdbext's pause is waited out; a debugger is an error."""
    give_up = time.monotonic() + _TURN_WAIT
    while True:
        tracer = procfs.tracer_of(pid)
        if not tracer:
            return
        name = "another user's"  # with hidepid, /proc does not show it
        with contextlib.suppress(UsageError):
            name = procfs.stat(tracer).name
        is_lasting = name != _TRACER_NAME or time.monotonic() > give_up
        if is_lasting and procfs.tracer_of(pid) == tracer:  # else it has just ended
            raise AlreadyTraced(
                f"process {pid} is already traced by process {tracer} ({name})",
                "Detach that debugger first, or `source` gdbext inside it.",
            )
        time.sleep(0.01)


def _stop_threads(pid: int, arch: Arch) -> List[StoppedThread]:
    stopped: Dict[int, StoppedThread] = {}
    seized: Set[int] = set()
    patience = time.monotonic() + _STUCK_AFTER
    while True:
        # A thread may start another until it is stopped, so the last listing must come after the last stop.
        listed = procfs.thread_ids(pid)
        awaited = [tid for tid in listed if tid not in stopped and not procfs.has_ended(tid)]
        if not awaited and len(listed) == procfs.stat(pid).threads:
            break
        for tid in awaited:
            if tid not in seized and _seize(tid):
                seized.add(tid)
        for tid in seized.intersection(awaited):
            registers = syscalls.register_set(tid, NT_PRSTATUS)
            stuck = registers is None and time.monotonic() > patience
            registers = _registers_in_kernel(tid, arch) if stuck else registers
            if registers:
                stopped[tid] = StoppedThread(tid, tid, registers, stuck)
        if not stopped.keys() >= set(awaited):
            time.sleep(0.0001)
    if not stopped:
        raise procfs.exited(pid)
    return [stopped[tid] for tid in sorted(stopped, key=lambda tid: (tid != pid, tid))]


def _seize(tid: int) -> bool:
    try:
        syscalls.seize(tid)
    except OSError as error:
        if isinstance(error, ProcessLookupError) or procfs.has_ended(tid):
            return False
        raise
    return True


def _registers_in_kernel(tid: int, arch: Arch) -> Optional[bytes]:
    """Of a thread that waits on a dead file server, say. It will stop before it runs any code of its own."""
    try:
        if procfs.stat(tid, tid).state != "D":
            return None
        *call, sp, pc = (int(word, 0) for word in procfs.read(tid, "syscall").split())
    except (UsageError, ValueError):  # it is running after all
        return None
    known = {**dict(zip(arch.system_call, call)), arch.sp: sp, arch.pc: pc}
    values = (known.get(name, 0) % (1 << 8 * arch.word) for name in arch.registers)
    return struct.pack(f"<{len(arch.registers)}{arch.word_format}", *values)
