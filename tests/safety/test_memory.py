"""On a host short of memory, gdbext answers or refuses. The kernel kills nobody, and never the daemon."""

import contextlib
import os
import re
from pathlib import Path

import pytest

from gdbext.linux import cgroups, memory_budget
from tests.support.cgroups import MemoryCgroup, resident_bytes
from tests.support.processes import marked, status_field
from tests.support.running import Running, assert_left_alone, is_alive
from tests.support.samples import Sample
from tests.support.slurm_lab import SlurmLab
from tests.support.tools import wait_for

MB = 10**6
SLOW = {"timeout": 900}


@contextlib.contextmanager
def confined(headroom, program, *switches):
    """A sample in a cgroup with that many bytes to spare, or that share of what the sample uses."""
    with MemoryCgroup() as cgroup, Sample(program, *switches, preexec_fn=cgroup.join) as sample:
        wait_for(lambda: sample.state() == "S", "the sample to wait for a command")
        used = resident_bytes(sample.pid)
        cgroup.limit_to(used + (headroom if headroom > 1 else headroom * used))
        yield sample, cgroup
        assert (cgroup.kills, sample.process.poll()) == (0, None)
        assert_left_alone(sample.pid)


@pytest.fixture(scope="module")
def full():
    with confined(0.12, "safety/filler", "blocks=30000000") as both:
        yield both


def test_leak_scan_is_exact_with_12_percent_to_spare(system_gdbext, full):
    sample, cgroup = full
    result = system_gdbext("leak-scan", "-p", sample.pid, preexec_fn=cgroup.join, **SLOW)
    assert (result.summary["leaked_blocks"], cgroup.kills) == (sample.truth["lost_blocks"], 0)


def test_so_is_heap_summary_when_attached(system_gdbext, full):
    sample, cgroup = full
    result = system_gdbext("heap-summary", "--attach", "-p", sample.pid, preexec_fn=cgroup.join, **SLOW)
    nodes = [row["blocks"] for row in result.tables["groups"] if row["name"] == "struct node"]
    assert (nodes, cgroup.kills) == ([sample.truth["listed"]], 0)


def test_and_leak_walk_on_a_list_that_fills_the_heap(system_gdbext):
    with confined(36 * MB, "safety/filler", "blocks=500000") as (sample, cgroup):
        result = system_gdbext("leak-walk", "list_head", "-p", sample.pid, preexec_fn=cgroup.join, **SLOW)
    assert result.summary["elements"] == len(result.tables["elements"]) == sample.truth["listed"]
    assert result.summary["retained_bytes"] == 24 * sample.truth["listed"]


def test_and_triage_under_every_gdb(gdbext):
    with confined(48 * MB, "safety/filler", "blocks=4000000", "lose=100") as (sample, cgroup):
        result = gdbext("triage", "-p", sample.pid, preexec_fn=cgroup.join, **SLOW)
    assert (result.summary["heap"]["leaked_blocks"], result.unchecked) == (sample.truth["lost_blocks"], [])


def test_a_paged_gdb_still_samples_a_stuck_daemon(system_gdbext):
    with confined(60 * MB, "safety/64/calls", "small-write") as (sample, cgroup):
        result = system_gdbext("hang-explain", "-p", sample.pid, "--watch", "0.5s", preexec_fn=cgroup.join)
    assert result.summary["stuck"] and result.summary["watched_seconds"] >= 0.5 and not result.unchecked


def test_a_real_controller_with_100000_jobs(system_gdbext, tmp_path):
    with MemoryCgroup() as cgroup, SlurmLab(tmp_path, slurmd=False, wrapper=cgroup.wrapper) as lab:
        lab.hold_many_jobs(100_000)
        lab.wait_until_saved(20 * MB)  # it needs more than 12% itself meanwhile
        cgroup.limit_to(1.12 * resident_bytes(lab.pid))
        result = system_gdbext("leak-walk", "node_usage", "-p", lab.pid, preexec_fn=cgroup.join, **SLOW)
        nodes = len(lab.run("sinfo", "-hN").splitlines())
        assert (result.status, result.summary["orphans"], result.summary["lists"]) == ("clean", 0, nodes)
        assert lab.run("squeue", "-h", "-j", "2", "-o", "%T") == "PENDING\n"
        assert cgroup.kills == 0


@pytest.mark.parametrize("command", [("leak-scan",), ("leak-scan", "--attach"), ("leak-trace",)])
def test_with_less_it_refuses_untouched_and_the_way_out_works(system_gdbext, tmp_path, command):
    with confined(24 * MB, "safety/filler", "blocks=2000000") as (sample, cgroup):
        sleeps = status_field(sample.pid, "voluntary_ctxt_switches")
        done = system_gdbext.run(*command, "-p", sample.pid, preexec_fn=cgroup.join)
        assert (done.returncode, status_field(sample.pid, "voluntary_ctxt_switches")) == (2, sleeps)
        assert re.search(rf"needs [\d.]+ MB, and [\d.]+ MB is left below {cgroup.folder}", done.stderr)
        assert "snapshot --stream" in done.stderr and "another host" in done.stderr
        system_gdbext(
            "snapshot", "--stream", "-p", sample.pid, "-o", tmp_path / "core", preexec_fn=cgroup.join
        )
    elsewhere = system_gdbext("leak-scan", "-c", tmp_path / "core")
    assert elsewhere.summary["leaked_blocks"] == sample.truth["lost_blocks"]


def test_a_limit_further_up_counts_and_so_does_a_tmpfs(system_gdbext):
    with (
        confined(60 * MB, "safety/filler", "blocks=4000000") as (sample, outer),
        MemoryCgroup(outer) as inner,
    ):
        result = system_gdbext(
            "leak-scan", "-p", sample.pid, preexec_fn=inner.join, env={"TMPDIR": "/dev/shm"}
        )
        path = Path(f"/dev/shm/gdbext-test-{sample.pid}")
        done = system_gdbext.run("snapshot", "-p", sample.pid, "-o", path, preexec_fn=inner.join)
        assert inner.kills == 0
    assert result.summary["leaked_blocks"] == sample.truth["lost_blocks"]
    assert done.returncode == 2 and "no space for" in done.stderr and not path.exists()


def test_a_gdb_that_takes_more_than_was_foreseen_is_ended_and_paged(system_gdbext, tmp_path):
    greedy = tmp_path / "gdb"
    hoard = "python hoard = [bytes(range(256)) * 4096 for _ in range(700)]"
    greedy.write_text(
        f'#!/bin/sh\necho >> {tmp_path}/starts\nexec {system_gdbext.gdb.path} -ex "{hoard}" "$@"\n'
    )
    greedy.chmod(0o755)
    with confined(600 * MB, "safety/filler", "blocks=10000") as (sample, cgroup):
        result = system_gdbext("leak-scan", "-p", sample.pid, "--gdb", greedy, preexec_fn=cgroup.join, **SLOW)
    assert (result.summary["leaked_blocks"], (tmp_path / "starts").read_text()) == (10, "\n\n")


def test_in_the_user_s_own_gdb_the_tables_go_to_disk(system_gdbext):
    with confined(150 * MB, "safety/filler", "blocks=8000000") as (sample, cgroup):
        line = [*cgroup.wrapper, system_gdbext.gdb.path]
        done = system_gdbext.batch("leak-scan --json", target=("-p", sample.pid), gdb=line)
    assert f'"leaked_blocks": {sample.truth["lost_blocks"]},' in done.stdout


def score(pid):
    return Path(f"/proc/{pid}/oom_score_adj").read_text().strip()


def test_every_process_of_ours_is_the_first_victim_and_a_daemon_that_we_start_is_not(system_gdbext, tmp_path):
    with Sample("slurm-14.03.5/slurmctld") as sample:
        line = ("slurm-guard", "--", sample.program)
    stdin, keep_open = os.pipe()
    with Running(system_gdbext, *line, stdin=stdin) as guard:
        guard.wait_to_say("watching")
        daemon = int(re.search(r"as process (\d+)", guard.stderr)[1])
        ours = {status_field(pid, "Name"): score(pid) for pid in marked(guard.mark) if pid != daemon}
        assert {"gdb", "trap-keeper"} < ours.keys() and set(ours.values()) == {"1000"}
        assert score(daemon) == score("self")
    os.close(stdin), os.close(keep_open)
    wait_for(lambda: not is_alive(daemon), "the daemon to see its input end")


def test_the_user_s_own_gdb_is_the_first_victim_only_during_a_command(gdbext):
    show = "python print('score', open('/proc/self/oom_score_adj').read())"
    with Sample("slurm-14.03.5/slurmctld") as sample:
        with Running(gdbext, "slurm-guard", pid=sample.pid, inside=True) as guard:
            guard.wait_to_say("watching")
            assert score(guard.process.pid) == "1000"
        commands = (
            "heap-summary",
            show,
            "heap-why",
            show,
            "python from gdbext import api; api.run('leak-scan')",
        )
        done = gdbext.batch(*commands, show, target=("-p", sample.pid))
    assert re.findall(r"^score (.*)", done.stdout, re.M) == [score("self")] * 3


V2 = {
    "/proc/meminfo": "MemFree: 9 kB\nMemAvailable: 9 kB\nInactive(file): 0 kB\nDirty: 0 kB\nWriteback: 0 kB\n",
    "/proc/self/cgroup": "0::/slice/unit\n",
    "/proc/self/mountinfo": "30 24 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n",
    "/sys/fs/cgroup/slice/memory.max": "900",
    "/sys/fs/cgroup/slice/memory.high": "max",
    "/sys/fs/cgroup/slice/memory.current": "800",
    "/sys/fs/cgroup/slice/memory.stat": "anon 700\nfile 100\nshmem 50\nactive_file 20\ninactive_file 30\n",
    "/sys/fs/cgroup/slice/unit/memory.max": "max",
    "/sys/fs/cgroup/slice/unit/memory.current": "500",
}
COMMIT = "CommitLimit: 7 kB\nCommitted_AS: 7 kB\n"


@pytest.mark.parametrize(
    "changes, room",
    [
        ({}, 150),
        ({"/sys/fs/cgroup/slice/unit/memory.high": "540"}, 40),
        ({"/sys/fs/cgroup/slice/memory.stat": "active_file 50\nfile_dirty 20\nfile_writeback 5\n"}, 125),
        ({"/proc/self/mountinfo": "9 8 0:26 /slice /sys/fs/cgroup/slice rw - cgroup2 none rw\n"}, 150),
        ({"/proc/self/cgroup": "0::/\n"}, 9 * 1024),
        (
            {
                "/proc/self/cgroup": "",
                "/proc/meminfo": "MemFree: 2 kB\nInactive(file): 3 kB\nDirty: 1 kB\nWriteback: 0 kB",
            },
            4096,
        ),
        ({"/proc/sys/vm/overcommit_memory": "2", "/proc/meminfo": V2["/proc/meminfo"] + COMMIT}, 0),
    ],
    ids=["max", "high", "unwritten", "container", "host", "old-kernel", "strict-overcommit"],
)
def test_the_budget_of_cgroup_version_2_and_of_the_host(monkeypatch, changes, room):
    for module in (memory_budget, cgroups):
        monkeypatch.setattr(module, "text_of", lambda path: {**V2, **changes}.get(path, ""))
    assert memory_budget.room().bytes == room
