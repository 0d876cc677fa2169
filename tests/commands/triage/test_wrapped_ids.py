"""On a host that has been up for long, ids wrap round, and a daemon's threads have lower ones than it has."""

import contextlib
import shutil
import subprocess
from pathlib import Path

from gdbext.elf.core import CoreFile
from gdbext.snapshot import note
from tests.support.launcher import Result
from tests.support.processes import children_of
from tests.support.samples import Sample, built

WRAP = 'echo $(($(cat /proc/sys/kernel/pid_max) - 2)) > /proc/sys/kernel/ns_last_pid; "$@"; exit'


@contextlib.contextmanager
def with_last_id(gdbext, *line):
    """Runs it in a namespace of its own, and gives its pid and a way to run gdbext beside it."""
    unshare = Path(shutil.which("unshare"))
    with Sample(unshare, "--pid", "--mount-proc", "--kill-child", "sh", "-c", WRAP, "sh", *line) as outer:
        (shell,) = children_of(outer.pid)
        enter = ["nsenter", "--target", str(shell), "--pid", "--mount"]

        def run(*arguments):
            line = [*enter, *gdbext.command_line(*arguments, "--json")]
            return Result(subprocess.run(line, env=gdbext.environment(), capture_output=True, text=True))

        yield int(subprocess.check_output([*enter, "cat", "/proc/sys/kernel/pid_max"])) - 1, run


def test_the_main_thread_is_known_and_comes_first(system_gdbext, namespaces, tmp_path):
    with with_last_id(system_gdbext, built("cases/gcc-debug/shutdowns"), "handler-and-worker") as (pid, run):
        live = run("hang-explain", "-p", pid, "--watch", "0.3")
        run("snapshot", "-p", pid, "-o", tmp_path / "core")
    core = CoreFile(str(tmp_path / "core"))
    main, worker = (each.tid for each in core.threads)
    assert worker < main == pid
    assert [each.tid for each in note.read(core).process.threads] == [main, worker]
    for result in (live, system_gdbext("hang-explain", "-c", tmp_path / "core")):
        assert result.finding("wait-never-ends")["tids"] == [worker]
