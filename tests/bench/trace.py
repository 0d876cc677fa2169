"""What leak-trace costs a daemon that does nothing but allocate."""

import time
from pathlib import Path

from tests.bench._timing import compare, show
from tests.support.launcher import Gdbext
from tests.support.running import Running
from tests.support.samples import Sample

SECONDS = 20


def _runnable_seconds(pid):
    """Of the thread that allocates: on a CPU or waiting for one, so other work on the machine does not count."""
    times = (path.read_text().split()[:2] for path in Path(f"/proc/{pid}/task").glob("*/schedstat"))
    return max(int(running) + int(waiting) for running, waiting in times) / 1e9


def _measure(sample, seconds):
    """Its rounds of work in a second, and its share of the time in which it could run."""
    sample.ask("count")
    rounds, runnable, began = sample.truth["rounds"], _runnable_seconds(sample.pid), time.perf_counter()
    time.sleep(seconds)
    sample.ask("count")
    elapsed = time.perf_counter() - began
    return (sample.truth["rounds"] - rounds) / elapsed, (_runnable_seconds(sample.pid) - runnable) / elapsed


def run(folder):
    with Sample("busy", "lose", "workers=1", "pause=0") as sample:
        rate_alone, _ = _measure(sample, SECONDS / 2)
        with Running(Gdbext(), "leak-trace", "--for", SECONDS, pid=sample.pid) as trace:
            trace.wait_for_breakpoints(sample.pid)
            rate, runnable_share = _measure(sample, SECONDS)
            summary = trace.result().summary
    show("longest pause", summary["pause_seconds"])
    show("gdb's time for 1,000 allocations", 1000 * summary["overhead"] * SECONDS / summary["calls"])
    compare("slowdown that leak-trace reports", 1 / (1 - summary["overhead"]))
    compare("slowdown by the kernel's account of the daemon", 1 / runnable_share, at_most=1.2)
    compare("slowdown by the daemon's own throughput", rate_alone / rate, at_most=1.2)
