"""No file system is filled, and no file of the user's is lost."""

import os
import subprocess

import pytest

from gdbext.commands.snapshot import store
from gdbext.linux.pause import Terms
from gdbext.report import Report
from gdbext.snapshot import copying
from tests.support.samples import Sample
from tests.support.subject import memory_of, subject

MB = 1 << 20
SIZE, RESERVE = 40 * MB, 4 * MB


@pytest.fixture
def nearly_full(system_gdbext, tmp_path, namespaces):
    """Runs a command in a small file system. Returns the finished process, and the bytes free afterwards."""

    def run(free, *arguments, redirection=""):
        script = (
            f'mount -t tmpfs -o size={SIZE} none "$0" && cd "$0" && fallocate -l {SIZE - free} ballast && '
            f'{{ "$@" {redirection}; code=$?; stat -f -c %a . >&2; exit $code; }}'
        )
        line = ["unshare", "--mount", "sh", "-c", script, tmp_path, *system_gdbext.command_line(*arguments)]
        done = subprocess.run(line, env=system_gdbext.environment(), capture_output=True, text=True)
        return done, int(done.stderr.split()[-1]) * os.sysconf("SC_PAGE_SIZE")

    return run


@pytest.mark.parametrize("options", [[], ["--stream"]])
def test_a_snapshot_that_fits_only_in_the_reserve_is_refused(nearly_full, options):
    with subject("dense=8") as sample:
        line = ("snapshot", "-p", sample.pid, "-o", "core", *options)
        refused, free = nearly_full(RESERVE + 7 * MB, *line)
        written, left = nearly_full(RESERVE + 12 * MB, *line)
    assert (refused.returncode, free) == (
        2,
        RESERVE + 7 * MB,
    ) and "left free for the daemon" in refused.stderr
    assert written.returncode == 0 and left >= RESERVE


@pytest.mark.parametrize("command", [("triage", "--html"), ("leak-watch", "--count", 1, "-o")])
def test_nor_does_a_page_or_a_watch_file_take_it(nearly_full, command):
    with subject() as sample:
        done, free = nearly_full(RESERVE, *command, "file", "-p", sample.pid)
    assert done.returncode in (2, 3) and free == RESERVE and "reserve" in done.stdout + done.stderr


def test_nor_a_long_result(nearly_full):
    with Sample("safety/filler", "blocks=100000") as sample:
        line = ("leak-walk", "list_head", "--json", "-p", sample.pid)
        done, free = nearly_full(RESERVE + 3 * MB, *line, redirection=">result")
    assert done.returncode == 2 and free >= RESERVE and "reserve" in done.stderr


def test_a_snapshot_replaces_only_a_core_or_an_empty_file(system_gdbext, tmp_path):
    with subject() as sample:
        for contents in (b"ClusterName=one\n", sample.program.read_bytes()):
            (tmp_path / "file").write_bytes(contents)
            done = system_gdbext.run("snapshot", "-p", sample.pid, "-o", tmp_path / "file")
            assert (done.returncode, (tmp_path / "file").read_bytes()) == (2, contents)
            assert "exists and is not a core" in done.stderr
        (tmp_path / "file").write_bytes(b"")
        for _ in ("empty", "core"):
            assert system_gdbext("snapshot", "-p", sample.pid, "-o", tmp_path / "file").status == "clean"


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
@pytest.mark.parametrize("change", ["submit 10", "submit 400000", "finish 200000"])
def test_a_streamed_snapshot_is_of_the_pause_though_written_before_it(tmp_path, monkeypatch, change):
    real = copying.Streamed.prepare
    # Or the kernel writes each thread's CPU into its memory.
    with subject("dense=8", env={"GLIBC_TUNABLES": "glibc.pthread.rseq=0"}) as sample:
        sample.ask("submit 200000")
        monkeypatch.setattr(copying.Streamed, "prepare", lambda *given: (real(*given), sample.ask(change)))
        store(sample.pid, str(tmp_path / "streamed"), Terms(60), True, Report("snapshot"))
        streamed = memory_of(tmp_path / "streamed")
        heap = (
            streamed.region_at(sample.truth["dense"]),
            *(r for r in streamed.regions if "w" in r.permissions),
        )
        with open(f"/proc/{sample.pid}/mem", "rb", buffering=0) as memory:
            large = [region for region in heap if MB < region.size < 256 * MB]
            for start, end, *_ in (region for region in large if streamed.is_readable(region.start)):
                assert streamed.read(start, end - start) == os.pread(memory.fileno(), end - start, start)
    assert len(large) > 1
