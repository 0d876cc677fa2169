"""leak-trace: the right stacks, with the right fates. The samples' source is the truth."""

import re
import shutil
import subprocess

import pytest

from tests.support.processes import status_field
from tests.support.running import Running, assert_left_alone
from tests.support.samples import Sample, built
from tests.support.slurm_lab import SlurmLab
from tests.support.tools import ROOT

QUICKLY = ("--for", "100s", "--max-overhead", "100", "--wait", "0.1s")


@pytest.fixture(params=["probes", "breakpoints"])
def quickly(request):
    """The options, for each method."""
    if request.param == "probes":
        request.getfixturevalue("probes")
    return (*QUICKLY, "--method", request.param)


def functions(row):
    return [frame["function"] for frame in row["frames"]]


def fates(result, function):
    """Those that any sample from a stack through this function had."""
    rows = [row for row in result.tables["stacks"] if function in functions(row)]
    return {fate for fate in ("lost", "held", "freed") if any(row[fate] for row in rows)}


def leaking_controller():
    return Sample("slurm-2.2.4/slurmctld", "leak", "copies=300", "backfill=20")


def test_the_2_2_leak_is_traced_to_dup_node_usage(system_gdbext, quickly):
    with leaking_controller() as sample:
        result = system_gdbext("leak-trace", "node_usage", "--count", 60, *quickly, "-p", sample.pid)
        assert_left_alone(sample.pid)
    assert (result.codes, result.unchecked_codes) == ({"leak-site"}, set())
    assert "_dup_node_usage" in result.finding("leak-site")["message"]
    assert all("_dup_node_usage" in functions(row) for row in result.tables["stacks"] if row["lost"])
    summary = result.summary
    assert (summary["ended_by"], summary["sampled"]) == ("count", 60)
    assert summary["lost"] + summary["held"] + summary["freed"] == 60
    assert ("kill -9" in result.stderr) == (summary["method"] == "breakpoints") and summary[
        "method"
    ] in quickly
    # One leak, made at several lines, is one site.
    assert [row["lost"] for row in result.tables["sites"] if row["lost"]] == [summary["lost"]]
    assert len(result.finding("leak-site")["stacks"]) > 1


def test_a_child_that_shares_the_heap_is_followed_and_a_forked_one_is_not(system_gdbext, quickly):
    with Sample("heap/sharing") as sample:
        result = system_gdbext("leak-trace", *quickly, "--for", "2s", "-p", sample.pid)
        assert_left_alone(sample.pid)  # it ends if a child fails
    if result.summary["method"] == "probes":
        assert "lose_in_shared_child" in result.finding("leak-site")["message"]
        assert not fates(result, "lose_in_forked_child") and not result.summary["lost_events"]
    else:
        assert (
            "children that share its heap" in result.unchecked[0]["advice"]
            and "leak-site" not in result.codes
        )


def test_inside_gdb_the_largest_leak_is_traced_and_shown(gdbext):
    with leaking_controller() as sample:
        command = f"leak-trace --count 30 {' '.join(QUICKLY)}"
        done = gdbext.batch(command, "info breakpoints", "p $_gdbext_status", target=("-p", sample.pid))
        assert_left_alone(sample.pid)
    assert re.search(r"Site 1\n(  .*\n)*  _dup_node_usage +select.c:\d+", done.stdout), done.stderr
    assert "Overhead: " in done.stdout and "No breakpoints" in done.stdout and "$1 = 1" in done.stdout


@pytest.mark.parametrize("program", ["busy", "busy-32"])
def test_a_block_that_was_freed_is_not_blamed_for_the_next_at_its_address(system_gdbext, quickly, program):
    with Sample(program, "lose", "keep", "workers=3", "spawn") as sample:
        result = system_gdbext("leak-trace", "--count", 120, *quickly, "-p", sample.pid)
        sample.ask("count")
        assert sample.truth["children"] and not sample.truth["failed_children"]
    assert "lost" not in fates(result, "borrow_record") and "freed" in fates(result, "borrow_record")
    assert fates(result, "keep_record") == {"held"}
    assert "freed" not in fates(result, "lose_record")
    (finding,) = result.findings
    assert "new_record < lose_record < serve" in finding["message"]
    file, line = finding["source"].split(":")
    assert "malloc(" in (ROOT / "targets/control" / file).read_text().splitlines()[int(line) - 1]


def test_memory_that_grows_but_is_held_is_traced_by_its_owner(system_gdbext, quickly):
    with Sample("busy", "keep") as sample:
        result = system_gdbext("leak-trace", "history", "--count", 20, *quickly, "-p", sample.pid)
    assert result.status == "clean"
    assert "keep_record" in result.finding("holding-site")["message"]
    assert result.finding("holding-site")["owner"].startswith("history")


def test_every_allocating_function_is_sampled_and_keeps_its_promises(system_gdbext, quickly):
    with Sample("busy", "variety") as sample:
        result = system_gdbext("leak-trace", "--size", 200, "--count", 40, *quickly, "-p", sample.pid)
        sample.ask("count")
    lines = {row["source"] for row in result.tables["stacks"] if row["lost"]}
    assert len(lines) == 4 and fates(result, "lose_variety") <= {"lost", "held"}


def test_a_stripped_daemon_gets_offsets_that_addr2line_resolves(system_gdbext, quickly, tmp_path):
    subprocess.run(["strip", "-o", tmp_path / "busy", built("busy")], check=True)
    with Sample(tmp_path / "busy", "lose") as sample:
        result = system_gdbext("leak-trace", "--count", 20, *quickly, "-p", sample.pid)
    caller = result.tables["stacks"][0]["frames"][1]
    assert (caller["function"], caller["module"]) == (None, "busy")
    resolved = subprocess.check_output(["addr2line", "-fe", built("busy"), caller["offset"]], text=True)
    assert resolved.startswith("lose_record")


def test_a_healthy_daemon_is_clean(system_gdbext):
    with Sample("busy") as sample:
        untraced = system_gdbext("leak-trace", "-p", sample.pid)
        traced = system_gdbext("leak-trace", "--size", 200, "--count", 10, *QUICKLY, "-p", sample.pid)
    assert (untraced.status, untraced.summary["calls"], untraced.stderr) == ("clean", 0, "")
    assert traced.status == "clean" and traced.summary["lost"] == 0 < traced.summary["freed"]


def test_a_leak_that_does_not_grow_meanwhile_is_not_called_clean(system_gdbext):
    with Sample("slurm-2.2.4/slurmctld", "leak", "copies=300") as sample:
        result = system_gdbext("leak-trace", "--for", "0.2s", "-p", sample.pid)
    assert (result.status, result.unchecked_codes) == ("incomplete", {"group-not-caught"})


def test_it_backs_off_from_a_daemon_that_does_nothing_but_allocate(system_gdbext):
    with Sample("busy", "lose", "workers=1", "pause=0") as sample:
        result = system_gdbext(
            "leak-trace", "--for", "1s", "--wait", "0.01s", "--method", "breakpoints", "-p", sample.pid
        )
        sample.ask("count")
    assert result.summary["overhead"] > 0
    assert result.summary["calls"] < sample.truth["rounds"] / 100
    assert result.summary["watched_seconds"] < result.summary["traced_seconds"]


def test_it_gives_up_on_a_daemon_that_does_nothing_but_fork(system_gdbext):
    limits = ("--for", "3s", "--max-overhead", 1, "--wait", "0.01s", "--method", "breakpoints")
    with Sample("busy", "lose", "forkers=2") as sample:
        result = system_gdbext("leak-trace", *limits, "-p", sample.pid)
        sample.ask("count")
        assert_left_alone(sample.pid)
    assert "too-slow" in result.unchecked_codes
    assert sample.truth["children"] and not sample.truth["failed_children"]


def test_slots_of_a_pool_are_not_looked_for_in_malloc(system_gdbext):
    """Up to 19.05, a list's nodes are cut from blocks of 128."""
    group = "node of a list of struct job_record"
    with Sample("slurm-2.2.4/slurmctld") as sample:
        result = system_gdbext("leak-trace", group, *QUICKLY, "-p", sample.pid)
        assert_left_alone(sample.pid)
    (gap,) = result.unchecked
    assert gap["code"] == "group-in-pool" and group in gap["message"]
    assert (result.status, result.summary["traced_seconds"]) == ("incomplete", 0)


@pytest.mark.parametrize(
    "command, ended_by, codes",
    [("exit", "exited", set()), ("exec", "replaced", set()), ("crash", "died", {"daemon-died"})],
)
def test_a_daemon_that_leaves_ends_the_trace(system_gdbext, quickly, command, ended_by, codes):
    with (
        Sample("busy", "lose") as sample,
        Running(system_gdbext, "leak-trace", *quickly, pid=sample.pid) as trace,
    ):
        trace.wait_for_breakpoints(sample.pid)
        sample.send(command)
        result = trace.result()
        if command == "exec":
            sample.ask("count")
            assert_left_alone(sample.pid)
    assert (result.summary["ended_by"], result.codes) == (ended_by, codes)
    assert result.unchecked_codes == {"fates-unknown"}


@pytest.mark.parametrize(
    "arguments, words",
    [
        (["nonsense"], "no group of blocks is called `nonsense`; lost are `"),
        (["0x10"], "not in a heap block"),
        (["record", "--size", "8"], "not both"),
        (["--max-overhead", "0"], "from 1 to 100"),
    ],
)
def test_wrong_usage_is_explained(system_gdbext, arguments, words):
    with Sample("busy", "lose") as sample:
        done = system_gdbext.run("leak-trace", *arguments, "-p", sample.pid)
        assert_left_alone(sample.pid)
    assert (done.returncode, done.stdout) == (2, "") and words in done.stderr


def test_a_real_controller_serves_its_clients_and_shows_who_makes_job_records(gdbext, tmp_path):
    with SlurmLab(tmp_path, nodes=2, slurmd=False) as lab:
        jobs = [lab.submit("--hold")]
        with Running(gdbext, "leak-trace", "struct job_record", *QUICKLY, pid=lab.pid) as trace:
            trace.wait_for_breakpoints(lab.pid)
            jobs += [lab.submit("--hold") for _ in range(3)]
            result = trace.interrupt()
        assert_left_alone(lab.pid)
        assert sorted(map(int, lab.run("squeue", "-h", "-o", "%i").split())) == jobs
    first = result.tables["stacks"][0]
    assert "_slurm_rpc_submit_batch_job" in functions(first)
    assert (first["held"], first["owner"]) == (3, "job_list[*]")
    assert result.status == "clean"


def test_a_daemon_whose_files_an_upgrade_has_replaced(gdbext, tmp_path):
    folder = shutil.copytree(built("slurm-2.2.4/slurmctld").parent, tmp_path / "sbin")
    with Sample(folder / "slurmctld", "leak", "copies=300", "backfill=20") as sample:
        shutil.rmtree(folder)
        shutil.copytree(built("slurm-21.08.8/slurmctld").parent, folder)
        result = gdbext("leak-trace", "--count", 30, *QUICKLY, "-p", sample.pid)
        assert status_field(sample.pid, "TracerPid") == "0"
        sample.ask("copies 1")
    assert "_dup_node_usage" in result.finding("leak-site")["message"] and not result.unchecked
