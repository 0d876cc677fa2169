"""What became of the daemon while a command ran. A report on one that is gone must say so before all else."""

import contextlib
import signal
from typing import Dict, Iterable, List, NamedTuple, Optional

from gdbext.base.errors import GdbextError
from gdbext.base.problems import ERROR, WARNING
from gdbext.cdata.memory import Memory
from gdbext.elf.core import parse_auxv
from gdbext.linux import procfs
from gdbext.linux.blocking_calls import CutShort
from gdbext.report import Report

GONE = "daemon-gone"
_AT_RANDOM, _RANDOM_BYTES = 25, 16
_CUT_SHORT: List[CutShort] = []


class Run(NamedTuple):
    """One program in one process. The kernel gives each exec 16 random bytes, which tell it from the next."""

    pid: int
    start_ticks: int
    random: Optional[bytes]

    def ending(self) -> str:
        """`ended`, `replaced`, or "" while it goes on."""
        try:
            status = procfs.status(procfs.live_thread(self.pid))
            is_dying = status.get("CoreDumping") == "1" or procfs.is_pending(status, signal.SIGKILL)
            if is_dying or procfs.stat(self.pid).start_ticks != self.start_ticks:
                return "ended"
            now = of_process(self.pid).random
        except GdbextError:
            return "ended"
        if not procfs.has_memory(self.pid):
            return "ended"
        return "replaced" if self.random and now != self.random else ""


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
    """For the next report."""
    _CUT_SHORT.extend(write for write in writes if write not in _CUT_SHORT)


def report_on(run: Optional[Run], report: Report, is_explained: bool = False) -> bool:
    """Whether the daemon is gone. It may be called again for one report."""
    while _CUT_SHORT:
        cut = _CUT_SHORT.pop(0)
        advice = "A program that checks what write() returns goes on unharmed. Check the reader of that data."
        report.find("write-cut-short", WARNING, str(cut), advice, **cut._asdict())
    codes = {each.code for each in report.problems.findings}
    ending = run.ending() if run else ""
    if run is None or not ending or GONE in codes:
        return GONE in codes
    who = f"{report.target.get('program') or 'The daemon'} (pid {run.pid})"
    what = "has ended" if ending == "ended" else "has started another program, or itself anew,"
    report.lead_with(f"{who} {what} since this command began.")
    if not is_explained:
        advice = "Its log and `dmesg` say why. If it left a core, so does `gdbext crash-explain -c CORE`."
        if ending == "replaced":
            advice = "Run the command again."
        report.find(GONE, ERROR, "this report is of a daemon that no longer runs", advice, how=ending)
        report.problems.findings.insert(0, report.problems.findings.pop())
    return True
