"""`leak-diff` on running programs and their cores."""

import json
import os
import shutil

import pytest

from tests.support.samples import Sample, gcore
from tests.support.slurm_lab import SlurmLab
from tests.support.subject import install, subject
from tests.support.tools import pack

# What malloc makes of the sample's requests for 3000 and 1008 bytes.
LOST_BLOCK, CACHE_ENTRY = 3000, 1016


def snapshot(gdbext, pid, path):
    assert gdbext.run("snapshot", "-p", pid, "-o", path).returncode == 0
    return path


def grow(sample):
    sample.ask("lose 100")
    sample.ask("cache 500")


def assert_shows_the_growth(tables):
    leak, cache = (
        next(row for row in tables["owners"] if row["state"] == s) for s in ("leaked", "reachable")
    )
    # A stale register may keep the last lost block.
    assert leak["blocks_change"] in (99, 100)
    assert leak["bytes_change"] == leak["blocks_change"] * LOST_BLOCK
    assert (cache["name"], cache["bytes_change"]) == ("cache", 500 * CACHE_ENTRY)
    assert (tables["types"][0]["name"], tables["types"][0]["blocks_change"]) == ("struct cache_entry", 500)


@pytest.fixture(scope="module")
def cores(system_gdbext, tmp_path_factory):
    """Two snapshots of one run, before and after it grew."""
    folder = tmp_path_factory.mktemp("corés")
    with Sample(install(folder / "sbin")) as sample:
        snapshot(system_gdbext, sample.pid, folder / "old")
        grow(sample)
        snapshot(system_gdbext, sample.pid, folder / "new")
    return folder


def test_a_live_daemon_against_its_snapshot(gdbext, tmp_path):
    with subject() as sample:
        sample.ask("lose 50")
        old = snapshot(gdbext, sample.pid, tmp_path / "-an öld one")
        grow(sample)
        result = gdbext("leak-diff", old, "-p", sample.pid, env={"LC_ALL": "C"})
    assert result.codes == {"leak-growing"}
    assert result.summary["change"]["used_bytes"] == 100 * LOST_BLOCK + 500 * CACHE_ENTRY
    cache = result.tables["owners"][0]
    assert (cache["name"], cache["bytes_change"]) == ("cache", 500 * CACHE_ENTRY)
    assert cache["bytes_per_hour"] == pytest.approx(
        cache["bytes_change"] * 3600 / result.summary["elapsed_seconds"], 0.05
    )


def test_inside_gdb_on_a_host_with_memory_for_one_core_at_a_time(gdbext, cores):
    done = gdbext.batch(
        "python from gdbext.linux import memory_budget; memory_budget.fits = lambda size: False",
        f"leak-diff --json '{cores / 'old'}'",
        target=(cores / "sbin/subject", cores / "new"),
    )
    assert_shows_the_growth(json.loads(done.stdout.splitlines()[-1])["tables"])


def test_plain_compressed_cores_go_by_their_files_times_and_share_a_moved_program(system_gdbext, tmp_path):
    with Sample(install(tmp_path / "sbin")) as sample:
        old = gcore(sample.pid, tmp_path / "old")
        grow(sample)
        new = gcore(sample.pid, tmp_path / "new")
    program = shutil.move(tmp_path / "sbin", tmp_path / "moved") / "subject"
    for core, written_at in ((old, 10**9), (new, 10**9 + 7200)):
        core.write_bytes(pack("zstd", core.read_bytes()))
        os.utime(core, (written_at, written_at))
    result = system_gdbext("leak-diff", old, "-c", new, "-e", program)
    assert_shows_the_growth(result.tables)
    assert (result.summary["elapsed_seconds"], result.summary["same_run"]) == (7200, True)
    assert result.tables["owners"][0]["bytes_per_hour"] == 250 * CACHE_ENTRY
    assert result.finding("time-from-file")


def test_a_core_against_itself_is_clean(system_gdbext, cores):
    result = system_gdbext("leak-diff", cores / "new", "-c", cores / "new", "--interval", "1h")
    assert {row["change"] for row in result.tables.pop("resources")} == {0}
    assert (result.status, result.findings, result.tables) == ("clean", [], {"owners": [], "types": []})
    assert result.summary["per_hour"]["leaked_bytes"] == 0


def test_two_runs_have_no_rate(system_gdbext, cores):
    with Sample(cores / "sbin/subject") as sample:
        result = system_gdbext("leak-diff", cores / "new", "-p", sample.pid)
    assert result.finding("different-runs")
    assert {row["bytes_per_hour"] for row in result.tables["owners"]} == {None}


def test_what_cannot_be_compared_is_refused(system_gdbext, cores, tmp_path):
    def refusal(old, *target):
        done = system_gdbext.run("leak-diff", old, *target)
        assert (done.returncode, done.stdout) == (2, "")
        return done.stderr

    (tmp_path / "text").write_text("not a core")
    assert "is the newer of the two" in refusal(cores / "new", "-c", cores / "old")
    assert "not a file that you can read" in refusal(tmp_path / "missing", "-c", cores / "new")
    assert f"{tmp_path}/text is not" in refusal(tmp_path / "text", "-c", cores / "new")
    with subject(build="upgraded") as upgraded, Sample("slurm-2.2.4/slurmctld") as other:
        assert "another build of subject" in refusal(cores / "old", "-p", upgraded.pid)
        assert "a different program" in refusal(cores / "old", "-p", other.pid)


def test_a_truncated_old_core_is_never_clean(system_gdbext, cores, tmp_path):
    whole = (cores / "new").read_bytes()
    (tmp_path / "cut").write_bytes(whole[: len(whole) - 100_000])
    result = system_gdbext("leak-diff", tmp_path / "cut", "-c", cores / "new")
    assert (result.status, "core-truncated" in result.unchecked_codes) == ("incomplete", True)
    assert all(str(tmp_path / "cut") in gap["message"] for gap in result.unchecked)


def test_the_leak_of_slurm_2_2(system_gdbext, tmp_path):
    with Sample("slurm-2.2.4/slurmctld", "leak", "copies=50") as sample:
        old, lost = snapshot(system_gdbext, sample.pid, tmp_path / "old"), sample.truth["bytes_lost"]
        sample.ask("copies 500")
        result = system_gdbext("leak-diff", old, "-p", sample.pid)
    assert result.codes == {"leak-growing"}
    assert result.summary["change"]["jobs"] == 0
    # Its own count includes malloc's headers.
    assert 0.8 < result.summary["change"]["leaked_bytes"] / (sample.truth["bytes_lost"] - lost) <= 1


def test_a_real_controller_that_takes_on_jobs_is_not_leaking(system_gdbext, tmp_path):
    with SlurmLab(tmp_path / "lab", slurmd=False) as lab:
        old = snapshot(system_gdbext, lab.pid, tmp_path / "old")
        lab.hold_many_jobs(3000)
        result = system_gdbext("leak-diff", old, "-p", lab.pid)
    assert result.status == "clean", result
    assert result.summary["change"]["jobs"] == 3000
    assert (
        result.finding("growth-follows-load")["bytes_change"] > 0.8 * result.summary["change"]["used_bytes"]
    )


def test_a_daemon_whose_files_an_upgrade_replaced(system_gdbext, tmp_path):
    with Sample(install(tmp_path / "sbin")) as sample:
        old = snapshot(system_gdbext, sample.pid, tmp_path / "old")
        install(tmp_path / "sbin", "upgraded")
        grow(sample)
        result = system_gdbext("leak-diff", old, "-p", sample.pid)
    assert_shows_the_growth(result.tables)
    assert result.unchecked_codes <= {"library-mismatch"}
