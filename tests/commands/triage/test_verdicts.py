"""Each mode of targets/cases gets its right verdict, and each healthy twin is clean."""

import ctypes
import os
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tests.support.cases import case
from tests.support.moments import caught_in, resumed_after_snapshot
from tests.support.processes import is_stopped
from tests.support.samples import Sample
from tests.support.tools import wait_for

# By mode: the code, and what its message must hold. Names of the program's own are in backquotes.
WAITS = {
    "timedlock": ("deadlock", "`accounts_lock`", "`journal_lock`"),
    "trylock": ("deadlock", "livelock", "`accounts_lock`", "`journal_lock`"),
    "semaphores": ("deadlock", "`back_up`", "`tape_slot`", "`restore`", "`disk_slot`"),
    "condition": ("wait-never-ends", "`wait_for_result`", "`result_came`"),
    "barrier": ("wait-never-ends", "`phase_done`", "3 of 4"),
    "once": ("deadlock", "`config_once`", "it runs itself"),
    "child-pipe": ("deadlock", "is blocked in write on pipe", "only the daemon holds (descriptor 3)"),
    "full-socket": ("blocked-in-call", "has not read", "`send_reports`", "TCP 127.0.0.1", "3 threads wait"),
    "silent-peer": ("peer-stuck", "has not read the 7 B", "`ask_status`", "3 threads wait"),
    "pool": ("wait-never-ends", "`wait_for_task`", "`outer_task`", "like 3 other threads"),
    "spin": ("spinning", "read on descriptor 3", "keeps giving 0"),
    "static-mutexes": ("deadlock", "`cache_lock`", "`index_lock`", "`evict`", "`reindex`"),
    "pi-mutexes": ("deadlock", "`transfer`", "`audit`", "`accounts_lock`", "`journal_lock`"),
}
# The same, by program.
STALLS = {
    "stalls": {
        "refused": ("keeps-failing", "connect keeps failing with ECONNREFUSED"),
        "probe-refused": ("keeps-failing", "connect keeps failing with ECONNREFUSED"),
        "probe-unanswered": ("keeps-failing", "connect keeps being left unanswered (EINPROGRESS)"),
        "file-lock": ("blocked-in-call", "while it holds the lock on /tmp/gdbext-lock"),
        "file-lock-retried": ("keeps-failing", "flock on descriptor", "EAGAIN"),
        "script-stopped": ("peer-stuck", "(cleanup) is stopped"),
        "script-in-kernel": ("peer-stuck", "(cleanup) is in uninterruptible sleep"),
        "forked-with-lock": ("peer-stuck", "(cleanup) waits for a lock that none of its threads can let go"),
        "helper-input": ("wait-never-ends", "waits in read on pipe", "only the daemon holds"),
        "swallowed": ("lock-held-too-long", "(stalls) waits in read", "`backend_lock`", "2 threads wait"),
    },
    "untaken": {
        "backlog": ("work-untaken", "3 connections wait to be accepted"),
        "unix-backlog": ("work-untaken", "1 connection waits", "@gdbext-"),
        "unread": ("work-untaken", "10 bytes wait to be read"),
        "unanswered": ("request-unanswered", "descriptor 4"),
    },
    "shutdowns": {
        "join-after-signal": ("stalled", "shutting down"),
        "flag-unseen": ("stalled", "`shutdown_requested`"),
        "signal-blocked": ("work-untaken", "SIGTERM"),
        "exiting": ("stalled", "it is exiting"),
        "draining": ("stalled", "it is exiting"),
        "draining-by-condition": ("stalled", "it is exiting"),
        "flag-ignored": ("stalled", "`shutdown_requested`"),
    },
    "locks": {
        "crawl": ("crawling", "`backend_lock`", "threads wait"),  # 3, or 2 just after a handover
        "robust": ("deadlock", "`move_money`"),
        "heap-trylock": ("deadlock", "livelock"),
        "wrapped-trylock": ("deadlock", "livelock"),
        "read-twice": ("deadlock", "`table_lock`", "it holds itself"),
        "no-broadcast": ("wait-never-ends", "`await_reply`", "`reply_came`"),
        "promise": ("wait-never-ends", "`await_promise`", "futex"),
        "mangled-lock": ("lock-held-too-long", "while it holds", "`holds db::cache_lock;`"),
    },
    "spins": {
        "no-children": ("spinning", "`wait_for_all_tasks`", "ECHILD"),
        "poll-closed": ("spinning", "recv on descriptor 3", "keeps giving 0"),
        "busy-wait": ("spinning", "read on descriptor 3", "EAGAIN"),
        "poll-and-count": ("spinning", "read on descriptor 3", "keeps giving 0"),
    },
}
HEALTHY = {
    "waits": [
        f"{mode}-ok"
        for mode in [
            "timedlock",
            "trylock",
            "semaphores",
            "condition",
            "barrier",
            "child",
            "silent-peer",
            "pool",
            "spin",
        ]
    ],
    "idle": ["accept-turns", "epoll-turns", "busy"],
    "stalls": ["refused-ok", "probe-ok", "probe-by-poll-ok", "probe-late-ok", "file-lock-ok", "script-ok"],
    "untaken": ["backlog-ok", "unanswered-ok"],
    "shutdowns": ["join-ok", "handler-ok"],
    "locks": ["promise-ok"],
    "spins": ["compute-ok", "poll-ok"],
}
SLOW = ("crawl", "probe-unanswered")  # a turn takes several tenths of a second
CLONE_NEWNET = 0x40000000
BUILDS = ["gcc-debug", "gcc-stripped", "clang-debug", "clang-stripped"]
# The first set is run in every build. CASE_BUILDS does that for the second too.
MORE_BUILDS = os.environ.get("CASE_BUILDS", "gcc-debug").split()
FAULTS = [
    *(("waits", mode, build) for mode in WAITS for build in BUILDS),
    *((program, mode, build) for program, modes in STALLS.items() for mode in modes for build in MORE_BUILDS),
]
TWINS = [
    (program, mode, build)
    for program, modes in HEALTHY.items()
    for mode in modes
    for build in (MORE_BUILDS if program in STALLS else BUILDS)
]


@pytest.mark.parametrize(("program", "mode", "build"), FAULTS)
def test_a_stuck_program_gets_its_cause(system_gdbext, program, mode, build):
    code, *words = {"waits": WAITS, **STALLS}[program][mode]
    with case(program, mode, build) as sample:
        result = system_gdbext("hang-explain", "-p", sample.pid, "--watch", 1.5 if mode in SLOW else 0.5)
    assert (result.codes, result.summary["stuck"]) == ({code}, True)
    message = result.finding(code)["message"]
    wanted = [each.strip("`") for each in words if not (each.startswith("`") and "stripped" in build)]
    assert not [each for each in wanted if each not in message], message
    assert "missed an unlock" not in message


@pytest.mark.parametrize(("program", "mode", "build"), TWINS)
def test_a_healthy_program_is_clean_without_a_long_watch(system_gdbext, program, mode, build):
    with case(program, mode, build) as sample:
        result = system_gdbext("hang-explain", "-p", sample.pid, "--watch", "60")
    assert (result.status, result.summary["unknown_threads"]) == ("clean", 0), result
    assert result.summary["watched_seconds"] < 30
    assert all(row["evidence"] and row["reason"] != "unknown" for row in result.tables["stacks"])


@pytest.mark.parametrize(
    ("program", "mode", "function", "codes"),
    [
        ("shutdowns", "draining", "has_clients", {"stalled"}),
        ("shutdowns", "draining-by-condition", "has_clients", {"stalled"}),
        ("shutdowns", "flag-ignored", "has_clients", {"stalled"}),
        ("shutdowns", "draining-ok", "has_clients", set()),
        ("stalls", "refused", "connect", {"keeps-failing"}),
    ],
)
def test_a_thread_that_is_caught_between_two_sleeps_has_the_same_verdict(
    system_gdbext, program, mode, function, codes
):
    with case(program, mode) as sample:
        result = caught_in(function, system_gdbext, "hang-explain", sample.pid, "--watch", 1)
    assert (result.codes, result.unchecked_codes, result.summary["stuck"]) == (codes, set(), bool(codes))
    assert "running" in [row["wait"] for row in result.tables["stacks"]]


@pytest.mark.parametrize(
    ("mode", "codes"),
    [
        *((mode, {"crawling"}) for mode in ("crawl", "crawl-of-two", "crawl-again", "crawl-of-writers")),
        ("slow-backend", {"crawling"}),
        ("kept", {"spinning"}),
        ("turns-ok", set()),
        ("quick-ok", set()),
    ],
)
def test_a_lock_that_is_caught_changing_hands_has_the_same_verdict(system_gdbext, mode, codes):
    def with_a_waiter():
        """Now and then the woken thread runs before the stop after all."""
        with case("handovers", mode) as sample:
            wait_for(lambda: is_stopped(sample.pid), "the handover")
            result = resumed_after_snapshot(system_gdbext, "hang-explain", sample.pid, "--watch", 1.5)
        return result.tables["locks"] and result

    result = wait_for(with_a_waiter, "a stop that shows a waiter")
    assert (result.codes, result.unchecked_codes, result.summary["stuck"]) == (codes, set(), bool(codes))


def test_a_loop_that_begins_after_the_stop_is_not_put_in_the_wait_before_it(system_gdbext):
    def two_runs():
        """Now and then the woken thread has the lock before the stop after all."""
        with case("handovers", "kept") as sample:
            wait_for(lambda: is_stopped(sample.pid), "the handover")
            first = resumed_after_snapshot(system_gdbext, "hang-explain", sample.pid, "--watch", 1.5)
            second = system_gdbext("hang-explain", "-p", sample.pid, "--watch", 1.5)
        return [len(row["waiters"]) for row in first.tables["locks"]] == [4] and (first, second)

    first, second = wait_for(two_runs, "a stop that shows every thread waiting")
    assert "loops in code that it reached after the stop" in first.finding("spinning")["message"]
    assert "again" in first.finding("spinning")["advice"]
    assert second.finding("spinning")["loop_function"] == "compute"


def test_a_chain_is_followed_to_its_last_link_in_every_gdb_and_kept_in_a_snapshot(gdbext, tmp_path):
    with case("stalls", "script-stopped") as sample:
        gdbext("snapshot", "-p", sample.pid, "-o", tmp_path / "core")
        live = gdbext("hang-explain", "-p", sample.pid, "--watch", "0.3")
    for result in (live, gdbext("hang-explain", "-c", tmp_path / "core")):
        chain = result.finding("peer-stuck")["chain"]
        assert [(link["name"], link["state"]) for link in chain] == [
            ("epilog", "waits"),
            ("cleanup", "stopped"),
        ]
        assert result.finding("peer-stuck")["message"].startswith(f"process {chain[-1]['pid']} (cleanup)")


def test_a_reader_that_asked_nothing_is_idle_while_one_thread_of_its_writer_is_stuck(system_gdbext):
    """The writer is this process."""
    with (
        case("stalls", "input-ok") as sample,
        subprocess.Popen(["sleep", "60"], stdout=subprocess.PIPE) as other,
    ):
        other.send_signal(signal.SIGSTOP)
        threading.Thread(target=other.stdout.read).start()
        try:
            results = [
                system_gdbext("hang-explain", "-p", sample.pid, watch)
                for watch in ("--watch=0.3", "--no-watch")
            ]
        finally:
            other.kill()
    assert [result.status for result in results] == ["clean", "clean"]


def test_a_ticket_hides_the_command_lines_of_peers(system_gdbext):
    with case("stalls", "script-stopped") as sample:
        hidden, shown = (
            system_gdbext.run("triage", "-p", sample.pid, "--watch", "0.3", "--json", *more).stdout
            for more in ([], ["--no-redact"])
        )
    assert ("stalls script-stopped" in hidden, "stalls script-stopped" in shown) == (False, True)


@pytest.mark.parametrize(
    ("program", "mode"), [("idle", "busy"), ("waits", "timedlock-ok"), ("waits", "trylock-ok")]
)
def test_one_look_at_a_busy_process_is_never_stuck(system_gdbext, tmp_path, program, mode):
    with case(program, mode) as sample:
        for _ in range(3):
            system_gdbext("snapshot", "-p", sample.pid, "-o", tmp_path / "core")
            result = system_gdbext("triage", "-c", tmp_path / "core")
            assert not result.codes and result.unchecked_codes <= {"one-look"}


@pytest.mark.parametrize(("mode", "is_clean"), [("no-broadcast-ok", True), ("no-broadcast", False)])
def test_a_core_shows_the_waiters_that_a_signal_passed_over(system_gdbext, tmp_path, mode, is_clean):
    with case("locks", mode) as sample:
        system_gdbext("snapshot", "-p", sample.pid, "-o", tmp_path / "core")
    result = system_gdbext("hang-explain", "-c", tmp_path / "core")
    assert (result.status == "clean", result.summary["running_threads"]) == (is_clean, 0)


@pytest.mark.parametrize(
    ("main_wait", "codes"), [("worker.join()", {"wait-never-ends"}), ("server.accept()", set())]
)
def test_python_threads_that_wait_only_for_each_other_are_stuck(system_gdbext, main_wait, codes):
    program = f"""if True:
        import queue, signal, socket, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        server, worker = socket.create_server(("127.0.0.1", 0)), threading.Thread(target=queue.Queue().get)
        worker.start()
        print("ready", flush=True)
        {main_wait}"""
    with Sample(Path(sys.executable), "-c", program) as sample:
        assert system_gdbext("hang-explain", "-p", sample.pid, "--watch", "0.5").codes == codes


def test_a_clean_ticket_says_what_was_looked_at(system_gdbext):
    with case("idle", "accept-turns") as sample:
        text = system_gdbext.run("triage", "-p", sample.pid).stdout
    assert re.match(
        r"No problem found in idle.\nLooked at the waits of 5 threads, their peers, socket queues", text
    )


def test_the_sockets_of_another_network_namespace_are_read(system_gdbext, namespaces):
    with case(
        "untaken", "unix-backlog", preexec_fn=lambda: ctypes.CDLL(None).unshare(CLONE_NEWNET)
    ) as sample:
        assert os.readlink(f"/proc/{sample.pid}/ns/net") != os.readlink("/proc/self/ns/net")
        assert system_gdbext("hang-explain", "-p", sample.pid, "--watch", "0.3").codes == {"work-untaken"}
