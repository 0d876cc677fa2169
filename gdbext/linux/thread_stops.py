"""Which threads a pause stops, and which it leaves asleep so that their calls end as they would have.

Of a thread that is left, /proc gives the pc, the sp and the system call. The copy holds only if it never woke.
"""

import math
import signal
import time
from typing import Callable, Dict, List, NamedTuple, Optional, Set

from gdbext.arch.base import Arch
from gdbext.base.errors import UsageError
from gdbext.elf.core import NT_PRSTATUS
from gdbext.linux import blocking_calls, procfs, syscalls
from gdbext.linux.blocking_calls import Call, Calls, CutShort, Transfer

_PATIENCE = 0.05  # seconds that a thread gets to come out of uninterruptible sleep, or to get a CPU
# /proc does not say what call a running thread is in. One that runs this long without a sleep is in no
# blocking transfer; it gets longer if it spends its life in the kernel.
_CLEAR_RUN, _CLEAR_RUN_IN_KERNEL = 0.001, 0.02
_TRIES_WITHOUT_MAIN = 3
_OWN_SIGNALS = 3 << 31  # glibc's, which go to one thread


class HeldThread(NamedTuple):
    tid: int
    inner_tid: int  # as the process knows it
    registers: bytes  # as in NT_PRSTATUS
    stuck: bool = False  # in the kernel, where no stop reaches it
    left_asleep: bool = False

    @property
    def is_stopped(self) -> bool:
        """If not, only its pc, sp and system call are known."""
        return not (self.stuck or self.left_asleep)


class AlreadySeized(Exception):
    """By another tracer. Its argument is the thread."""


class _Sleeper(NamedTuple):
    call: Call
    transfer: Optional[Transfer]  # None if it may be stopped after all
    switches: int
    writes: Optional[str]


class _Runner(NamedTuple):
    sleeps: int
    clear_at: float  # on the clock of its CPU time


class Stopper:
    def __init__(self, pid: int, arch: Arch, stops_all: bool, on_cut: Callable[[CutShort], None]) -> None:
        self._pid, self._arch, self._stops_all, self._on_cut = pid, arch, stops_all, on_cut
        self._calls = Calls(arch)
        self._is_blind = not procfs.text_of(f"/proc/{procfs.live_thread(pid)}/syscall")
        self._sleepers: Dict[int, _Sleeper] = {}
        self._runners: Dict[int, _Runner] = {}
        self._watched: List[int] = []  # traced but not stopped, to show what a signal did to them
        self._tries_without_main = _TRIES_WITHOUT_MAIN
        self.paused_at: Optional[float] = None  # when the latest `stop` first stopped a thread
        # A thread that has woken since now is busy, and works out its time limits afresh anyway.
        self._idle = {tid: _switches(tid) for tid in procfs.thread_ids(pid) if self._is_in_long_wait(tid)}

    def _is_in_long_wait(self, tid: int) -> bool:
        call = self._calls.asleep_in(tid)
        return call is not None and self._calls.time_limit(tid, call) > blocking_calls.SHORT_WAIT

    def stop(self) -> List[HeldThread]:
        """The calling thread becomes their tracer."""
        held: Dict[int, HeldThread] = {}
        seized: Set[int] = set()
        self._sleepers, self._runners, self._watched = {}, {}, []
        decide_by = stop_by = time.monotonic() + _PATIENCE
        was_stopped, self.paused_at = procfs.is_stopped(self._pid), None
        while True:
            # A thread may start another until it is stopped, so the last listing must come after the last stop.
            listed = procfs.thread_ids(self._pid)
            awaited = [tid for tid in listed if tid not in held and not procfs.has_ended(tid)]
            if not awaited and len(listed) == procfs.stat(self._pid).threads:
                break
            is_late = time.monotonic() > decide_by
            self._runners = {tid: self._runners[tid] for tid in awaited if tid in self._runners}
            for tid in sorted(set(awaited) - seized, key=lambda tid: tid == self._pid):
                # What becomes of the main thread depends on the others.
                if tid == self._pid and self._runners.keys() - {tid} and not is_late:
                    break
                if not was_stopped and self._is_left(tid, is_late):
                    held[tid] = self._from_outside(tid, self._sleepers[tid].call)._replace(left_asleep=True)
                elif tid not in self._runners and self._interrupt(tid):
                    seized.add(tid)
                    self.paused_at = self.paused_at or time.monotonic()
                    stop_by = time.monotonic() + _PATIENCE
            for tid in seized.intersection(awaited):
                thread = self._once_stopped(tid, was_stopped)
                if thread is None and time.monotonic() > stop_by:
                    thread = self._if_stuck(tid)
                if thread:
                    held[tid] = thread
            if not held.keys() >= set(awaited):
                time.sleep(0.0001)
        threads = [held.pop(tid) for tid in listed if tid in held]
        if not threads:
            raise procfs.exited(self._pid)
        return threads

    def _is_left(self, tid: int, is_late: bool) -> bool:
        """If not, it is either among the runners, to be asked again, or to be stopped at once."""
        if self._stops_all or self._is_blind:
            return False
        call = self._calls.asleep_in(tid)
        if call is None:
            if is_late or self._has_run_clear(tid):
                self._runners.pop(tid, None)
            return False
        self._runners.pop(tid, None)
        transfer = self._calls.transfer(tid, call)
        if not (transfer or self._is_better_left(tid, call)):
            return False
        sleeper = _Sleeper(call, transfer, _switches(tid), blocking_calls.completed_writes(tid, call))
        if self._calls.asleep_in(tid) != call:  # the counts must be from within this sleep
            self._runners[tid] = _Runner(-1, 0)
            return False
        self._sleepers[tid] = sleeper
        return True

    def _has_run_clear(self, tid: int) -> bool:
        try:
            sleeps, now = int(procfs.status(tid)["voluntary_ctxt_switches"]), procfs.stat(tid, tid)
        except UsageError:
            return True
        seconds, earlier = procfs.run_seconds(tid), self._runners.get(tid)
        if earlier is None or earlier.sleeps != sleeps:
            in_kernel = now.kernel_seconds * 2 > now.cpu_seconds
            self._runners[tid] = _Runner(
                sleeps, seconds + (_CLEAR_RUN_IN_KERNEL if in_kernel else _CLEAR_RUN)
            )
        return seconds >= self._runners[tid].clear_at

    def _is_better_left(self, tid: int, call: Call) -> bool:
        if tid == self._pid and self._tries_without_main and self._exposed_to_signals():
            self._tries_without_main -= 1
            return True
        is_idle = tid in self._idle and self._idle[tid] == _switches(tid)
        return is_idle and self._calls.time_limit(tid, call) > blocking_calls.SHORT_WAIT

    def _exposed_to_signals(self) -> List[int]:
        """A signal for the process goes to its main thread; while that is stopped, to one of these."""
        transferring = [tid for tid, sleeper in self._sleepers.items() if sleeper.transfer]
        if not transferring:
            return []
        signals = int(procfs.status(self._pid)["SigCgt"], 16) & ~_OWN_SIGNALS
        if procfs.text_of(f"/proc/{self._pid}/task/{self._pid}/children"):
            signals |= 1 << signal.SIGCHLD - 1  # for a traced thread, the kernel does not drop it
        return [tid for tid in transferring if signals & ~_blocked(tid)]

    def _interrupt(self, tid: int) -> bool:
        if tid == self._pid:
            self._watched = [each for each in self._exposed_to_signals() if _seize(each, interrupts=False)]
            for each in self._watched:
                self._calls.before_stopping(each)
        self._calls.before_stopping(tid)
        return _seize(tid, interrupts=True)

    def _once_stopped(self, tid: int, was_stopped: bool) -> Optional[HeldThread]:
        registers = syscalls.register_set(tid, NT_PRSTATUS)
        if registers is None:
            return None
        registers, cut = (registers, None) if was_stopped else self._calls.mend(tid, registers, math.inf)
        if cut:
            self._on_cut(cut)
        return HeldThread(tid, tid, registers)

    def _if_stuck(self, tid: int) -> Optional[HeldThread]:
        """On a dead file server, say. It will stop before it runs any code of its own."""
        call = self._calls.asleep_in(tid) if procfs.state(tid) == "D" else None
        return self._from_outside(tid, call)._replace(stuck=True) if call else None

    def _from_outside(self, tid: int, call: Call) -> HeldThread:
        return HeldThread(tid, tid, self._arch.pack_registers(self._arch.asleep(call.registers)))

    def woken(self) -> Dict[int, Optional[Transfer]]:
        """Those left asleep that may have run code of their own since, with the transfer that each was in."""
        woken = {}
        for tid, (call, transfer, switches, writes) in self._sleepers.items():
            has_slept = self._calls.asleep_in(tid) == call and _switches(tid) == switches
            if not (has_slept or (writes and blocking_calls.completed_writes(tid, call) == writes)):
                woken[tid] = transfer
        return woken

    def find_cuts_by_signals(self) -> None:
        """Last in a pause. A thread that a signal woke needs a CPU before it stops and shows its result."""
        give_up = time.monotonic() + _PATIENCE
        for tid in self._watched:
            while procfs.state(tid) == "R" and time.monotonic() < give_up:
                time.sleep(0.0001)
            self._once_stopped(tid, was_stopped=False)
        self._calls.before_resuming(self._pid)

    def is_still_in(self, transfer: Transfer) -> bool:
        call = self._calls.asleep_in(transfer.tid)
        return (
            not procfs.has_ended(transfer.tid) if call is None else call == self._sleepers[transfer.tid].call
        )


def _switches(tid: int) -> int:
    try:
        return sum(
            map(int, procfs.status(tid, "voluntary_ctxt_switches", "nonvoluntary_ctxt_switches").values())
        )
    except UsageError:
        return -1


def _blocked(tid: int) -> int:
    try:
        return int(procfs.status(tid)["SigBlk"], 16)
    except UsageError:
        return -1


def _seize(tid: int, interrupts: bool) -> bool:
    try:
        syscalls.seize(tid, interrupts)
    except OSError as error:
        if isinstance(error, ProcessLookupError) or procfs.has_ended(tid):
            return False
        raise AlreadySeized(tid) from None
    return True
