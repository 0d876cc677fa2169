"""`leak-watch` on running programs."""

import contextlib
import json
import os
import resource
import signal
import subprocess

import pytest

from gdbext.growth import forecast, history
from gdbext.linux import memory_budget, procfs
from tests.support.censuses import made_up, write
from tests.support.launcher import Result
from tests.support.processes import status_field
from tests.support.subject import assert_runs_on, subject
from tests.support.tools import wait_for

MB = 1 << 20


@contextlib.contextmanager
def watching(gdbext, sample, *options):
    line = gdbext.command_line("leak-watch", "--json", "-p", sample.pid, *options)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(line, env=gdbext.environment(), **pipes) as watcher:
        try:
            yield watcher
        finally:
            watcher.kill()


def next_sample(watcher):
    while "in use" not in (line := watcher.stderr.readline()):
        assert line, "the watch has ended"


def outcome(watcher):
    output, errors = watcher.communicate(timeout=120)
    assert "Traceback" not in errors, errors
    return Result(subprocess.CompletedProcess([], watcher.returncode, output, errors))


def test_a_watch_that_is_resumed_names_what_grows(system_gdbext, tmp_path):
    file, page, limit = tmp_path / "watch.jsonl", tmp_path / "watch.html", 1024 * MB
    options = ("--count", 1, "-o", file, "--html", page)
    with subject(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (limit, limit))) as sample:
        for _ in range(4):
            for command in ("lose 300", "cache 200", "submit 10"):
                sample.ask(command)
            result = system_gdbext("leak-watch", "-p", sample.pid, *options)
        mapped = int(status_field(sample.pid, "VmSize")) * 1024
    assert result.codes == {"leak-growing", "steady-growth", "memory-running-out"}
    assert result.finding("steady-growth").items() >= {"name": "cache", "bytes_change": 600 * 1016}.items()
    assert (result.summary["room_limit"], result.summary["room_bytes"]) == ("address-space", limit - mapped)
    hours_left = (limit - mapped) / result.summary["growth_bytes_per_hour"]
    assert result.summary["remaining_seconds"] == pytest.approx(3600 * hours_left, 0.01)
    assert "warning: cache grew steadily" in result.stderr
    assert page.read_text().count("<polyline") == 5
    assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {0o600}
    assert file.stat().st_size < 4 * 5000
    assert system_gdbext("leak-watch", "--read", file).tables == result.tables


def test_a_daemon_that_does_not_grow_is_clean(system_gdbext):
    with subject() as sample:
        sample.ask("lose 100")
        result = system_gdbext("leak-watch", "-p", sample.pid, "--every", "0.01", "--count", 4)
    assert (result.status, result.findings) == ("clean", [])
    assert (result.summary["samples"], result.summary["ended"], result.summary["remaining_seconds"]) == (
        4,
        "count",
        None,
    )


def test_it_ends_when_the_daemon_exits(gdbext):
    with subject() as sample, watching(gdbext, sample, "--every", "1h") as watcher:
        next_sample(watcher)
        sample.process.kill()
        result = outcome(watcher)
    assert result.finding("daemon-exited")
    assert (result.summary["samples"], result.unchecked_codes) == (1, {"too-few-samples"})


def test_it_ends_when_the_daemon_restarts_under_the_same_pid(system_gdbext):
    with subject() as sample, watching(system_gdbext, sample, "--every", "0.5") as watcher:
        next_sample(watcher)
        sample.ask("restart")
        result = outcome(watcher)
    assert result.summary["ended"] == "restarted"
    assert f"pid {sample.pid}" in result.finding("daemon-restarted")["message"]


@pytest.mark.parametrize(
    "ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=lambda number: number.name
)
def test_a_signal_in_the_middle_of_a_sample_brings_the_report(system_gdbext, tmp_path, ending):
    file = tmp_path / "watch.jsonl"
    with subject() as sample, watching(system_gdbext, sample, "--every", "0.01", "-o", file) as watcher:
        next_sample(watcher)
        children = f"/proc/{watcher.pid}/task/{watcher.pid}/children"
        with open(children) as listing:
            child = int(wait_for(lambda: os.pread(listing.fileno(), 99, 0), "the next sample"))
        watcher.send_signal(ending)
        result = outcome(watcher)
        wait_for(lambda: procfs.has_ended(child), "the sample to end")
        assert_runs_on(sample)
    assert result.summary["ended"] == "interrupted"
    assert result.summary["samples"] == len([json.loads(line) for line in file.read_text().splitlines()])


def test_a_sample_that_fails_later_is_skipped(system_gdbext, tmp_path):
    gdb = tmp_path / "gdb"
    gdb.write_text(
        f'#!/bin/sh\necho >> "$0.runs"\n[ $(wc -l < "$0.runs") = 2 ] && exit 1\nexec {system_gdbext.gdb.path} "$@"\n'
    )
    gdb.chmod(0o755)
    with subject() as sample:
        result = system_gdbext("leak-watch", "-p", sample.pid, "--every", "0.01", "--count", 3, "--gdb", gdb)
    assert (result.summary["samples"], result.summary["missed_samples"]) == (2, 1)
    assert "gdb could not open" in result.finding("samples-missed")["message"]


def test_a_watch_that_can_no_longer_save_still_brings_its_report(system_gdbext, tmp_path, namespaces):
    """During the first sample, the file's disk fills up and the page's folder goes."""
    file, page, gdb = tmp_path / "disk/watch.jsonl", tmp_path / "www/watch.html", tmp_path / "gdb"
    file.parent.mkdir()
    page.parent.mkdir()
    mishaps = f"head -c 1M /dev/zero >{file.parent}/filler; rm -r {page.parent}"
    gdb.write_text(f'#!/bin/sh\n{mishaps}\nexec {system_gdbext.gdb.path} "$@"\n')
    gdb.chmod(0o755)
    line = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs -o size=1m none "$0" && exec "$@"', file.parent]
    options = ("--count", 1, "-o", file, "--html", page, "--gdb", gdb)
    with subject() as sample:
        line += system_gdbext.command_line("leak-watch", "--json", "-p", sample.pid, *options)
        result = Result(subprocess.run(line, env=system_gdbext.environment(), capture_output=True, text=True))
    gaps = {gap["code"]: gap["message"] for gap in result.unchecked}
    assert f"{file}: No space left" in gaps["samples-not-saved"]
    assert f"{page}: No such file" in gaps["page-not-saved"]
    assert result.summary["samples"] == 1


def test_what_cannot_work_fails_at_once(system_gdbext, tmp_path):
    precious, other, busy = tmp_path / "slurm.conf", tmp_path / "other.jsonl", tmp_path / "busy.jsonl"
    precious.write_text("\nClusterName=lab\n")
    write(other, [made_up(0)])
    with subject() as sample, history.opened(str(busy), to_append=True):
        refusals = {
            ("-o", precious): "is not a file of leak-watch",
            ("-o", other): "holds samples of daemon",
            ("-o", busy): "another leak-watch",
            ("-o", tmp_path): "cannot write",
            ("-o", other, "--html", other): "would overwrite",
            ("--html", tmp_path / "missing/page"): "cannot write",
            ("--read", other): "needs either",
            ("--gdb", tmp_path / "missing"): "cannot find",
        }
        for options, reason in refusals.items():
            done = system_gdbext.run("leak-watch", "-p", sample.pid, *options)
            assert (done.returncode, reason in done.stderr) == (2, True), done.stderr
    assert precious.read_text() == "\nClusterName=lab\n"


def test_the_room_of_a_32_bit_daemon_ends_with_its_address_space(monkeypatch):
    monkeypatch.setattr(memory_budget, "host_room", lambda: memory_budget.Room(1 << 40, 0, ""))
    monkeypatch.setattr(memory_budget.Cgroups, "rooms", lambda self: [])
    with subject(build="32") as sample:
        mapped = int(status_field(sample.pid, "VmSize")) * 1024
        assert forecast.room_of(sample.pid) == ((1 << 32) - mapped, "address-space")
