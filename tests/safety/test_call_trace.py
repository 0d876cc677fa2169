"""Tracing one thread's system calls leaves it running, whatever happens to the tracer."""

import errno
import os
import random
import signal
import subprocess
import sys
import time

from tests.support.cases import case
from tests.support.processes import status_field
from tests.support.tools import ROOT, wait_for

TRACER = """
import sys
from gdbext.linux import call_trace
found = call_trace.trace(int(sys.argv[1]), int(sys.argv[1]), 30, int(sys.argv[2]), lambda _: False)
print({(each.call.call, each.result) for each in found})
"""


def tracing(pid, calls=10**6):
    return subprocess.Popen(
        [sys.executable, "-c", TRACER, str(pid), str(calls)], cwd=ROOT, stdout=subprocess.PIPE, text=True
    )


def tracer_of(pid):
    return int(status_field(pid, "TracerPid"))


def test_it_gives_each_call_with_its_result():
    with case("spins", "no-children") as sample:
        assert tracing(sample.pid, 20).communicate()[0] == f"{{('wait4', {-errno.ECHILD})}}\n"


def test_a_tracer_that_is_killed_at_any_moment_leaves_the_thread_running():
    chance = random.Random(1)
    with case("spins", "no-children") as sample:
        for _ in range(20):
            with tracing(sample.pid) as launcher:
                tracer = wait_for(lambda: tracer_of(sample.pid), "the trace to start")
                time.sleep(chance.uniform(0, 0.01))
                os.kill(chance.choice([tracer, launcher.pid]), signal.SIGKILL)
            wait_for(lambda: not tracer_of(sample.pid) and sample.state() == "R", "it to run on", 10)
        assert sample.process.poll() is None


def test_a_signal_for_the_traced_thread_arrives():
    with case("stalls", "refused") as sample, tracing(sample.pid):
        wait_for(lambda: tracer_of(sample.pid), "the trace to start")
        os.kill(sample.pid, signal.SIGUSR1)
        assert sample.process.wait(10) == -signal.SIGUSR1
