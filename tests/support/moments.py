"""Has a command's snapshot fall on a chosen moment, which on a busy host it does by chance."""

import contextlib
import subprocess
import tempfile
from pathlib import Path

from tests.support.launcher import PATIENCE
from tests.support.processes import is_stopped
from tests.support.tools import wait_for


def _stop_in(function, gdb, pid):
    """It may fail: if another thread had an event at the same time, gdb sends SIGCONT as it leaves."""
    steps = ["handle all nostop noprint pass", f"break {function}", "ignore 1 1", "continue", "delete"]
    steps += ["queue-signal SIGSTOP", "detach"]
    line = [gdb, "-nx", "-batch", "-p", str(pid), *(f"-ex={step}" for step in steps)]
    done = subprocess.run(line, capture_output=True, text=True, timeout=PATIENCE)
    assert "Breakpoint 1," in done.stdout, done
    with contextlib.suppress(AssertionError):
        return wait_for(lambda: is_stopped(pid), "it to stop", 3)


def caught_in(function, gdbext, name, pid, *options):
    """The command's result, if it stops the process just as a thread calls `function` again."""
    wait_for(lambda: _stop_in(function, gdbext.gdb.path, pid), f"a stop in {function}", PATIENCE)
    return resumed_after_snapshot(gdbext, name, pid, *options)


def resumed_after_snapshot(gdbext, name, pid, *options):
    """The command's result on a stopped process, which runs on once it has been copied."""
    with tempfile.TemporaryDirectory() as folder:
        # gdb is started once the snapshot has been taken.
        resuming = Path(folder, "gdb")
        resuming.write_text(f'#!/bin/sh\nkill -CONT {pid}\nexec {gdbext.gdb.path} "$@"\n')
        resuming.chmod(0o755)
        return gdbext(name, "-p", pid, *options, env={"GDBEXT_GDB": str(resuming)})
