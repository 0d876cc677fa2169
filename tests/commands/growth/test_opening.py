"""From `-p` and `-c` to a target: the default snapshot, compressed cores, and awkward hosts."""

import json
import os
import shutil
import signal
import subprocess

import pytest

from gdbext.base.errors import UsageError
from gdbext.linux import processes, procfs
from tests.support.launcher import Result
from tests.support.samples import Sample, built
from tests.support.subject import assert_runs_on, held_threads, install, subject
from tests.support.tools import pack, wait_for


def controller(program="slurm-2.2.4/slurmctld", **popen):
    sample = Sample(program, "leak", **popen)
    sample.ask("copies 3")
    return sample


def copy_of_controller(folder):
    return shutil.copytree(built("slurm-2.2.4/slurmctld").parent, folder) / "slurmctld"


def read(gdbext, *arguments, **settings):
    return gdbext("leak-walk", "node_usage", *arguments, **settings)


def test_reading_takes_a_snapshot_unless_told_to_attach(gdbext, tmp_path):
    with controller() as sample:
        copied = read(gdbext, "-p", sample.pid, env={"TMPDIR": str(tmp_path)})
        attached = read(gdbext, "-p", sample.pid, "--attach")
        assert not held_threads(sample.pid)
    assert copied.summary["orphans"] == attached.summary["orphans"] == sample.truth["orphans"]
    assert copied.record["target"]["pause_seconds"] > 0
    later = {"pause_seconds": None, "taken_at": pytest.approx(copied.record["target"]["taken_at"], abs=60)}
    assert {**copied.record["target"], **later} == attached.record["target"]
    assert not os.listdir(tmp_path)


def test_the_daemon_runs_during_the_analysis_and_a_kill_leaves_no_file(system_gdbext, tmp_path):
    slow_gdb, scratch = tmp_path / "gdb", tmp_path / "scratch"
    slow_gdb.write_text(f"#!/bin/sh\ntouch '{tmp_path}/started'\nexec sleep 600\n")
    slow_gdb.chmod(0o755)
    scratch.mkdir()
    # Its holes exceed the memory of any host that runs the tests, so the copy goes to disk.
    with subject("sparse=200000") as sample:
        launcher = subprocess.Popen(
            system_gdbext.command_line(
                "slurm-jobs", "-p", sample.pid, "--gdb", slow_gdb, "--max-pause", "1m"
            ),
            env=system_gdbext.environment(TMPDIR=str(scratch)),
            start_new_session=True,
        )
        try:
            wait_for((tmp_path / "started").exists, "gdb to start")
            held = [
                os.readlink(f"/proc/{launcher.pid}/fd/{fd}") for fd in procfs.numbered(launcher.pid, "fd")
            ]
            assert_runs_on(sample)
        finally:
            os.killpg(launcher.pid, signal.SIGKILL)
            launcher.wait()
    assert any(path.startswith(str(scratch)) for path in held)
    assert not os.listdir(scratch)


def test_after_an_upgrade_the_running_build_is_read(gdbext, tmp_path):
    program = copy_of_controller(tmp_path / "sbin")
    with controller(program) as sample:
        install(tmp_path / "new").rename(program)
        (tmp_path / "new/libparked.so").rename(program.with_name("select_cons_res.so"))
        result = read(gdbext, "-p", sample.pid)
        attached = gdbext("slurm-jobs", "-p", sample.pid, "--attach")
    assert sorted(job["job_id"] for job in attached.tables["jobs"]) == list(range(101, 107))
    assert result.summary["orphans"] == sample.truth["orphans"]
    assert (result.record["target"]["executable"], result.unchecked) == (str(program), [])


def test_awkward_paths_and_a_compressed_core(gdbext, tmp_path):
    folder = tmp_path / 'l\'été 2026 "日本"'
    program, core, packed = copy_of_controller(folder), folder / "a côre", folder / "a côre.zst"
    env = {"LC_ALL": "C"}
    with controller(program) as sample:
        assert gdbext.run("snapshot", "-p", sample.pid, "-o", core, env=env).returncode == 0
    assert read(gdbext, "-c", core, env=env).summary["orphans"] == sample.truth["orphans"]
    packed.write_bytes(pack("zstd", core.read_bytes()))
    result = read(gdbext, "-c", packed, env=env)
    assert result.summary["orphans"] == sample.truth["orphans"]
    assert os.fsencode(result.record["target"]["core"]) == os.fsencode(packed)


def test_an_ordinary_user_reads_their_own_daemon_and_no_other(ordinary_user):
    program = copy_of_controller(ordinary_user.home / "sbin")
    with controller(program, **ordinary_user.popen) as sample:
        result = Result(ordinary_user.gdbext("leak-walk", "node_usage", "--json", "-p", sample.pid))
    assert result.summary["orphans"] == sample.truth["orphans"]
    with subject("undumpable") as other:
        for arguments in (["slurm-jobs"], ["slurm-jobs", "--attach"], ["snapshot", "-o", "core"]):
            done = ordinary_user.gdbext(*arguments, "-p", other.pid)
            assert done.returncode == 2
            assert f"not allowed to trace process {other.pid}" in done.stderr


def test_runs_at_once_all_succeed(system_gdbext):
    with controller() as sample:
        line = system_gdbext.command_line("leak-walk", "node_usage", "--json", "-p", sample.pid)
        runs = [
            subprocess.Popen(line, env=system_gdbext.environment(), stdout=subprocess.PIPE) for _ in range(3)
        ]
        outputs = [run.communicate()[0] for run in runs]
    assert [json.loads(output)["summary"]["orphans"] for output in outputs] == [sample.truth["orphans"]] * 3


def test_what_is_not_a_running_daemon_is_refused(system_gdbext):
    with subject() as sample:
        sample.process.kill()
        wait_for(lambda: len(procfs.thread_ids(sample.pid)) == 1 and sample.state() == "Z", "its death")
        refusals = {
            sample.pid: "has exited",
            0: "no running process",
            "9" * 30: "no process is called",
            "٣": "no process is called",
        }
        for pid, reason in refusals.items():
            done = system_gdbext.run("slurm-jobs", "-p", pid)
            assert (done.returncode, reason in done.stderr) == (2, True), done.stderr


def test_a_daemon_is_found_by_a_name_with_odd_letters(system_gdbext, tmp_path):
    program = install(tmp_path).rename(tmp_path / f"{os.getpid() % 1000:03}) ééééééééé")
    with Sample(program) as sample:
        result = system_gdbext("snapshot", "-p", program.name, "-o", tmp_path / "core")
    assert result.record["target"]["pid"] == sample.pid


def test_a_name_is_that_of_the_process_or_of_its_program(tmp_path):
    stem = f"a-long-daemon-{os.getpid()}"
    one, other = (install(tmp_path).rename(tmp_path / f"{stem}-{end}") for end in ("one", "other"))
    with Sample(one, "stuck") as first, Sample(other) as second:
        assert processes.find(one.name) == first.pid  # and not its child
        second.ask(f"rename r{os.getpid()}")
        assert processes.find(other.name) == processes.find(f"r{os.getpid()}") == second.pid
        assert processes.find(str(procfs.thread_ids(first.pid)[-1])) == first.pid
        with pytest.raises(UsageError, match=f"Did you mean {other.name}"):
            processes.find(f"{os.getpid()}-OTHER")
        with Sample(other) as third, pytest.raises(UsageError, match=f"several.*{third.pid}"):
            processes.find(other.name)
