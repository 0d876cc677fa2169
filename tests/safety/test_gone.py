"""A daemon that dies or is replaced while a command runs is the first news, and the report is never clean."""

import os
import signal

import pytest

from gdbext.commands.snapshot import store
from gdbext.linux.pause import Terms
from gdbext.report import Report
from gdbext.snapshot import copying
from tests.support.running import Running
from tests.support.subject import subject
from tests.support.tools import wait_for


def gdb_that_first(gdbext, folder, command):
    """It starts once the copy has been taken."""
    path = folder / "gdb"
    path.write_text(f'#!/bin/sh\n{command}\nexec {gdbext.gdb.path} "$@"\n')
    path.chmod(0o755)
    return path


@pytest.mark.parametrize("command", ["triage", "leak-scan", "hang-explain"])
def test_one_that_died(system_gdbext, tmp_path, command):
    with subject() as sample:
        killer = gdb_that_first(system_gdbext, tmp_path, f"kill -9 {sample.pid}")
        done = system_gdbext.run(command, "-p", sample.pid, "--gdb", killer)
    assert done.stdout.startswith(f"subject (pid {sample.pid}) has ended since this command began.\n")
    assert done.returncode == 1 and "No problem" not in done.stdout


def test_one_that_started_itself_anew(system_gdbext, tmp_path):
    with subject() as sample:
        restarter = gdb_that_first(system_gdbext, tmp_path, f"echo restart >/proc/{sample.pid}/fd/0")
        result = system_gdbext("triage", "-p", sample.pid, "--gdb", restarter)
    first = result.findings[0]
    assert (result.summary["verdict"], first["code"], first["how"]) == ("gone", "daemon-gone", "replaced")


def test_a_stored_snapshot_of_a_daemon_that_has_gone_is_no_news(system_gdbext, tmp_path):
    with subject() as sample:
        system_gdbext("snapshot", "-p", sample.pid, "-o", tmp_path / "core")
    assert system_gdbext("leak-scan", "-c", tmp_path / "core").status == "clean"


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_a_snapshot_is_kept_if_it_dies_after_the_pause(tmp_path, monkeypatch):
    real, report = copying.ThroughRam.finish, Report("snapshot")
    with subject() as sample:
        monkeypatch.setattr(
            copying.ThroughRam, "finish", lambda copier: (os.kill(sample.pid, signal.SIGKILL), real(copier))
        )
        store(sample.pid, str(tmp_path / "core"), Terms(60), False, report)
    assert (report.problems.findings[0].code, os.listdir(tmp_path)) == ("daemon-gone", ["core"])


def test_a_watch_whose_daemon_ends(system_gdbext, tmp_path):
    file = tmp_path / "watch"
    with subject() as sample, Running(system_gdbext, "leak-watch", "-o", file, pid=sample.pid) as watch:
        wait_for(lambda: file.exists() and file.stat().st_size, "a sample")
        sample.process.kill()
        assert watch.result().findings[0]["code"] == "daemon-gone"
