"""What leak-trace costs a daemon that does nothing but allocate, measured from inside it."""

import time

from tests.bench._timing import compare, show
from tests.control.running import Running
from tests.support.launcher import Gdbext
from tests.support.samples import Sample

SECONDS = 20


def _rounds_per_second(sample, seconds):
    sample.ask("count")
    before, began = sample.truth["rounds"], time.perf_counter()
    time.sleep(seconds)
    sample.ask("count")
    return (sample.truth["rounds"] - before) / (time.perf_counter() - began)


def run(folder):
    with Sample("busy", "lose", "workers=1", "pause=0") as sample:
        alone = _rounds_per_second(sample, 5)
        with Running(Gdbext(), "leak-trace", "--for", SECONDS, pid=sample.pid) as trace:
            trace.wait_for_breakpoints(sample.pid)
            traced = _rounds_per_second(sample, SECONDS)
            summary = trace.result().summary
    show("longest pause", summary["pause_seconds"])
    show("gdb's time for 1,000 allocations", 1000 * summary["overhead"] * SECONDS / summary["calls"])
    compare("slowdown that leak-trace reports", 1 / (1 - summary["overhead"]))
    compare("slowdown that the daemon measures", alone / traced, at_most=1.2)
