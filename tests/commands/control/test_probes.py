"""leak-trace with the kernel's probes. tests/commands/control/test_trace.py has what both methods share."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import pytest

from gdbext.linux.tracefs import Tracefs
from gdbext.tracing.probes.host import hazard
from tests.support import processes, slurm_load
from tests.support.launcher import PATIENCE
from tests.support.processes import status_field
from tests.support.running import Running, assert_left_alone, changed_code
from tests.support.samples import Sample, built
from tests.support.slurm_lab import STRIPPED
from tests.support.tools import wait_for

pytestmark = pytest.mark.usefixtures("probes")
BRIEFLY = ("--for", "1s", "--wait", "0.1s")


def rows_through(result, function):
    return [
        row for row in result.tables["stacks"] if function in (each["function"] for each in row["frames"])
    ]


def test_it_neither_attaches_nor_pads_a_block(gdbext):
    with Sample("busy", "lose", "spawn") as sample:
        with Running(
            gdbext, "leak-trace", "--for", "1.5s", "--wait", "0.1s", "--max-overhead", 100, pid=sample.pid
        ) as trace:
            assert trace.wait_for_breakpoints(sample.pid) == 0
            result = trace.result()
        assert_left_alone(sample.pid)
        sample.ask("count")
        assert sample.truth["children"] and not sample.truth["failed_children"]
        (lost,) = gdbext("leak-scan", "-p", sample.pid).tables["groups"]
    assert lost["bytes"] == 200 * lost["blocks"]
    assert (result.summary["method"], result.summary["windows"], result.summary["lost_events"]) == (
        "probes",
        1,
        0,
    )
    assert "kill -9" not in result.stderr and result.codes == {"leak-site"}
    # Each round borrows a record in its own thread and in a new one, and loses another.
    counts = [
        sum(row["calls"] for row in rows_through(result, name)) for name in ("borrow_record", "lose_record")
    ]
    assert abs(counts[0] - 2 * counts[1]) <= 3 < counts[1]


def test_between_windows_an_address_is_never_blamed_on_its_last_user(system_gdbext):
    """Each lost record takes the address of a borrowed one, also while no probe is in."""

    def has_rested():
        """It has no need to while other processes leave the daemon little CPU time."""
        limits = ("--for", "4s", "--wait", "0.1s", "--max-overhead", 15)
        result = system_gdbext("leak-trace", *limits, "-p", sample.pid)
        summary = result.summary
        assert not any(row["lost"] for row in rows_through(result, "borrow_record"))
        assert not any(row["freed"] for row in rows_through(result, "lose_record"))
        assert summary["lost"] + summary["held"] + summary["freed"] == summary["sampled"]
        return summary["lost"] and summary["watched_seconds"] < 0.8 * summary["traced_seconds"]

    with Sample("busy", "lose", "churn") as sample:
        wait_for(has_rested, "a trace that finds the leak and rests", PATIENCE)


def go_round(sample):
    sample.ask("count")
    enough = sample.truth["rounds"] + 60_000
    wait_for(lambda: sample.ask("count") or sample.truth["rounds"] > enough, "more than the rings hold")


def test_events_that_are_lost_are_counted_and_their_blocks_left_out(system_gdbext):
    with (
        Sample("busy", "lose", "workers=1", "pause=0") as sample,
        Running(system_gdbext, "leak-trace", "--for", "100s", "--max-overhead", 100, pid=sample.pid) as trace,
    ):
        trace.wait_for_breakpoints(sample.pid)
        (gdb,) = processes.named(processes.marked(trace.mark), "gdb")
        wait_for(lambda: "perf_event" in Path(f"/proc/{gdb}/maps").read_text(), "the rings")
        go_round(sample)
        os.kill(gdb, signal.SIGSTOP)
        go_round(sample)
        os.kill(gdb, signal.SIGCONT)
        result = trace.interrupt()
    assert result.finding("events-lost")["count"] == result.summary["lost_events"] > 40_000
    assert result.summary["unsure"] and not any(row["lost"] for row in rows_through(result, "borrow_record"))


@contextlib.contextmanager
def anothers_probe(tracefs):
    name = f"gdbext_of_another/test_{os.getpid()}"
    tracefs._tell(f"p:{name} {built('busy')}:0x1000")
    try:
        yield name
    finally:
        tracefs._tell(f"-:{name}")


def test_the_next_run_removes_what_a_killed_one_left_and_nothing_else(system_gdbext):
    line = ("leak-trace", "--for", "100s")
    with Sample("busy", "lose", "spawn") as sample, Sample("busy", "lose") as other, Tracefs() as tracefs:
        with anothers_probe(tracefs) as theirs, Running(system_gdbext, *line, pid=other.pid) as living:
            living.wait_for_breakpoints(other.pid)
            with Running(system_gdbext, *line, pid=sample.pid) as killed:
                killed.wait_for_breakpoints(sample.pid)
                (gdb,), (its_gdb,) = (
                    processes.named(processes.marked(each.mark), "gdb") for each in (killed, living)
                )
                assert f"_{gdb}_" in tracefs._read("uprobe_events")
                for pid in processes.marked(killed.mark):
                    os.kill(pid, signal.SIGKILL)
                wait_for(
                    lambda: not processes.marked(killed.mark) and not changed_code(sample.pid),
                    "the probes to go",
                )
            assert system_gdbext("leak-trace", *BRIEFLY, "-p", sample.pid).codes == {"leak-site"}
            left = tracefs._read("uprobe_events")
            assert (f"_{gdb}_" in left, f"_{its_gdb}_" in left, theirs in left) == (False, True, True)
            assert living.interrupt().codes == {"leak-site"}
        assert f"_{its_gdb}_" not in tracefs._read("uprobe_events")
        sample.ask("count")
        assert not sample.truth["failed_children"]


def test_without_the_right_it_says_why_and_uses_breakpoints(system_gdbext):
    def run(*arguments):
        line = [
            "setpriv",
            "--bounding-set=-sys_admin,-perfmon",
            *system_gdbext.command_line(*arguments, "-p", sample.pid),
        ]
        return subprocess.run(line, env=system_gdbext.environment(), capture_output=True, text=True)

    with Sample("busy", "lose") as sample:
        assert "will use the kernel's probes" in system_gdbext.run("doctor", "-p", sample.pid).stdout
        assert "[no-probes]" in run("doctor").stdout
        done, refused = run("leak-trace", "--json", *BRIEFLY), run("leak-trace", "--method", "probes")
        assert status_field(sample.pid, "TracerPid") == "0"
    assert '"method": "breakpoints"' in done.stdout and '"leak-site"' in done.stdout
    assert "only root may use kernel probes" in done.stderr
    assert refused.returncode == 2 and "cannot use probes" in refused.stderr


@pytest.mark.parametrize(
    ("release", "is_filtered", "has_shadow_stack", "word"),
    [
        ("6.11.0-9-generic", True, False, "seccomp"),
        ("6.14.0", True, False, ""),
        ("6.12.5", False, True, ""),
        ("6.8.0", True, False, ""),
        ("6.8.0", False, True, "shadow stack"),
    ],
)
def test_kernels_whose_return_probes_can_end_a_daemon_are_known(release, is_filtered, has_shadow_stack, word):
    found = hazard(release, is_filtered, has_shadow_stack)
    assert word in found and bool(found) == bool(word)


def test_a_slow_leak_of_a_busy_stripped_controller_is_traced_to_its_line(system_gdbext, tmp_path):
    with slurm_load.leaking_under_load(tmp_path, STRIPPED) as clients:
        pid = clients.lab.pid
        wait_for(lambda: system_gdbext("leak-scan", "-p", pid).summary["leaked_blocks"] > 1, "the leak")
        result = system_gdbext("leak-trace", "--for", "8s", "--wait", "0.1s", "--max-overhead", 60, "-p", pid)
        assert clients.lab.succeeds("sinfo")
    (finding,) = (each for each in result.findings if each["code"] == "leak-site")
    assert (finding["source"], finding["function"]) == (slurm_load.LEAK_AT, "remember_submission")
    assert result.summary["calls"] > 1000 * result.summary["lost"]


def test_probes_on_a_busy_neighbour_do_not_use_up_a_quiet_daemons_limit(system_gdbext):
    with (
        Sample("busy", "lose") as quiet,
        Sample("busy", "lose", "workers=1", "pause=0") as busy,
        Running(system_gdbext, "leak-trace", "--size", 5000, "--max-overhead", 100, pid=busy.pid) as other,
    ):
        other.wait_for_breakpoints(busy.pid)
        result = system_gdbext("leak-trace", "--for", "2s", "--wait", "0.1s", "-p", quiet.pid)
        other.interrupt()
    assert result.codes == {"leak-site"}
    assert result.summary["watched_seconds"] > 1.5
