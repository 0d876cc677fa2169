"""What leak-trace costs a daemon that does nothing but allocate."""

import time
from pathlib import Path

from tests.bench._timing import compare, show
from tests.control.running import Running
from tests.support.launcher import Gdbext
from tests.support.samples import Sample

SECONDS = 20


def _runnable_seconds(pid):
    """Of the thread that allocates: on a CPU or waiting for one, so other work on the machine does not count."""
    times = (path.read_text().split()[:2] for path in Path(f"/proc/{pid}/task").glob("*/schedstat"))
    return max(int(running) + int(waiting) for running, waiting in times) / 1e9


def run(folder):
    with (
        Sample("busy", "lose", "workers=1", "pause=0") as sample,
        Running(Gdbext(), "leak-trace", "--for", SECONDS, pid=sample.pid) as trace,
    ):
        trace.wait_for_breakpoints(sample.pid)
        before, began = _runnable_seconds(sample.pid), time.perf_counter()
        time.sleep(SECONDS)
        slowdown = (time.perf_counter() - began) / (_runnable_seconds(sample.pid) - before)
        summary = trace.result().summary
    show("longest pause", summary["pause_seconds"])
    show("gdb's time for 1,000 allocations", 1000 * summary["overhead"] * SECONDS / summary["calls"])
    compare("slowdown that leak-trace reports", 1 / (1 - summary["overhead"]))
    compare("slowdown by the kernel's account of the daemon", slowdown, at_most=1.2)
