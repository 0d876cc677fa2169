"""Whatever happens to gdbext, the daemon runs on and no file is left."""

import contextlib
import os
import random
import resource
import signal
import subprocess
import threading
import time

import pytest

from gdbext.arch.x86_64 import X86_64
from gdbext.base.errors import Incomplete, UsageError
from gdbext.cli.main import main
from gdbext.commands.snapshot import store
from gdbext.elf.core import CoreFile
from gdbext.linux import memory_budget, open_files, pause, process_facts, procfs, scratch
from gdbext.linux.pause import Terms
from gdbext.report import Report
from gdbext.snapshot import copying, core_writer, note, sampling
from tests.support.processes import children_of, status_field
from tests.support.subject import assert_runs_on, held_threads, memory_of, subject
from tests.support.tools import wait_for

MB = 1 << 20
OLDER = core_writer.headers(X86_64, [], [])  # a core
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


def fork(work):
    """Starting Python 200 times would take most of the test's time, and no kill in it would matter."""
    child = os.fork()
    if not child:
        try:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            work()
        finally:
            os._exit(0)
    return child


def is_traced(pid):
    return status_field(pid, "TracerPid") != "0"


def test_200_kills_leave_the_daemon_running_with_every_signal(tmp_path):
    chance = random.Random(5)
    sent_from_outside = kills_during_a_pause = 0
    with subject("dense=16", "churn") as sample:
        arguments = ["snapshot", "-p", str(sample.pid), "-o", str(tmp_path / "core")]
        started = time.monotonic()
        os.waitpid(fork(lambda: main(arguments)), 0)
        whole_run = time.monotonic() - started
        for attempt in range(200):
            (tmp_path / "core").unlink(missing_ok=True)
            launcher = fork(lambda: main(arguments))
            if attempt % 4:
                while not is_traced(sample.pid) and not procfs.has_ended(launcher):
                    time.sleep(0.0002)
            time.sleep(chance.uniform(0, 0.003 if attempt % 4 else whole_run))
            for _ in range(3):
                os.kill(sample.pid, signal.SIGRTMIN)
                sent_from_outside += 1
            tracers = children_of(launcher) if attempt % 3 == 0 else []
            kills_during_a_pause += is_traced(sample.pid)
            for victim in (*tracers, launcher):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(victim, signal.SIGKILL)
            os.waitpid(launcher, 0)
            assert_runs_on(sample)
            assert os.listdir(tmp_path) in ([], ["core"])
            assert not os.listdir(tmp_path) or note.read(CoreFile(str(tmp_path / "core")))
        sample.ask("quiet")

        def all_signals_arrived():
            sample.ask("report")
            return sample.truth["signals_taken"] == sample.truth["signals_sent"] + sent_from_outside

        wait_for(all_signals_arrived, "every signal", 20)
    assert kills_during_a_pause >= 20
    assert sample.truth["threads_ended"] > 200


def test_every_thread_is_caught_while_threads_come_and_go():
    def count_free_threads(tracer):
        def look(threads):
            alive = {tid for tid in procfs.thread_ids(tracer.pid) if not procfs.has_ended(tid)}
            return len(alive ^ {thread.tid for thread in threads})

        return [tracer.pause(look)[0] for _ in range(100)]

    with subject("churn") as sample:
        assert pause.in_tracer(sample.pid, Terms(30), count_free_threads) == [0] * 100
        assert_runs_on(sample)


def test_a_tracer_that_is_itself_stopped_lets_go_at_the_limit():
    with subject() as sample:
        with pytest.raises(pause.PauseTooLong, match="gave up and resumed"):
            pause.in_tracer(
                sample.pid, Terms(0.3), lambda tracer: tracer.pause(lambda _: os.kill(0, signal.SIGSTOP))
            )
        assert_runs_on(sample)


def test_a_stopped_daemon_stays_stopped(system_gdbext, tmp_path):
    with subject() as sample:
        os.kill(sample.pid, signal.SIGSTOP)
        wait_for(lambda: len(held_threads(sample.pid)) == 2, "the stop")
        assert system_gdbext("snapshot", "-p", sample.pid, "-o", tmp_path / "core").summary["threads"] == 2
        wait_for(lambda: sample.state() == "T", "the stop to go on")
        os.kill(sample.pid, signal.SIGCONT)
        assert_runs_on(sample)


def test_a_pause_that_would_be_too_long_is_refused_beforehand(system_gdbext, tmp_path):
    with subject("dense=200") as sample:
        wait_for(lambda: sample.state() == "S", "the sample to sleep")
        switches = status_field(sample.pid, "voluntary_ctxt_switches")
        done = system_gdbext.run(
            "snapshot", "-p", sample.pid, "-o", tmp_path / "core", "--max-pause", "0.001"
        )
        assert status_field(sample.pid, "voluntary_ctxt_switches") == switches
    assert (done.returncode, os.listdir(tmp_path)) == (2, [])
    assert "did not stop" in done.stderr and "--max-pause" in done.stderr


def test_short_of_memory_it_streams_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(memory_budget, "room", lambda: memory_budget.Room(40 * MB, 0, ""))
    monkeypatch.setattr(scratch.syscalls, "is_in_ram", lambda file: False)
    report = Report("snapshot")
    with subject("dense=32") as sample:
        store(sample.pid, str(tmp_path / "core"), Terms(60), False, report)
    assert report.summary["method"] == "stream"
    assert "streamed" in [finding.code for finding in report.problems.findings]
    assert memory_of(tmp_path / "core").read(sample.truth["dense"] + 31 * MB, 2) == b"DD"


def test_under_a_limit_on_its_address_space_it_streams(system_gdbext, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (200 * MB, 200 * MB))

    with subject("dense=200") as sample:
        result = system_gdbext(
            "snapshot", "-p", sample.pid, "-o", tmp_path / "core", "--max-pause", "1m", preexec_fn=limit
        )
    assert result.finding("streamed")


def test_a_full_disk_is_refused_beforehand(system_gdbext, tmp_path, namespaces):
    script = 'mount -t tmpfs -o size=2m none "$0" && { "$@"; echo "$? $(ls -A "$0")"; }'
    with subject("dense=8") as sample:
        line = system_gdbext.command_line("snapshot", "-p", sample.pid, "-o", tmp_path / "core")
        done = subprocess.run(
            ["unshare", "--mount", "sh", "-c", script, tmp_path, *line],
            env=system_gdbext.environment(),
            capture_output=True,
            text=True,
        )
    assert done.stdout == "2 \n"
    assert "no space for" in done.stderr


@pytest.mark.parametrize("options", [[], ["--stream"]])
def test_a_write_that_fails_midway_keeps_the_older_file(system_gdbext, tmp_path, options):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (6 * MB, 6 * MB))

    (tmp_path / "core").write_bytes(OLDER)
    with subject("dense=8") as sample:
        done = system_gdbext.run(
            "snapshot", "-p", sample.pid, "-o", tmp_path / "core", *options, preexec_fn=limit
        )
        assert_runs_on(sample)
    assert done.returncode == 2
    assert "cannot write" in done.stderr
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [OLDER]


@pytest.mark.parametrize("has_unnamed_files", [True, False])
def test_an_older_file_is_replaced_by_a_private_one(tmp_path, monkeypatch, has_unnamed_files):
    if not has_unnamed_files:
        monkeypatch.setattr(scratch.syscalls, "O_TMPFILE", os.O_DIRECTORY)
    (tmp_path / "core").write_bytes(OLDER)
    with subject() as sample:
        store(sample.pid, str(tmp_path / "core"), Terms(60), False, Report("snapshot"))
    assert [(path.name, path.stat().st_mode & 0o777) for path in tmp_path.iterdir()] == [("core", 0o600)]
    assert CoreFile(str(tmp_path / "core")).pid == sample.pid


def test_only_a_regular_file_is_written(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "elsewhere")
    os.mkfifo(tmp_path / "fifo")
    with subject() as sample:
        for name in ("link", "fifo", ".", "", "missing/core"):
            with pytest.raises(UsageError, match="cannot write"):
                store(sample.pid, f"{tmp_path}/{name}", Terms(60), False, Report("snapshot"))
    assert sorted(os.listdir(tmp_path)) == ["fifo", "link"]


@pytest.mark.parametrize("step", ["least_seconds", "copy"])
def test_a_daemon_that_dies_midway_is_said_to_have(tmp_path, monkeypatch, step):
    with subject() as sample:
        real = getattr(copying.ThroughRam, step)

        def after_its_death(*arguments):
            os.kill(sample.pid, signal.SIGKILL)
            wait_for(lambda: sample.state() == "Z", "its death")
            return real(*arguments)

        monkeypatch.setattr(copying.ThroughRam, step, after_its_death)
        with pytest.raises(UsageError, match=r"has exited|no running process"):
            store(sample.pid, str(tmp_path / "core"), Terms(60), False, Report("snapshot"))
    assert not os.listdir(tmp_path)


def test_several_snapshots_at_once_take_turns(system_gdbext, tmp_path):
    with subject("dense=50", "churn") as sample:
        runs = [
            subprocess.Popen(
                system_gdbext.command_line("snapshot", "-p", sample.pid, "-o", tmp_path / str(number)),
                env=system_gdbext.environment(),
                stdout=subprocess.DEVNULL,
            )
            for number in range(4)
        ]
        assert [run.wait() for run in runs] == [0] * 4
        assert_runs_on(sample)


def test_two_tracers_that_race_both_get_their_turns():
    def pause_often(tracer):
        return [tracer.pause(len)[0] for _ in range(30)]

    with subject() as sample:
        other = fork(lambda: os._exit(pause.in_tracer(sample.pid, Terms(30), pause_often) == [2] * 30))
        assert pause.in_tracer(sample.pid, Terms(30), pause_often) == [2] * 30
        assert os.WEXITSTATUS(os.waitpid(other, 0)[1]) == 1


def test_a_daemon_under_a_debugger_is_left_to_it(system_gdbext, tmp_path):
    with subject() as sample, system_gdbext.prompt("--readnever", "-p", sample.pid) as gdb:
        done = system_gdbext.run("snapshot", "-p", sample.pid, "-o", tmp_path / "core")
        assert done.returncode == 2
        assert f"already traced by process {gdb.child.pid} (gdb)" in done.stderr


def test_samples_tell_a_spinning_thread_from_a_sleeping_one():
    with subject("twins") as sample:
        start, counter = process_facts.read(sample.pid), sample.truth["dense"]
        parked, spinning = (thread.tid for thread in start.threads[1:])
        first = sampling.sample(start, [(counter, 8)])
        wait_for(
            lambda: (
                sampling.current_facts(start).threads[2].cpu_seconds
                > first.facts.threads[2].cpu_seconds + 0.02
            ),
            "a spin",
        )
        second = sampling.sample(start, [(counter, 8)])
    assert second.memory.word(counter) > first.memory.word(counter)
    assert second.registers[parked] == first.registers[parked]
    assert second.memory.is_readable(second.registers[spinning]["rsp"], 64)
    assert [thread.state for thread in second.facts.threads[1:]] == ["S", "R"]
    with pytest.raises(Incomplete, match="exited"):
        sampling.sample(start)


def test_a_dead_file_server_does_not_hang_the_listing_of_files(tmp_path, monkeypatch):
    real_stat, back_again = os.stat, threading.Event()

    def hanging_stat(path):
        if path.endswith(f"/fd/{sample.truth['descriptor']}"):
            back_again.wait()
        return real_stat(path)

    with subject(cwd=tmp_path) as sample, monkeypatch.context() as patch:
        sample.ask("open .")
        patch.setattr(open_files, "_PATIENCE", 0.5)
        patch.setattr(os, "stat", hanging_stat)
        files = open_files.read(sample.pid)
        back_again.set()
    assert files[0].kind == "pipe"
    assert (files[-1].path, files[-1].kind) == (str(tmp_path), "unresponsive")


def test_what_is_in_swap_is_fetched_before_the_pause(tmp_path, monkeypatch):
    real_status, real_read = procfs.status, scratch.syscalls.read_spans

    def logged_read(pid, spans, destination):
        done = real_read(pid, spans, destination)
        with open(tmp_path / "reads", "a") as log:
            print(0 if is_traced(pid) else done, file=log)
        return done

    monkeypatch.setattr(procfs, "status", lambda *asked: {**real_status(*asked), "VmSwap": "1024 kB"})
    monkeypatch.setattr(scratch.syscalls, "read_spans", logged_read)
    with subject("dense=64") as sample:
        store(sample.pid, str(tmp_path / "core"), Terms(60), False, Report("snapshot"))
    assert sum(map(int, (tmp_path / "reads").read_text().split())) > 64 * MB
