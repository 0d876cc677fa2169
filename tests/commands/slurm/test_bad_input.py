"""Wrong targets and damaged controllers: one clear message, and the rows that could be read."""

import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.samples import Sample, allow_cores, build_id, built, core_in


@pytest.mark.parametrize(
    ("fault", "code", "jobs"),
    [
        ("cycle", "list-cycle", 6),
        ("dangling", "list-dangling", 2),
        ("freed_job", "job-dangling", 5),
        ("wild_bitmap", "bad-pointer", 6),
        ("absurd_node_count", "absurd-count", 6),
    ],
)
@pytest.mark.parametrize("release", ["2.2.4", "24.11.5"])
def test_damage_is_one_finding_with_the_rows_kept(system_gdbext, controller, release, fault, code, jobs):
    result = system_gdbext("slurm-jobs", "-p", controller(release, fault).pid)
    assert [finding["code"] for finding in result.findings] == [code]
    assert result.findings[0]["address"].startswith("0x")
    assert len(result.tables["jobs"]) == jobs


@pytest.mark.parametrize("release", ["2.2.4", "14.03.5", "24.11.5"])
def test_a_writer_makes_results_provisional(system_gdbext, controller, release):
    assert not system_gdbext("slurm-nodes", "-p", controller(release).pid).summary["provisional"]
    result = system_gdbext("slurm-nodes", "-p", controller(release, "locked").pid)
    assert result.summary["provisional"]
    assert "holds the job and node write locks" in result.finding("provisional")["message"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("slurm-jobs 999", "holds no job 999"),
        ("slurm-jobs x1", "not a job id"),
        ("slurm-jobs --state nope", "`nope` is not a state"),
        ("slurm-nodes --node n[1-", "not a list of nodes"),
        ("slurm-nodes --node n[1-9999999999]", "more than 1,000,000 nodes"),
        ("slurm-nodes --node gpu1", "no node gpu1"),
        ("slurm-nodes --partition nope", "It has main, debug"),
        ("slurm-bitmap job_list", "not a bitmap"),
        ("slurm-bitmap 800", "no live bitmap at 0x320"),
        ("slurm-bitmap no_such_thing", "cannot evaluate"),
        ("slurm-bitmap node_record_count=1", "could change the daemon"),
        ("slurm-bitmap bit_alloc(3)", "could change the daemon"),
    ],
)
def test_wrong_usage(system_gdbext, controller, arguments, words):
    done = system_gdbext.run(*arguments.split(), "-p", controller("24.11.5").pid)
    assert (done.returncode, done.stdout) == (2, "")
    assert words in done.stderr
    assert len(done.stderr.splitlines()) == 1


def test_an_address_of_the_user_s_that_is_not_mapped_is_not_held_against_the_daemon(
    system_gdbext, controller
):
    result = system_gdbext("slurm-bitmap", "*(bitstr_t **)0x1008", "-p", controller("24.11.5").pid)
    (gap,) = result.unchecked
    assert (result.status, gap["code"]) == ("incomplete", "unreadable-memory") and "0x1008" in gap["message"]


def test_memory_that_the_kernel_left_out_of_a_core_is_not_held_against_the_daemon(system_gdbext, tmp_path):
    with Sample("slurm-14.03.5/slurmctld", cwd=tmp_path, preexec_fn=allow_cores) as sample:
        Path(f"/proc/{sample.pid}/coredump_filter").write_text("0x14")  # files, but no anonymous memory
        sample.process.send_signal(signal.SIGABRT)
        sample.process.wait(60)
    result = system_gdbext("slurm-jobs", "-c", core_in(tmp_path))
    assert (result.status, result.unchecked_codes) == ("incomplete", {"memory-not-captured"})
    assert all("coredump_filter" in gap["advice"] for gap in result.unchecked)


def test_the_wrong_daemon(system_gdbext):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as cat:
        done = system_gdbext.run("slurm-jobs", "-p", cat.pid)
    assert done.returncode == 2
    assert "this is cat, not slurmctld" in done.stderr


def test_a_core_that_does_not_match_its_program(gdbext, controller, core_of):
    done = gdbext.run(
        "slurm-jobs", "-c", core_of(controller("14.03.5")), "-e", built("slurm-14.03.6/slurmctld")
    )
    assert (done.returncode, done.stdout) == (2, "")
    assert "is not the program that the core ran" in done.stderr


def test_a_stripped_controller_names_what_is_missing(gdbext, tmp_path):
    folder = shutil.copytree(built("slurm-24.11.5/slurmctld").parent, tmp_path / "slurm")
    program = folder / "slurmctld"
    subprocess.run(["objcopy", "--only-keep-debug", program, tmp_path / "slurmctld.debug"], check=True)
    subprocess.run(["strip", *folder.iterdir()], check=True)
    subprocess.run(["objcopy", "--add-gnu-debuglink", tmp_path / "slurmctld.debug", program], check=True)
    with Sample(program) as sample:
        result = gdbext("slurm-jobs", "-p", sample.pid)
        (gap,) = result.unchecked
        assert result.code == 3
        assert build_id(program) in gap["message"]
        assert "slurmctld-dbgsym" in gap["advice"] and "debuginfod" in gap["advice"]

        (tmp_path / "slurmctld.debug").rename(folder / "slurmctld.debug")
        assert len(gdbext("slurm-jobs", "-p", sample.pid).tables["jobs"]) == 6


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_a_hostile_job_name_stays_text(gdbext, controller, locale):
    pid = controller("24.11.5", "hostile_name").pid
    text = gdbext.run("slurm-jobs", "-p", pid, env={"LC_ALL": locale}).stdout
    assert "\x1b" not in text
    assert "\\x1b[2J<b>caf" in text and "\\xff\\n$(x)" in text
    assert gdbext("slurm-jobs", 101, "-p", pid).tables["jobs"][0]["name"] == "\x1b[2J<b>café\\xff\n$(x)"
