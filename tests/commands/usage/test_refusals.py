"""What gdbext must not do to a user's files, and what it must not wait for."""

import os
import subprocess

import pytest

from gdbext.linux import procfs
from gdbext.linux.pause import AlreadyTraced, wait_until_untraced
from tests.support.tools import ROOT

SAMPLES = ROOT / "tests/contract/watch-format-1.jsonl"


@pytest.mark.parametrize("command", ["triage", "leak-watch"])
def test_a_page_replaces_only_a_page(system_gdbext, controller, tmp_path, command):
    target = ("-p", controller("14.03.5").pid, "--no-watch") if command == "triage" else ("--read", SAMPLES)
    page = tmp_path / "page"
    for precious in (b"\x7fELF\2\1\1\0", b"\nClusterName=lab\n", SAMPLES.read_bytes()):
        page.write_bytes(precious)
        done = system_gdbext.run(command, *target, "--html", page)
        assert (done.returncode, "is not a page" in done.stderr) == (2, True), done.stderr
        assert page.read_bytes() == precious
    for replaceable in (b"", b"\xef\xbb\xbf\r\n<html>older</html>"):
        page.write_bytes(replaceable)
        system_gdbext.run(command, *target, "--html", page)
        assert page.read_text().startswith("<!DOCTYPE html>")


def test_a_tracer_that_proc_hides_is_not_waited_for(monkeypatch):
    with subprocess.Popen(["true"]) as unseen:
        pass
    monkeypatch.setattr(procfs, "tracer_of", lambda pid: unseen.pid)
    with pytest.raises(AlreadyTraced, match=f"traced by process {unseen.pid} "):
        wait_until_untraced(os.getpid())
