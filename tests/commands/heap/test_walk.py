"""The walk against malloc's own counts, valgrind's, and the planted truth, on every glibc and kind of target."""

import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.planted_leaks import LEAKS, assert_finds_what_was_planted, planted, records_of
from tests.support.samples import allow_cores, built, gcore
from tests.support.tools import need

GLIBCS = ("2.17-64", "2.28-64", "2.31-64", "2.31-32", "2.41-64", "2.41-32")


def assert_agrees_with_mallinfo(summary, truth):
    assert summary["mmapped_blocks"] == truth["hblks"]
    assert summary["free_bytes"] - summary["cached_bytes"] == truth["fordblks"] - truth["fsmblks"]
    # malloc also counts the records of each arena, alignment, and what other code took with sbrk.
    assert 0 <= truth["arena"] + truth["hblkhd"] - summary["heap_bytes"] <= 2400 * summary["arenas"] + 16384


def check(gdbext, sample, target):
    scan, summary = records_of(gdbext, target, "leak-scan", "heap-summary")
    assert not scan["unchecked"]
    assert [finding["code"] for finding in scan["findings"]] == ["leak"] * bool(sample.truth["lost_blocks"])
    assert_finds_what_was_planted(scan["summary"], sample)
    assert_agrees_with_mallinfo(summary["summary"], sample.truth)
    assert sum(group["bytes"] for group in summary["tables"]["groups"]) == summary["summary"]["used_bytes"]
    return summary["summary"]


@pytest.mark.parametrize("build", ["64", "32", "stripped", "static", *(f"glibc-{each}" for each in GLIBCS)])
def test_counts_are_exact_on_every_glibc(system_gdbext, build, tmp_path):
    with planted(*LEAKS, "thread_bytes=1500000", build=build) as sample:
        summary = check(system_gdbext, sample, (sample.program, gcore(sample.pid, tmp_path / "core")))
    assert summary["arenas"] == 4
    # Seven of each of 64 sizes, in three threads.
    assert summary["cached_blocks"] >= (1 if "2.17" in build else 3 * 7 * 63)


@pytest.mark.parametrize("build", ["64", "32"])
def test_an_attached_process_is_read_alike(gdbext, build):
    with planted(*LEAKS, build=build) as sample:
        check(gdbext, sample, ("-p", sample.pid))


@pytest.mark.parametrize("build", ["64", "32"])
def test_a_healthy_process_is_clean(system_gdbext, build):
    with planted(build=build) as sample:
        scan = system_gdbext("leak-scan", "-p", sample.pid)
    assert (scan.status, scan.summary["leaked_blocks"], scan.tables["groups"]) == ("clean", 0, [])


@pytest.mark.parametrize("build", ["64", "32"])
@pytest.mark.parametrize("disturbance", ["sbrk", "fenced"])
def test_a_main_heap_in_pieces_is_found(system_gdbext, disturbance, build):
    with planted(*LEAKS, disturbance, build=build) as sample:
        check(system_gdbext, sample, ("-p", sample.pid))


def test_an_arena_of_several_heaps_is_found(system_gdbext):
    with planted(*LEAKS, "threads=1", "thread_bytes=70000000") as sample:
        assert check(system_gdbext, sample, ("-p", sample.pid))["used_bytes"] > 70_000_000


def test_a_cache_record_in_a_larger_chunk_is_recognised(system_gdbext):
    with planted("used_arena") as sample:
        assert check(system_gdbext, sample, ("-p", sample.pid))["cached_blocks"] >= 3 * 7 * 60


def test_counts_stay_exact_in_a_heap_too_varied_to_sort(system_gdbext):
    narrow = (
        "python from gdbext.heap.reach import marking; marking._MOST_EDGES, marking._MOST_LOST_EDGES = 10, 3"
    )
    with planted(*LEAKS) as sample:
        (scan,) = records_of(system_gdbext, ("-p", sample.pid), "leak-scan", first=[narrow])
    assert_finds_what_was_planted(scan["summary"], sample)
    assert "(too varied to sort)" in {group["name"] for group in scan["tables"]["groups"]}


def test_each_allocation_adds_one_block(system_gdbext):
    with planted() as sample:
        before = system_gdbext("leak-scan", "-p", sample.pid).summary
        sample.ask("grow 500")
        after = system_gdbext("leak-scan", "-p", sample.pid).summary
    assert after["used_blocks"] - before["used_blocks"] == 2 * 500


def test_the_python_twin_gives_the_same_report(system_gdbext, tmp_path):
    with planted(*LEAKS) as sample:
        core = gcore(sample.pid, tmp_path / "core")
    for command in ("leak-scan", "heap-owners"):
        twin = system_gdbext(command, "-c", core, env={"GDBEXT_KERNEL": "python"})
        assert twin.record == system_gdbext(command, "-c", core).record


@pytest.mark.parametrize("build", ["64", "32"])
def test_a_kernel_core_is_read_alike(system_gdbext, build, tmp_path):
    if Path("/proc/sys/kernel/core_pattern").read_text()[0] in "|/":
        pytest.skip("this kernel does not write cores to the working directory")
    with planted(*LEAKS, build=build, cwd=tmp_path, preexec_fn=allow_cores) as sample:
        sample.process.send_signal(signal.SIGABRT)
        sample.process.wait()
        check(system_gdbext, sample, (sample.program, next(tmp_path.iterdir())))


def test_a_core_without_its_program_still_gives_exact_counts(gdbext, tmp_path):
    program = Path(shutil.copy(built("heap/64/planted"), tmp_path))
    with planted(*LEAKS, program=program) as sample:
        core = gcore(sample.pid, tmp_path / "core")
    program.unlink()
    scan = gdbext("leak-scan", "-c", core)
    assert_finds_what_was_planted(scan.summary, sample)
    assert "block of 184 bytes" in {group["name"] for group in scan.tables["groups"]}


def test_valgrind_counts_the_same(system_gdbext):
    command = [need("valgrind"), "--leak-check=summary", "--run-libc-freeres=no", built("heap/64/planted")]
    log = subprocess.run([*command, *LEAKS, "exit"], capture_output=True, text=True).stderr

    def blocks(kind):
        return int(re.search(rf"{kind}: [\d,]+ bytes in ([\d,]+) blocks", log)[1].replace(",", ""))

    with planted(*LEAKS) as sample:
        scan = system_gdbext("leak-scan", "-p", sample.pid)
    assert sum(group["direct_blocks"] for group in scan.tables["groups"]) == blocks("definitely lost")
    assert sum(group["indirect_blocks"] for group in scan.tables["groups"]) == blocks("indirectly lost")
    # valgrind's malloc has no cache record for each of the three threads.
    assert scan.summary["used_blocks"] == blocks("in use at exit") + 3
