"""How the launcher runs gdb: it neither outlives us nor hangs us, and the daemon is never left stopped."""

import os
import signal
import subprocess

import pytest

from tests.support.processes import status_field
from tests.support.running import Running, assert_left_alone, is_alive
from tests.support.samples import Sample
from tests.support.tools import LOADER, wait_for


@pytest.fixture
def sample():
    with Sample("slurm-14.03.5/slurmctld", "nodes=2000") as sample:
        yield sample


@pytest.fixture
def script(tmp_path):
    """Writes a stand-in for gdb."""

    def write(body):
        path = tmp_path / "gdb"
        path.write_text(f"#!/bin/sh\n{body}\n")
        path.chmod(0o755)
        return path

    return write


def dawdling(script, gdbext, tmp_path):
    """A gdb that waits, attached, in place of the command."""
    pause = tmp_path / "pause.py"
    pause.write_text(
        "import time\nfrom gdbext.commands import running\n"
        f"running.run_on_target = lambda *_: (open('{tmp_path}/attached', 'w').close(), time.sleep(100))\n"
    )
    return script(f'exec {gdbext.gdb.path} -x {LOADER} -x {pause} "$@"')


@pytest.mark.parametrize(
    "ending, code",
    [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGHUP, 129), (signal.SIGKILL, -9)],
    ids=["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"],
)
def test_ending_the_launcher_ends_gdb_and_frees_the_daemon(
    system_gdbext, sample, script, tmp_path, ending, code
):
    slow = dawdling(script, system_gdbext, tmp_path)
    with Running(system_gdbext, "slurm-nodes", "--attach", "--gdb", slow, pid=sample.pid) as run:
        wait_for((tmp_path / "attached").exists, "gdb to attach")
        gdb = int(status_field(sample.pid, "TracerPid"))
        os.killpg(run.process.pid, ending)
        assert (run.process.wait(60), run.stdout, run.stderr) == (code, "", "")
        wait_for(lambda: not is_alive(gdb), "gdb to end")
    assert_left_alone(sample.pid)


def test_the_daemon_runs_while_a_pager_waits_and_a_closed_pipe_is_quiet(system_gdbext, sample):
    with Running(system_gdbext, "slurm-nodes", "--attach", pid=sample.pid, stdout=subprocess.PIPE) as run:
        assert run.process.stdout.read(1) == b"{"
        assert_left_alone(sample.pid)
        assert run.process.poll() is None
        run.process.stdout.close()
        assert (run.process.wait(60), run.stderr) == (141, "")


def test_the_guard_goes_on_when_nobody_reads_its_log(system_gdbext):
    with (
        Sample("slurm-14.03.5/slurmctld", "stepless") as sample,
        Running(system_gdbext, "slurm-guard", "--repair", pid=sample.pid, stderr=subprocess.PIPE) as guard,
    ):
        guard.wait_for_breakpoints(sample.pid)
        guard.process.stderr.close()
        sample.ask(f"end {sample.truth['stepless_job']}")
        assert guard.interrupt().summary["repairs"] == 1


def test_a_full_disk_for_the_result_is_an_error(system_gdbext, sample):
    with (
        open("/dev/full", "w") as full,
        Running(system_gdbext, "slurm-jobs", pid=sample.pid, stdout=full) as run,
    ):
        assert run.process.wait(60) == 2 and "cannot write the result: No space" in run.stderr


def test_closed_streams_are_not_mistaken_for_our_own_files(system_gdbext, sample):
    line = [
        "sh",
        "-c",
        'exec "$@" <&- >&- 2>&-',
        "sh",
        *system_gdbext.command_line("slurm-jobs", "-p", sample.pid),
    ]
    assert subprocess.run(line, env=system_gdbext.environment(), timeout=60).returncode == 0


@pytest.mark.parametrize(
    "body, words",
    [
        ("kill -SEGV $$", "gdb crashed: SIGSEGV"),
        ("kill -KILL $$", "memory ran out"),
        ("echo 'x.c:1: internal-error: oops'; exit 1", "gdb crashed: x.c:1: internal-error: oops"),
        ("echo 'Python scripting is not supported in this copy of GDB.'", "built without Python"),
        ("echo 'ptrace: Operation not permitted.'", "not allowed to trace"),
        ("printf 'no\\033[2J\\n'", "could not open the target: no\\x1b[2J"),
        ("exec sleep 100", "gdb was stuck for 2.0 s opening the target"),
    ],
)
def test_a_gdb_that_fails_is_explained(system_gdbext, sample, script, body, words):
    arguments = ("slurm-jobs", "--attach", "-p", sample.pid, "--gdb", script(body))
    done = system_gdbext.run(*arguments, env={"GDBEXT_GDB_TIMEOUT": "2s"} if "sleep" in body else {})
    assert (done.returncode, done.stdout) == (2, "") and words in done.stderr
