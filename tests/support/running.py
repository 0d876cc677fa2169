"""A controlling command while it runs, and what it must leave behind."""

import contextlib
import os
import signal
import subprocess
import tempfile
from pathlib import Path

from tests.support import processes
from tests.support.launcher import Result
from tests.support.processes import status_field
from tests.support.tools import LOADER, wait_for


def is_alive(pid):
    try:
        return status_field(pid, "State") != "Z"
    except OSError:
        return False


def changed_code(pid):
    """The addresses at which the process's code differs from its files."""
    changed = []
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            span, permissions, offset, _, _, *path = line.split(None, 5)
            if "x" in permissions and path and path[0].startswith("/"):
                start, end = (int(edge, 16) for edge in span.split("-"))
                with open(path[0], "rb") as file:
                    original = os.pread(file.fileno(), end - start, int(offset, 16))
                loaded = os.pread(memory.fileno(), len(original), start)
                if loaded != original:
                    changed += [hex(start + at) for at, byte in enumerate(loaded) if byte != original[at]]
    return changed


def assert_left_alone(pid):
    assert status_field(pid, "TracerPid") == "0"
    assert changed_code(pid) == []
    assert not int(status_field(pid, "ShdPnd"), 16) >> signal.SIGSTOP - 1 & 1
    assert status_field(pid, "State") in "RSD"


def heed_signals():
    """Under nohup, or in the background, these are ignored. A child would inherit that, but not a handler."""
    for number in (signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def _log():
    return tempfile.TemporaryFile("a+")


class Running:
    """Through the launcher, or with `inside` as a script of gdb's."""

    def __init__(self, gdbext, command, *arguments, pid=None, inside=False, **popen):
        self._stdout, self._stderr = _log(), _log()
        if inside:
            typed = " ".join([command, "--json", *map(str, arguments)])
            line = [gdbext.gdb.path, "-nx", "-batch", "-p", str(pid), "-x", str(LOADER)]
            line += ["-ex", "echo record:", "-ex", typed]
        else:
            line = gdbext.command_line(command, "--json", *(("-p", pid) if pid else ()), *arguments)
        settings = {"stdin": subprocess.DEVNULL, "stdout": self._stdout, "stderr": self._stderr, **popen}
        self.mark = os.urandom(6).hex()
        self.process = subprocess.Popen(
            line,
            env=gdbext.environment(**{processes.MARK: self.mark}),
            start_new_session=True,
            preexec_fn=heed_signals,
            **settings,
        )

    @staticmethod
    def _text(file):
        return os.pread(file.fileno(), 1 << 24, 0).decode(errors="replace")

    @property
    def stdout(self):
        return self._text(self._stdout)

    @property
    def stderr(self):
        return self._text(self._stderr)

    def wait_to_say(self, words):
        wait_for(lambda: self.process.poll() is not None or words in self.stderr, words)
        assert words in self.stderr, self.stderr + self.stdout

    def wait_for_breakpoints(self, pid):
        """Returns gdb's pid."""
        wait_for(lambda: self.process.poll() is not None or len(changed_code(pid)) > 1, "breakpoints")
        assert self.process.poll() is None, self.stderr + self.stdout
        return int(status_field(pid, "TracerPid"))

    def result(self):
        code = self.process.wait(120)
        assert "Traceback" not in self.stderr, self.stderr
        return Result(subprocess.CompletedProcess([], code, self.stdout, self.stderr))

    def interrupt(self):
        self.process.send_signal(signal.SIGINT)
        return self.result()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(20)
        self.process.kill()
        self.process.wait()
        self._stdout.close()
        self._stderr.close()
