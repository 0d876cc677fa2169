"""A seeded slice of `make interruptions`, and the endings that it does not try."""

import contextlib
import os
import pty
import signal
import termios

import pytest

from tests.safety.campaign import KINDS, RISKY, BusyController, BusySample, Campaign
from tests.support import processes
from tests.support.launcher import Gdbext
from tests.support.processes import status_field
from tests.support.running import Running, assert_left_alone, is_alive
from tests.support.samples import Sample
from tests.support.subject import assert_runs_on, held_threads, subject
from tests.support.tools import LOADER, wait_for


@pytest.fixture(scope="module")
def campaign(tmp_path_factory):
    folder = tmp_path_factory.mktemp("campaign")
    with BusyController(folder / "lab") as daemon:
        yield Campaign(daemon, folder)


@pytest.mark.parametrize("kind", KINDS)
def test_no_blow_harms_a_real_controller(campaign, kind):
    assert {campaign.trial(kind, seed) for seed in range(5)} == {""}


@pytest.mark.parametrize("blow", [(name, "group") for name in ("SIGINT", "SIGTERM", "SIGKILL", "SIGTSTP")])
def test_nor_one_for_the_group_of_an_attached_gdb(campaign, blow):
    assert {campaign.trial("attach", seed, blow) for seed in range(3)} == {""}


def test_nor_sigkill_for_a_gdb_whose_probes_are_in(campaign, probes):
    assert {campaign.trial("probes", seed, RISKY) for seed in range(3)} == {""}


def test_nor_one_for_a_guard_whose_breakpoints_are_being_hit(gdbext, tmp_path):
    with BusySample() as daemon:
        campaign = Campaign(daemon, tmp_path, gdbext)
        assert {campaign.trial("guard", seed) for seed in range(4)} == {""}


def gdb_that_runs(gdbext, folder, script):
    """`script` is Python for the moment after gdb has attached."""
    (folder / "script.py").write_text(
        "import os, signal, time\nfrom gdbext.commands import running\n"
        f"def instead(*_):\n    {script}\nrunning.run_on_target = instead\n"
    )
    (folder / "gdb").write_text(f'#!/bin/sh\nexec {gdbext.gdb.path} -x {LOADER} -x {folder}/script.py "$@"\n')
    (folder / "gdb").chmod(0o755)
    return folder / "gdb"


def test_a_child_that_a_killed_gdb_leaves_does_not_keep_the_daemon_stopped(system_gdbext, tmp_path):
    with subject() as sample:
        # Both as in the middle of gdb's attach.
        script = (
            f"os.kill({sample.pid}, signal.SIGSTOP); ending = signal.SIGKILL if os.fork() else signal.SIGSTOP; "
            "os.kill(os.getpid(), ending)"
        )
        gdb = gdb_that_runs(system_gdbext, tmp_path, script)
        with Running(system_gdbext, "leak-scan", "--attach", "--gdb", gdb, pid=sample.pid) as run:
            assert run.process.wait(60) == 2
            wait_for(lambda: not processes.marked(run.mark), "all of gdbext to end")
        assert_runs_on(sample)


@contextlib.contextmanager
def stopped():
    with subject() as sample:
        os.kill(sample.pid, signal.SIGSTOP)
        wait_for(lambda: len(held_threads(sample.pid)) == 2, "the stop")
        yield sample
        wait_for(lambda: status_field(sample.pid, "TracerPid") == "0", "the tracer to leave")
        wait_for(lambda: sample.state() == "T", "the stop to go on", 5)


@pytest.mark.parametrize("command", [("leak-scan",), ("leak-scan", "--attach"), ("triage", "--attach")])
def test_a_stopped_daemon_stays_stopped(gdbext, command):
    with stopped() as sample:
        assert gdbext(*command, "-p", sample.pid).summary


def test_even_if_gdb_is_killed(system_gdbext, tmp_path):
    killed = gdb_that_runs(system_gdbext, tmp_path, "os.kill(os.getpid(), signal.SIGKILL)")
    with (
        stopped() as sample,
        Running(system_gdbext, "leak-scan", "--attach", "--gdb", killed, pid=sample.pid) as run,
    ):
        assert run.process.wait(60) == 2
        wait_for(lambda: not processes.marked(run.mark), "all of gdbext to end")


def test_a_command_that_would_have_to_resume_it_refuses(system_gdbext):
    with stopped() as sample:
        done = system_gdbext.run("leak-trace", "--size", 64, "-p", sample.pid)
    assert done.returncode == 2 and "stopped" in done.stderr


def test_gdb_does_not_attach_to_a_thread_that_it_could_not_stop(system_gdbext):
    with subject("stuck") as sample:
        stuck = int(os.listdir(f"/proc/{sample.pid}/task")[-1])
        wait_for(lambda: status_field(sample.pid, "State", stuck) == "D", "the thread to stick")
        done = system_gdbext.run("leak-scan", "--attach", "-p", sample.pid)
        assert_runs_on(sample)
    assert done.returncode == 2 and f"thread {stuck} sleeps in the kernel" in done.stderr


def test_the_guard_goes_on_while_its_terminal_takes_no_output():
    near, far = pty.openpty()
    termios.tcflow(far, termios.TCOOFF)  # Ctrl-S
    with (
        Sample("slurm-14.03.5/slurmctld", "stepless") as sample,
        Running(Gdbext(), "slurm-guard", "--repair", pid=sample.pid, stderr=far) as guard,
    ):
        gdb = guard.wait_for_breakpoints(sample.pid)
        sample.ask(f"end {sample.truth['stepless_job']}")
        guard.process.send_signal(signal.SIGINT)
        wait_for(lambda: status_field(sample.pid, "TracerPid") == "0", "gdb to let go")
        assert_left_alone(sample.pid)
        assert is_alive(gdb)
        termios.tcflow(far, termios.TCOON)
        assert guard.result().summary["repairs"] == 1
    os.close(near), os.close(far)


def test_the_launcher_reads_no_gdbinit_and_no_script_of_the_target_s(system_gdbext, tmp_path):
    program = tmp_path / "subject"
    with subject() as original:
        for name in ("subject", "libparked.so"):
            (tmp_path / name).write_bytes(original.program.with_name(name).read_bytes())
    program.chmod(0o755)
    for name in (".gdbinit", "subject-gdb.gdb"):
        (tmp_path / name).write_text(f"shell touch {tmp_path}/ran\n")
    (tmp_path / "gdb").write_text(
        f'#!/bin/sh\nexec {system_gdbext.gdb.path} -iex "set auto-load safe-path /" "$@"\n'
    )
    (tmp_path / "gdb").chmod(0o755)
    with Sample(program) as sample:
        system_gdbext(
            "leak-scan",
            "-p",
            sample.pid,
            "--gdb",
            tmp_path / "gdb",
            env={"HOME": str(tmp_path)},
            cwd=tmp_path,
        )
    assert not (tmp_path / "ran").exists()
    system_gdbext.batch(target=[program], gdb=[tmp_path / "gdb"])
    assert (tmp_path / "ran").exists()
