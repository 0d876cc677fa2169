"""slurm-guard on sample controllers that crash as 14.03.5 and 14.03.6 do."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pexpect
import pytest

from tests.support.launcher import PROMPT
from tests.support.processes import status_field
from tests.support.running import Running, assert_left_alone
from tests.support.samples import Sample, built, gcore
from tests.support.tools import LOADER, wait_for

STEPLESS = 107  # the first job that a switch adds


def controller(release, *switches):
    return Sample(f"slurm-{release}/slurmctld", *switches)


@contextlib.contextmanager
def guarding(gdbext, sample, *arguments):
    with Running(gdbext, "slurm-guard", *arguments, pid=sample.pid) as guard:
        guard.wait_for_breakpoints(sample.pid)
        yield guard


def repairs(result):
    return [(row["job_id"], row["gres"], row["array"], row["function"]) for row in result.tables["repairs"]]


@pytest.mark.parametrize(
    "release, switch, commands",
    [("14.03.5", "stepless", ["end"]), ("14.03.6", "two_gres", ["end", "restart"])],
)
def test_unguarded_samples_crash(release, switch, commands):
    with controller(release, switch) as sample:
        for command in commands:
            sample.send(f"{command} {sample.truth[switch + '_job']}")
        assert sample.process.wait(60) == -signal.SIGSEGV


def test_repair_keeps_the_controller_up_and_touches_no_healthy_job(gdbext):
    with controller("14.03.5", "stepless") as sample, guarding(gdbext, sample, "--repair") as guard:
        job = sample.truth["stepless_job"]
        for command in ("end 101", "end 102", f"end {job}", f"restart {job}", f"end {job}"):
            sample.ask(command)
        assert guard.stderr.count(f"repaired: job {job} ") == 2
        assert guard.stderr.index("copy the state folder") < guard.stderr.index("watching")
        result = guard.interrupt()
        assert repairs(result) == [(job, "gpu", "gres_bit_step_alloc", "gres_plugin_job_clear")] * 2
        assert result.codes == {"gres-repaired"}
        assert_left_alone(sample.pid)


def test_a_two_gres_job_is_left_safe_to_requeue_after_the_guard_has_gone(system_gdbext):
    with controller("14.03.6", "stepless", "two_gres") as sample:
        job = sample.truth["two_gres_job"]
        with guarding(system_gdbext, sample, "--repair") as guard:
            sample.ask(f"end {sample.truth['stepless_job']}")  # harmless on this release
            sample.ask(f"end {job}")
            assert repairs(guard.interrupt()) == [(job, "gpu", "gres_bit_alloc", "_job_alloc")]
        sample.ask(f"restart {job}")


def test_a_two_gres_job_that_ended_before_the_guard_is_repaired_at_its_requeue(system_gdbext):
    with controller("14.03.5", "two_gres") as sample:
        job = sample.truth["two_gres_job"]
        sample.ask(f"end {job}")
        with guarding(system_gdbext, sample, "--repair") as guard:
            sample.ask(f"restart {job}")
            assert repairs(guard.interrupt()) == [(job, "gpu", "gres_bit_alloc", "_job_alloc")]


def test_when_the_time_is_up_the_jobs_still_at_risk_are_named(system_gdbext):
    with controller("14.03.x", "stepless") as risky, controller("14.03.5") as healthy:
        result = system_gdbext("slurm-guard", "--for", "0.1s", "-p", risky.pid)
        assert result.finding("gres-null-step-array")["job_id"] == risky.truth["stepless_job"]
        result = system_gdbext("slurm-guard", "--for", "0.1s", "-p", healthy.pid)
        assert (result.status, result.summary["ended_by"]) == ("clean", "time")


def test_a_release_without_the_bug_is_not_watched_unless_forced(system_gdbext):
    with controller("21.08.8", "stepless") as sample:
        result = system_gdbext("slurm-guard", "--repair", "-p", sample.pid)
        assert result.status == "clean" and result.finding("nothing-to-guard")
        forced = system_gdbext("slurm-guard", "--force", "--for", "0.1s", "-p", sample.pid)
        assert "gres_plugin_job_clear" in forced.summary["watched_functions"]
        assert_left_alone(sample.pid)


def test_without_terminal_or_repair_the_job_is_named_and_nothing_is_changed(system_gdbext):
    with controller("14.03.5", "stepless") as sample, guarding(system_gdbext, sample) as guard:
        sample.send(f"end {sample.truth['stepless_job']}")
        result = guard.result()
        assert result.finding("gres-null-step-array")["job_id"] == sample.truth["stepless_job"]
        assert "can only name the job" in result.stderr
        assert sample.process.wait(60) == -signal.SIGSEGV


def test_on_a_terminal_the_launcher_leaves_a_prompt_from_which_the_job_can_be_repaired(gdbext):
    with controller("14.03.5", "stepless") as sample:
        line = gdbext.command_line("slurm-guard", "-p", sample.pid)
        environment = gdbext.environment(TERM="dumb")
        with pexpect.spawn(line[0], line[1:], env=environment, encoding="utf-8", timeout=60) as terminal:
            terminal.expect("watching")
            sample.send(f"end {STEPLESS}")
            terminal.expect(f"error: job {STEPLESS} has gpu gres")
            terminal.expect_exact(PROMPT)
            terminal.send("backtr\t1\n")  # completion shows that line editing is on
            terminal.expect("#0 +gres_plugin_job_clear")
            terminal.sendline("slurm-guard --repair")
            terminal.expect(f"repaired: job {STEPLESS}")
            sample.ask("end 101")
            terminal.sendintr()
            terminal.expect("gres-repaired")
            terminal.expect_exact(PROMPT)
            terminal.sendline("quit")
            assert terminal.wait() == 1
        assert_left_alone(sample.pid)


def test_on_a_terminal_there_is_no_prompt_unless_a_job_was_caught(system_gdbext):
    with controller("14.03.5") as sample:
        line = system_gdbext.command_line("slurm-guard", "-p", sample.pid)
        with pexpect.spawn(line[0], line[1:], env=system_gdbext.environment(), timeout=60) as terminal:
            terminal.expect("watching")
            terminal.sendintr()
            assert b"(gdb)" not in terminal.read()
            assert terminal.wait() == 0
        assert_left_alone(sample.pid)


def test_inside_gdb_it_stops_before_the_dereference_and_restores_every_setting(gdbext):
    with controller("14.03.5", "stepless") as sample, gdbext.prompt("-p", sample.pid, "-x", LOADER) as gdb:
        gdb("handle SIGUSR2 nopass")
        gdb("set follow-fork-mode child")
        questions = ("info signals", "show follow-fork-mode", "show print thread-events", "info breakpoints")
        before = [gdb(question) for question in questions]
        assert "SIGSTOP" not in gdb("slurm-guard --for 0.1s")
        sample.send(f"end {STEPLESS}")
        assert f"error: job {STEPLESS} has gpu gres" in gdb("slurm-guard")
        assert "= 1" in gdb("print $pc == &gres_plugin_job_clear")
        assert [gdb(question) for question in questions] == before
        assert "SIGSEGV" in gdb("continue")
        assert "already received SIGSEGV" in gdb("slurm-guard --repair")


def test_a_breakpoint_of_the_user_s_ends_the_guard(system_gdbext):
    with controller("14.03.5") as sample:
        script = (
            "break deallocate_nodes",
            f"shell echo end 101 >/proc/{sample.pid}/fd/0",
            "slurm-guard --json --for 60s",
        )
        done = system_gdbext.batch(*script, target=("-p", sample.pid))
        assert '"ended_by": "breakpoint"' in done.stdout, done.stderr


def test_a_daemon_in_a_crash_loop_is_started_and_outlives_the_guard(gdbext, tmp_path):
    start = ("--repair", "--", built("slurm-14.03.5/slurmctld"), "stepless", f"end={STEPLESS}", "é; $(x)")
    with (
        Running(gdbext, "slurm-guard", *start, stdin=subprocess.PIPE) as guard,
        guard.process.stdin as commands,
    ):
        guard.wait_to_say("ready\n")
        pid = int(re.search(r"as process (\d+)", guard.stderr)[1])
        assert Path(f"/proc/{pid}/cmdline").read_bytes().endswith("\0é; $(x)\0".encode())
        assert (
            Path(f"/proc/{pid}/environ").read_bytes()
            == Path(f"/proc/{guard.process.pid}/environ").read_bytes()
        )
        assert int(status_field(pid, "SigBlk"), 16) == 0
        os.killpg(guard.process.pid, signal.SIGHUP)
        assert repairs(guard.result()) == [(STEPLESS, "gpu", "gres_bit_step_alloc", "gres_plugin_job_clear")]
        assert_left_alone(pid)
        commands.write(b"end 101\n")
        commands.flush()
        wait_for(lambda: guard.stderr.count("ready\n") == 2, "the daemon's answer")


def test_a_started_daemon_never_writes_to_a_pipe_of_ours(system_gdbext, tmp_path):
    program = built("slurm-14.03.5/slurmctld")
    result = system_gdbext("slurm-guard", "--", program, env={"TMPDIR": str(tmp_path)}, input="")
    (log,) = tmp_path.iterdir()
    assert str(log) in result.stderr and "ready" in log.read_text()
    assert (result.status, result.summary["ended_by"]) == ("clean", "exited")


def test_inside_gdb_a_daemon_is_started_too(system_gdbext):
    program = built("slurm-14.03.5/slurmctld")
    with system_gdbext.prompt("-x", LOADER) as gdb:
        said = gdb(f"slurm-guard --repair -- {program} stepless end={STEPLESS}")
    assert f"repaired: job {STEPLESS}" in said and "exited normally" in said


def test_a_controller_that_goes_into_the_background_is_not_called_guarded(system_gdbext, tmp_path):
    start = ("--", built("slurm-14.03.5/slurmctld"), "background")
    result = system_gdbext("slurm-guard", *start, env={"TMPDIR": str(tmp_path)}, input="")
    assert (result.status, result.unchecked_codes) == ("incomplete", {"daemon-forked"})


def test_another_crash_is_reported(system_gdbext, tmp_path):
    with controller("14.03.5") as sample, guarding(system_gdbext, sample, "--repair") as guard:
        sample.process.send_signal(signal.SIGUSR1)
        assert guard.result().finding("daemon-died")["signal"] == "SIGUSR1"


def test_a_controller_that_gives_up_has_its_exit_code_reported(system_gdbext):
    with controller("14.03.5") as sample, guarding(system_gdbext, sample, "--repair") as guard:
        sample.send("exit 17")  # which gdb itself prints in octal
        result = guard.result()
        assert sample.process.wait(60) == 17
    assert (result.summary["ended_by"], result.codes, result.unchecked) == ("exited", {"daemon-failed"}, [])
    assert result.finding("daemon-failed")["exit_code"] == 17


def test_a_controller_that_starts_itself_anew_is_not_called_guarded(system_gdbext):
    with controller("14.03.5") as sample, guarding(system_gdbext, sample, "--repair") as guard:
        sample.ask("exec")
        result = guard.result()
        assert_left_alone(sample.pid)
        sample.ask("end 101")
    assert (result.status, result.unchecked_codes) == ("incomplete", {"daemon-replaced"})
    assert result.summary["ended_by"] == "replaced"


def build_without(function, folder):
    """A 14.03.5 in which it has another name, in the symbols and the debug info alike."""
    program = shutil.copytree(built("slurm-14.03.5/slurmctld").parent, folder / "sbin") / "slurmctld"
    program.write_bytes(program.read_bytes().replace(function.encode(), function.upper().encode()))
    return program


def test_a_build_that_lacks_the_function_of_a_requeue_is_guarded_in_part(system_gdbext, tmp_path):
    program = build_without("gres_plugin_job_alloc", tmp_path)
    with (
        Sample(program, "stepless") as sample,
        Running(system_gdbext, "slurm-guard", "--repair", pid=sample.pid) as guard,
    ):
        guard.wait_to_say("watching")
        sample.ask(f"end {STEPLESS}")
        result = guard.interrupt()
    assert (result.summary["watched_functions"], result.summary["repairs"]) == (["gres_plugin_job_clear"], 1)
    (gap,) = result.unchecked
    assert gap["code"] == "function-missing" and "gres_plugin_job_alloc" in gap["message"]


def test_a_build_that_lacks_the_function_that_crashes_is_not_guarded(system_gdbext, tmp_path):
    with Sample(build_without("gres_plugin_job_clear", tmp_path)) as sample:
        result = system_gdbext("slurm-guard", "--repair", "-p", sample.pid)
        assert_left_alone(sample.pid)
    assert (result.status, result.summary["watched_functions"]) == ("incomplete", [])
    (gap,) = result.unchecked
    assert gap["code"] == "not-checked" and "gres_plugin_job_clear" in gap["message"]


@pytest.mark.parametrize(
    "start, words",
    [
        ("no-such-daemon", "cannot find the program"),
        ("/usr/bin/ldd", "not a script"),
        ("/usr/bin/yes", "this is yes, not slurmctld"),
    ],
)
def test_what_cannot_be_guarded_is_not_left_running(system_gdbext, tmp_path, start, words):
    done = system_gdbext.run("slurm-guard", "--", start, env={"TMPDIR": str(tmp_path)})
    assert done.returncode == 2 and words in done.stderr
    assert not list(tmp_path.iterdir())  # it wrote nothing


def test_a_stripped_controller_and_a_core_are_refused(system_gdbext, tmp_path):
    program = built("slurm-14.03.5/slurmctld")
    subprocess.run(["strip", "-o", tmp_path / "slurmctld", program], check=True)
    (tmp_path / "select_cons_res.so").symlink_to(program.with_name("select_cons_res.so"))
    with Sample(tmp_path / "slurmctld") as sample:
        assert system_gdbext("slurm-guard", "-p", sample.pid).unchecked_codes == {"no-debug-info"}
        assert_left_alone(sample.pid)
        core = gcore(sample.pid, tmp_path / "core")
    assert (
        "needs a running daemon" in system_gdbext.batch("slurm-guard", target=(sample.program, core)).stderr
    )


def test_the_old_controller_is_guarded_after_the_fixed_package_is_installed(system_gdbext, tmp_path):
    folder = shutil.copytree(built("slurm-14.03.5/slurmctld").parent, tmp_path / "sbin")
    with Sample(folder / "slurmctld", "stepless") as sample:
        shutil.rmtree(folder)
        shutil.copytree(built("slurm-21.08.8/slurmctld").parent, folder)
        with Running(system_gdbext, "slurm-guard", "--repair", pid=sample.pid) as guard:
            guard.wait_to_say("watching")
            sample.ask(f"end {STEPLESS}")
            assert guard.interrupt().summary["repairs"] == 1
