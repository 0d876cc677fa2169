"""A call in progress ends as it would have. Each is first shown to be one that a plain stop disturbs."""

import errno
import os
import re
import signal
import time
from pathlib import Path

import pytest

from gdbext.base.errors import UsageError
from gdbext.linux import blocking_calls, pause
from tests.support.processes import status_field
from tests.support.running import Running, assert_left_alone
from tests.support.samples import Sample
from tests.support.tools import wait_for

TRANSFERS = (
    *("write-pipe", "write-tcp", "write-terminal", "writev", "pwritev2", "send", "sendmsg", "sendmmsg"),
    *("sendfile", "splice", "recv-all", "recvmsg-all", "recvmmsg", "io_getevents-two"),
)
TIMED_WAITS = ("epoll_wait", "epoll_pwait", "epoll_pwait2", "sigtimedwait", "semtimedop", "io_getevents")
SOCKET_WAITS = ("timed-read", "timed-recv", "timed-send", "timed-accept", "timed-connect")
LONG = "limit=600000"
LEFT_ASLEEP = [*((name,) for name in (*TRANSFERS, "io_uring_enter")), *((name, LONG) for name in TIMED_WAITS)]
RESTARTED = [*((name,) for name in (*TIMED_WAITS, "semop")), *((name, LONG) for name in SOCKET_WAITS)]


def asleep_in(name, *switches, build="64"):
    sample = Sample(f"safety/{build}/calls", name, *switches)
    if "unsupported" in sample.truth:
        sample.__exit__()
        pytest.skip(f"this kernel has no {name}")
    if not any(switch.startswith("drain") for switch in switches):
        wait_for(lambda: has_settled(sample), "the call to block")
    return sample


def has_settled(sample):
    before = sleeps(sample)
    time.sleep(0.02)
    return status_field(sample.pid, "State", sample.truth["worker"]) == "S" and sleeps(sample) == before


def sleeps(sample):
    return status_field(sample.pid, "voluntary_ctxt_switches", sample.truth["worker"])


def outcome(sample, command="finish"):
    sample.ask(command)
    return int(sample.truth["result"])


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=["-".join(case) for case in cases])


@each(LEFT_ASLEEP + RESTARTED)
def test_a_plain_stop_changes_its_result(case):
    with asleep_in(*case) as sample:
        os.kill(sample.pid, signal.SIGSTOP)
        wait_for(lambda: status_field(sample.pid, "State", sample.truth["worker"]) == "T", "the stop")
        os.kill(sample.pid, signal.SIGCONT)
        result = outcome(sample, "result")
    assert result == -errno.EINTR or 0 < result < sample.truth["expected"]


@each(LEFT_ASLEEP + RESTARTED + [("small-write",), ("datagram",)])
@pytest.mark.parametrize("build", ["64", "32"])
def test_a_snapshot_does_not(system_gdbext, tmp_path, case, build):
    with asleep_in(*case, build=build) as sample:
        result = system_gdbext("snapshot", "-p", sample.pid, "-o", tmp_path / "core")
        assert outcome(sample) == sample.truth["expected"]
    left = [finding["tids"] for finding in result.findings if finding["code"] == "thread-left-asleep"]
    assert (result.status, left) == ("clean", [[sample.truth["worker"]]] if case in LEFT_ASLEEP else [])


@pytest.mark.parametrize("command", ["leak-scan", "triage"])
@pytest.mark.parametrize("name", ["write-pipe", "write-tcp"])
def test_a_write_that_keeps_moving_stays_whole(system_gdbext, name, command):
    with asleep_in(name, "drain=20000", "dense=300") as sample:
        result = system_gdbext(command, "-p", sample.pid)
        assert outcome(sample) == sample.truth["expected"]
    assert not result.codes, result


def test_a_restarted_wait_still_times_out_and_a_long_one_on_time(system_gdbext, tmp_path):
    for limit in (900, 4000):
        with asleep_in("epoll_wait", f"limit={limit}") as sample:
            started, before = time.monotonic(), sleeps(sample)
            system_gdbext("snapshot", "-p", sample.pid, "-o", tmp_path / "core")
            if limit > 1000 and time.monotonic() < started + 3:
                assert sleeps(sample) == before
            assert outcome(sample, "result") == 0


def test_a_send_that_wakes_during_the_copy_is_waited_for(system_gdbext, tmp_path):
    with asleep_in("send", "drain=8000", "dense=400") as sample:
        result = system_gdbext("snapshot", "-p", sample.pid, "-o", tmp_path / "core", "--max-pause", "1m")
        assert outcome(sample, "result") == sample.truth["expected"]
    assert result.status == "clean"


def test_transfers_that_never_rest_are_declined_by_thread_and_descriptor(system_gdbext):
    with asleep_in("send", "drain=200", "again", "dense=400") as sample:
        done = system_gdbext.run("leak-scan", "-p", sample.pid, "--max-pause", "1m")
        sample.ask("count")
    words = "thread {worker} is in the middle of sendto() on descriptor {descriptor} (socket:[".format(
        **sample.truth
    )
    assert (done.returncode, done.stdout, sample.truth["failures"]) == (2, "", 0)
    assert words in done.stderr and "--stop-all" in done.stderr


def test_stop_all_goes_ahead_and_says_what_it_cut(system_gdbext):
    with asleep_in("write-pipe") as sample:
        result = system_gdbext("leak-scan", "-p", sample.pid, "--stop-all")
        cut = result.finding("write-cut-short")
        assert (cut["tid"], cut["descriptor"]) == (sample.truth["worker"], sample.truth["descriptor"])
        assert (cut["done_bytes"], cut["asked_bytes"]) == (outcome(sample), sample.truth["expected"])


def test_a_block_that_only_an_unread_register_holds_is_not_called_lost(gdbext):
    with asleep_in("write-pipe", "hoard") as sample:
        result = gdbext("leak-scan", "-p", sample.pid)
        ticket = gdbext("triage", "-p", sample.pid, "--no-watch")
        assert gdbext("leak-scan", "-p", sample.pid, "--stop-all").summary["leaked_blocks"] == 0
    assert (result.status, result.unchecked_codes) == ("incomplete", {"registers-unread"})
    assert result.summary["leaked_blocks"] == ticket.summary["heap"]["leaked_blocks"] == 0


def test_a_leak_that_no_register_could_explain_is_still_found(system_gdbext, tmp_path):
    with asleep_in("write-pipe", "hoard", "lose=100") as sample:
        system_gdbext("snapshot", "-p", sample.pid, "-o", tmp_path / "core")
    result = system_gdbext("leak-scan", "-c", tmp_path / "core")
    assert (result.codes, result.summary["leaked_blocks"]) == ({"leak"}, 100)
    why = system_gdbext(
        "heap-why", result.tables["groups"][0]["samples"][0]["address"], "-c", tmp_path / "core"
    )
    assert (why.summary["leaked"], why.unchecked_codes) == (None, {"registers-unread"})


def test_the_main_thread_is_left_to_take_the_signals_that_would_cut_a_transfer(system_gdbext, tmp_path):
    with asleep_in("write-pipe", "alarms=600000") as sample:
        result = system_gdbext("snapshot", "-p", sample.pid, "-o", tmp_path / "core")
        assert outcome(sample) == sample.truth["expected"]
    assert result.finding("thread-left-asleep")["tids"] == [sample.pid, sample.truth["worker"]]


def test_a_write_cut_by_a_signal_that_the_stopped_main_thread_missed_is_reported(system_gdbext, tmp_path):
    with asleep_in("write-pipe", "alarms=1", "dense=200") as sample:
        # No further alarm comes if the main thread is stopped with one pending.
        results = (system_gdbext("snapshot", "-p", sample.pid, "-o", tmp_path / "core") for _ in range(10))
        result = next(result for result in results if result.codes)
        assert result.finding("write-cut-short")["done_bytes"] == outcome(sample)


@pytest.mark.parametrize("way", ["pause", "glance"])
def test_so_is_one_that_a_signal_cuts_as_the_pause_ends(way):
    def signal_at_the_end(threads):
        if threads[0].is_stopped:
            os.kill(sample.pid, signal.SIGALRM)
        return threads[0].is_stopped

    def work(tracer):
        while not tracer.glance(lambda threads: threads[0].is_stopped)[0]:
            pass  # the main thread is spared the first few times
        getattr(tracer, way)(signal_at_the_end)
        return tracer.cut_short

    with asleep_in("write-pipe", "alarms=600000") as sample:
        (cut,) = pause.in_tracer(sample.pid, pause.Terms(30), work)
        assert (cut.tid, cut.done_bytes) == (sample.truth["worker"], outcome(sample))


def fail(threads):
    raise UsageError("the disk is full")


@pytest.mark.parametrize(
    ("work", "cause"), [(fail, "the disk is full"), (lambda threads: time.sleep(60), "gave up and resumed")]
)
def test_a_copy_that_fails_still_says_what_it_cut(work, cause):
    with asleep_in("write-pipe") as sample:
        with pytest.raises(UsageError, match=cause) as failure:
            pause.in_tracer(sample.pid, pause.Terms(1, stops_all=True), lambda tracer: tracer.pause(work))
        assert f"short, after {outcome(sample):,} of {sample.truth['expected']:,} bytes" in str(failure.value)


def test_a_thread_left_asleep_is_still_explained(gdbext):
    with asleep_in("write-pipe") as sample:
        result = gdbext("hang-explain", "-p", sample.pid, "--watch", "0.5s")
        assert outcome(sample) == sample.truth["expected"]
    (stack,) = (row for row in result.tables["stacks"] if sample.truth["worker"] in row["tids"])
    assert f"descriptor {sample.truth['descriptor']}" in stack["doing"]
    assert "work" in [frame["function"] for frame in stack["frames"]]


@pytest.mark.parametrize("build", ["frames", "optimised-frames", "32"])
@pytest.mark.parametrize("name", ["write-pipe", "send", "recv-all", "splice"])
def test_its_stack_is_the_one_that_a_stop_shows(system_gdbext, tmp_path, build, name):
    def stacks(*options):
        system_gdbext("snapshot", "-p", sample.pid, "-o", tmp_path / "core", *options)
        shown = system_gdbext.batch("thread 2", "bt", target=(sample.program, tmp_path / "core")).stdout
        return re.findall(r"^#\d+ +(\S+)", shown.partition("[Switching")[2], re.MULTILINE)

    with asleep_in(name, build=build) as sample:
        left, stopped = stacks(), stacks("--stop-all")
    assert left == stopped and len(left) > 3


UNDER_GDB = [
    ("heap-summary", "--attach"),
    ("leak-trace", "--size", "64", "--for", "0.3s", "--method", "breakpoints"),
]


@each(UNDER_GDB)
def test_gdb_does_not_attach_until_a_transfer_has_ended(system_gdbext, case):
    with asleep_in("write-pipe", "drain=12000") as sample:
        system_gdbext(*case, "-p", sample.pid)
        assert outcome(sample, "result") == sample.truth["expected"]


def test_gdb_does_not_attach_to_a_transfer_that_never_ends(system_gdbext):
    with asleep_in("write-pipe") as sample:
        done = system_gdbext.run("heap-summary", "--attach", "-p", sample.pid)
        assert outcome(sample) == sample.truth["expected"]
    assert done.returncode == 2 and "is in the middle of write() on descriptor" in done.stderr


@each(UNDER_GDB)
def test_a_wait_is_restarted_after_gdb_too(gdbext, case):
    with asleep_in("epoll_wait") as sample:
        gdbext(*case, "-p", sample.pid)
        assert_left_alone(sample.pid)
        assert outcome(sample) == 1


def test_under_the_user_s_own_attach_the_write_is_cut(system_gdbext):
    with (
        asleep_in("write-pipe") as sample,
        Running(system_gdbext, "leak-scan", pid=sample.pid, inside=True) as run,
    ):
        run.process.wait(120)
        assert 0 < outcome(sample) < sample.truth["expected"]


def test_the_manual_lists_every_call():
    manual = (Path(__file__).parents[2] / "docs/safety.md").read_text()
    names = {*blocking_calls.RESTARTABLE} - {"rt_sigtimedwait"} | {"sigtimedwait"}
    assert not [name for name in names if f"`{name}`" not in manual]
