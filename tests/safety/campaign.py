"""Interrupting commands at random moments, in every way, and looking at the daemon afterwards."""

import contextlib
import fcntl
import os
import pty
import random
import signal
import subprocess
import termios
import threading
import time
from pathlib import Path

from tests.support import processes
from tests.support.launcher import Gdbext
from tests.support.processes import status_field
from tests.support.running import changed_code, heed_signals, is_alive
from tests.support.samples import Sample
from tests.support.slurm_lab import SlurmLab
from tests.support.subject import held_threads

TRACE = ("leak-trace", "--size", "64", "--for", "0.6s", "--wait", "0.05s")
KINDS = {
    "snapshot": [("snapshot", "-o", "core"), ("snapshot", "--stream", "-o", "core")],
    "copy": [("heap-summary",), ("slurm-jobs",), ("hang-explain",), ("triage",), ("doctor",)],
    "attach": [("heap-summary", "--attach"), ("slurm-jobs", "--attach"), ("hang-explain", "--attach")],
    "watch": [("leak-watch", "--every", "0.1s", "--count", "1")],
    "trace": [(*TRACE, "--method", "breakpoints")],
    "probes": [TRACE, (*TRACE, "--max-overhead", "100")],
    "guard": [("slurm-guard", "--force", "--repair", "--for", "0.5s")],
}
ENDINGS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGKILL")
BLOWS = [
    *((name, whom) for name in ENDINGS for whom in ("launcher", "gdb", "group")),
    *(("SIGTSTP", "group"), ("close", "terminal"), ("close", "pipe"), ("stall", "pipe")),
]
RISKY = ("SIGKILL", "gdb")  # with breakpoints in the daemon: docs/safety.md gives its rate
_PATIENCE = 90


class BusyController:
    """A real one, with clients that submit, list and cancel jobs without rest."""

    def __init__(self, folder):
        self.lab = SlurmLab(folder, slurmd=False, settings=["MinJobAge=2"])
        self.pid = self.lab.pid
        self._is_over = threading.Event()
        self._clients = threading.Thread(target=self._keep_busy)
        self._clients.start()

    def _keep_busy(self):
        while not self._is_over.wait(0.02):
            job = self.lab.run("sbatch", "--parsable", "-H", "-o/dev/null", "--wrap=true", check=False)
            self.lab.run("squeue", check=False)
            self.lab.run("scancel", job.strip(), check=False)

    def answers(self):
        return self.lab.succeeds("sinfo")

    def restart(self):
        self.lab.controller.kill()
        self.lab.controller.wait()
        self.lab.start_controller()
        self.pid = self.lab.pid

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._is_over.set()
        self._clients.join()
        self.lab.stop()


class BusySample:
    """A controller with the bug that slurm-guard is for, whose jobs end and start without rest."""

    def __init__(self):
        self._lock, self._is_over = threading.Lock(), threading.Event()
        self._start()
        self._clients = threading.Thread(target=self._keep_busy)
        self._clients.start()

    def _start(self):
        self._sample = Sample("slurm-14.03.5/slurmctld", "backfill=10")
        self.pid = self._sample.pid

    def _keep_busy(self):
        while not self._is_over.wait(0.02):
            self.answers()

    def answers(self):
        with self._lock, contextlib.suppress(AssertionError, OSError, ValueError):
            self._sample.ask("end 102")
            self._sample.ask("restart 102")
            return True
        return False

    def _end(self):
        self._sample.process.kill()
        with self._lock, contextlib.suppress(OSError):
            self._sample.__exit__()

    def restart(self):
        self._end()
        with self._lock:
            self._start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._is_over.set()
        self._end()
        self._clients.join()


def _until(condition, seconds, step=0.005):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(step)
    return True


class Run:
    """One command in a session of its own, at a terminal or with its output in a pipe."""

    def __init__(self, gdbext, arguments, pid, folder, at_terminal):
        self.mark = os.urandom(6).hex()
        self.reader, writer = pty.openpty() if at_terminal else os.pipe()

        def prepare():
            heed_signals()
            if at_terminal:
                fcntl.ioctl(1, termios.TIOCSCTTY, 0)

        self.process = subprocess.Popen(
            gdbext.command_line(*arguments, "-p", pid),
            env=gdbext.environment(**{processes.MARK: self.mark}),
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=writer,
            stderr=writer,
            start_new_session=True,
            preexec_fn=prepare,
        )
        os.close(writer)
        os.set_blocking(self.reader, False)

    def close_output(self):
        if self.reader is not None:
            os.close(self.reader)
        self.reader = None

    def is_over(self):
        with contextlib.suppress(OSError, TypeError):
            os.read(self.reader, 1 << 20)
        return self.process.poll() is not None and not processes.marked(self.mark)

    def strike(self, what, whom):
        """Whether there was anything to strike."""
        if self.process.poll() is not None:
            return False
        if what == "close":
            self.close_output()
        elif what == "stall":  # as a pager that has stopped reading
            with contextlib.suppress(OSError), open(f"/proc/self/fd/{self.reader}", "wb", 0) as pipe:
                os.set_blocking(pipe.fileno(), False)
                while pipe.write(bytes(4096)):
                    pass
        elif whom == "gdb":
            return sum(_kill(pid, what) for pid in processes.named(processes.marked(self.mark), "gdb")) > 0
        else:
            return _kill(-self.process.pid if whom == "group" else self.process.pid, what)
        return True

    def end(self):
        for pid in processes.marked(self.mark):
            _kill(pid, "SIGKILL")
        self.process.wait()
        self.close_output()


def _kill(pid, name):
    with contextlib.suppress(ProcessLookupError):
        # The kernel drops a SIGTSTP for a group that has no shell to wake it. Ctrl-Z would stop it.
        os.kill(pid, signal.SIGSTOP if name == "SIGTSTP" else signal.Signals[name])
        return True
    return False


class Campaign:
    def __init__(self, daemon, folder, gdbext=None):
        self._daemon, self._folder, self._gdbext = daemon, Path(folder), gdbext or Gdbext()
        self._lengths = {}

    def _length(self, arguments):
        if arguments not in self._lengths:
            started, run = time.monotonic(), self._start(arguments, False)
            assert _until(run.is_over, _PATIENCE), arguments
            self._lengths[arguments] = time.monotonic() - started
            run.end()
        return self._lengths[arguments]

    def _start(self, arguments, at_terminal):
        return Run(self._gdbext, arguments, self._daemon.pid, self._folder, at_terminal)

    def trial(self, kind, seed, blow=None):
        """What it did to the daemon; "" for nothing. A blow that comes too early or late to land is repeated."""
        chance = random.Random(f"{kind} {seed}")
        while True:
            arguments = chance.choice(KINDS[kind])
            blows = [each for each in BLOWS if each != RISKY or kind not in ("trace", "guard")]
            what, whom = blow or chance.choice(blows)
            length, run = self._length(arguments), self._start(arguments, whom == "terminal")
            try:
                self._await_moment(run, chance, length)
                has_landed = run.strike(what, whom)
                harm = self._harm(run, what)
            finally:
                run.end()
            if harm or has_landed:
                return harm and f"{' '.join(arguments)}: {what} for the {whom} {harm}"

    def _await_moment(self, run, chance, length):
        """Half are at any time. The others are just after the daemon is first traced, where the danger is."""
        if chance.random() < 0.5:
            time.sleep(chance.uniform(0, length))
            return
        wanted = chance.choice(("gdb", "")) if run.process.args[3] in ("leak-trace", "slurm-guard") else ""
        awaits_probes = (
            wanted and run.process.args[3] == "leak-trace" and "breakpoints" not in run.process.args
        )

        def is_traced():
            if awaits_probes:
                return changed_code(self._daemon.pid)
            tracer = int(status_field(self._daemon.pid, "TracerPid"))
            return tracer and (not wanted or list(processes.named([tracer], wanted)))

        _until(lambda: is_traced() or run.process.poll() is not None, _PATIENCE, 0.0003)
        time.sleep(chance.choice((0.005, 0.25)) * chance.random())

    def _harm(self, run, what):
        pid = self._daemon.pid

        def is_free():
            return not is_alive(pid) or not held_threads(pid)

        if what in ("SIGTSTP", "stall"):
            # Nobody resumes the command. Whatever it had begun, the daemon must come free and stay so.
            if not _until(lambda: is_free() and not _until(lambda: not is_free(), 0.7), _PATIENCE):
                return "kept the daemon paused"
            _kill(-run.process.pid, "SIGKILL")
        if not _until(run.is_over, _PATIENCE, 0.02):
            return "left gdbext running"
        if not _until(is_free, 2):
            return "left the daemon stopped"
        if not (is_alive(pid) and self._daemon.answers() and is_alive(pid)):
            return "ended the daemon"
        return "" if _until(lambda: not changed_code(pid), 2) else "left a breakpoint"
