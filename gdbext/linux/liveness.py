"""What became of the daemon while a command ran."""

import contextlib
import signal
from typing import Dict, Iterable, List, NamedTuple, Optional

from gdbext.base.errors import GdbextError
from gdbext.cdata.memory import Memory
from gdbext.elf.core import parse_auxv
from gdbext.linux import procfs
from gdbext.linux.blocking_calls import CutShort

ENDED, REPLACED = "ended", "replaced"
_AT_RANDOM, _RANDOM_BYTES = 25, 16
_CUT_SHORT: List[CutShort] = []
_FLAGS_FIELD, _PF_EXITING, _PF_DUMPCORE, _PF_SIGNALED = 6, 0x4, 0x200, 0x400


class Run(NamedTuple):
    """One program in one process. The kernel gives each exec 16 random bytes, which tell it from the next."""

    pid: int
    start_ticks: int
    random: Optional[bytes]

    def ending(self) -> str:
        """ENDED, REPLACED, or "" while it goes on."""
        try:
            if (
                _is_dying(procfs.live_thread(self.pid))
                or procfs.stat(self.pid).start_ticks != self.start_ticks
            ):
                return ENDED
            now = of_process(self.pid).random
        except GdbextError:
            return ENDED
        if not procfs.has_memory(self.pid):
            return ENDED
        return REPLACED if self.random and now != self.random else ""


def is_ending(pid: int) -> bool:
    """Or has ended. Its memory stays until its last thread has had a processor to die on."""
    try:
        thread = procfs.live_thread(pid)
        is_leaving = _is_dying(thread) or _has_flag(thread, _PF_EXITING | _PF_SIGNALED)
    except GdbextError:
        return True
    return is_leaving or not procfs.has_memory(pid)


def _is_dying(tid: int) -> bool:
    status = procfs.status(tid)
    dumping = status.get("CoreDumping")  # from Linux 4.15
    is_dumping = dumping == "1" if dumping else _has_flag(tid, _PF_DUMPCORE)
    return is_dumping or procfs.is_pending(status, signal.SIGKILL)


def _has_flag(tid: int, flags: int) -> bool:
    words = procfs.read(tid, "stat").rpartition(b") ")[2].split()
    return len(words) > _FLAGS_FIELD and bool(int(words[_FLAGS_FIELD]) & flags)


class Liveness(NamedTuple):
    pid: Optional[int]
    ending: str  # as `Run.ending`
    cut_short: List[CutShort]

    @property
    def is_gone(self) -> bool:
        return bool(self.ending)


def of_process(pid: int) -> Run:
    start_ticks, random = procfs.stat(pid).start_ticks, None
    with contextlib.suppress(GdbextError):  # it may have started a program that is not ours to read
        thread = procfs.live_thread(pid)
        memory = procfs.ProcessMemory(thread)
        random = random_bytes(memory, parse_auxv(procfs.read(thread, "auxv"), memory.arch))
    return Run(pid, start_ticks, random)


def random_bytes(memory: Memory, auxv: Dict[int, int]) -> Optional[bytes]:
    address = auxv.get(_AT_RANDOM, 0)
    return memory.read(address, _RANDOM_BYTES) if memory.is_readable(address, _RANDOM_BYTES) else None


def note_cut_short(writes: Iterable[CutShort]) -> None:
    """For the next `check`."""
    _CUT_SHORT.extend(write for write in writes if write not in _CUT_SHORT)


def check(run: Optional[Run]) -> Liveness:
    """`run` is None for a stored core. Each write that was cut short is given once."""
    cut_short = _CUT_SHORT[:]
    _CUT_SHORT.clear()
    return Liveness(run.pid, run.ending(), cut_short) if run else Liveness(None, "", cut_short)
