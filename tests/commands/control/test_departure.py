"""A daemon that ends while gdb is busy with one of its threads, which gdb itself copes with badly."""

import contextlib
import ctypes
import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from gdbext.control import watchdog
from gdbext.linux import liveness, procfs
from tests.support.processes import status_field
from tests.support.running import Running, assert_left_alone, is_alive
from tests.support.samples import Sample
from tests.support.tools import wait_for

AT_FULL_SPEED = ("--for", "100s", "--max-overhead", 100, "--count", 100_000, "--method", "breakpoints")
PTRACE_SEIZE, PTRACE_DETACH, PTRACE_O_TRACEEXIT = 0x4206, 17, 0x40


@contextlib.contextmanager
def traced(gdbext, *switches):
    """The sample, the trace and gdb's pid, once the breakpoints are in."""
    with (
        Sample("busy", "lose", *switches) as sample,
        Running(gdbext, "leak-trace", *AT_FULL_SPEED, pid=sample.pid) as trace,
    ):
        yield sample, trace, trace.wait_for_breakpoints(sample.pid)


@pytest.mark.parametrize("command, ending", [("exit", 0), ("crash", signal.SIGSEGV)])
def test_the_kernel_says_how_a_process_ended(command, ending):
    with Sample("busy") as sample:
        assert (procfs.has_memory(sample.pid), procfs.wait_status(sample.pid)) == (True, None)
        sample.send(command)
        wait_for(lambda: not is_alive(sample.pid) and not procfs.has_memory(sample.pid), "its end")
        assert procfs.wait_status(sample.pid) & 0x7F7F == ending  # without the mark of a core
        sample.process.wait()
        assert procfs.wait_status(sample.pid) is None


def test_a_process_is_ending_while_its_last_thread_has_yet_to_die():
    """On a busy host that thread waits for a processor. Here a tracer holds it."""
    ptrace = ctypes.CDLL(None).ptrace
    with Sample("busy") as sample:
        last = next(tid for tid in procfs.thread_ids(sample.pid) if tid != sample.pid)
        assert ptrace(PTRACE_SEIZE, last, None, ctypes.c_void_p(PTRACE_O_TRACEEXIT)) == 0
        try:
            assert not liveness.is_ending(sample.pid)
        finally:
            sample.send("exit")
            wait_for(lambda: procfs.has_ended(sample.pid) and procfs.state(last) == "t", "the others to end")
            wait_for(lambda: len(procfs.thread_ids(sample.pid)) == 2, "the others to go")
            seen = procfs.has_memory(sample.pid), liveness.is_ending(sample.pid)
            ptrace(PTRACE_DETACH, last, None, None)
        assert seen == (True, True)


def test_a_crash_among_threads_at_breakpoints_is_reported(system_gdbext):
    """gdb misses about one such crash in five, more often on a crowded machine."""

    def signal_reported(_):
        with traced(system_gdbext, "workers=3") as (sample, trace, _):
            sample.send("crash")
            if trace.process.wait(120) == 2:
                assert re.search("ended while gdb held it|hung when the daemon ended", trace.stderr)
                return None
            return trace.result().finding("daemon-died")["signal"]

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(signal_reported, range(12))) - {None} == {"SIGSEGV"}


def test_a_daemon_that_restarts_itself_is_let_go_first(gdbext):
    with traced(gdbext, "workers=3") as (sample, trace, _):
        sample.ask("exec")
        assert trace.result().summary["ended_by"] == "replaced"
        assert_left_alone(sample.pid)


def test_a_gdb_that_holds_up_a_dead_daemon_is_ended(system_gdbext):
    """Only gdb can collect it. Stopped, gdb will take the signal once it is let go on."""
    with traced(system_gdbext) as (sample, trace, gdb):
        os.kill(gdb, signal.SIGSTOP)
        sample.process.kill()
        wait_for(
            lambda: int(status_field(gdb, "ShdPnd"), 16) >> watchdog.HUNG_SIGNAL - 1 & 1, "the keeper to act"
        )
        os.kill(gdb, signal.SIGCONT)
        assert sample.process.wait(60) == -signal.SIGKILL
        assert trace.process.wait(60) == 2 and "gdb hung when the daemon ended" in trace.stderr


def test_a_gdb_that_ends_with_the_daemon_is_not_the_news(system_gdbext):
    with traced(system_gdbext) as (sample, trace, gdb):
        os.kill(gdb, signal.SIGSTOP)
        sample.process.kill()
        wait_for(lambda: not procfs.has_memory(sample.pid), "its end")
        os.kill(gdb, signal.SIGKILL)
        assert trace.process.wait(120) == 2
        assert f"process {sample.pid} ended while gdb held it" in trace.stderr
