"""Ways to stall a real cluster. Each is a context: the fault is lifted, and has cleared, when it ends."""

import contextlib
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.processes import children_of, is_stopped
from tests.support.slurm_lab import WITH_DWARF, SlurmLab
from tests.support.tools import need, wait_for

FLOODER = 9  # news, which Debian always has
SECRET = "hunter2"
# It hangs in a child while a file named for its context exists.
_SCRIPT = """#!/bin/sh
if [ -e {folder}/hang-$SLURM_SCRIPT_CONTEXT ]; then
  sleep 600 &
  echo $! >{folder}/sleeper
  wait
fi
exit 0
"""


@contextlib.contextmanager
def cluster(build=WITH_DWARF, settings=(), **options):
    """With accounting, a Prolog and an Epilog, in a folder that other users can read."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        (folder / "script").write_text(_SCRIPT.format(folder=folder))
        (folder / "script").chmod(0o755)
        scripts = [f"{kind}={folder}/script" for kind in ("Prolog", "Epilog")]
        settings = [*scripts, *(line.format(folder=folder) for line in settings)]
        with SlurmLab(folder, build, 4, settings, **{"accounting": True, **options}) as lab:
            yield lab


def sdiag(lab, label):
    return int(re.search(rf"^{label}: +(\d+)", lab.run("sdiag"), re.M)[1])


def settle(lab):
    """Until no queue of the controller's holds anything."""
    labels = ("Agent queue size", "Agent count", "DBD Agent queue size")
    wait_for(lambda: not any(sdiag(lab, label) for label in labels), "the queues to drain", 120)
    wait_for(lambda: not lab.run("squeue", "-h", "-t", "CG"), "jobs to complete", 120)


@contextlib.contextmanager
def stopped(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        wait_for(lambda: is_stopped(pid), "it to stop")
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


@contextlib.contextmanager
def running_job(lab, script="sleep 3000", step="batch"):
    """Yields the job and the pid of its step daemon."""
    job = lab.submit("-p", "live", script=f"touch {lab.folder}/started-$SLURM_JOB_ID; {script}")
    try:
        # Until then, the forked task has its step daemon's title.
        wait_for((lab.folder / f"started-{job}").exists, "the script")
        yield job, wait_for(lambda: lab.step_daemon(f"{job}.{step}"), "the step daemon")
    finally:
        lab.run("scancel", job, check=False)
        settle(lab)


@contextlib.contextmanager
def flood(lab, clients=12, users=(FLOODER,)):
    """The lab should hold many jobs, which makes each answer costly."""
    loop = ["sh", "-c", f"while :; do {lab.build.clients}/squeue -h >/dev/null; done"]
    # The build may lie where other users cannot read.
    becoming = ["setpriv", "--clear-groups", "--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    loops = [
        lab.spawn([*becoming, f"--reuid={users[n % len(users)]}", f"--regid={FLOODER}", *loop], "flood.log")
        for n in range(clients)
    ]
    try:
        time.sleep(3)
        yield
    finally:
        for each in loops:
            os.killpg(each.pid, signal.SIGKILL)
            each.wait()
        wait_for(lambda: sdiag(lab, "Server thread count") <= 3, "the requests to end")


@contextlib.contextmanager
def unaccounted_jobs(lab, obstacle, count=500):
    """`count` jobs end while `obstacle` keeps their records from the database."""
    job = lab.submit("--hold", f"--array=1-{count}")
    lab.run("scontrol", "update", f"jobid={job}_[1-{count - 1}]", "comment=x")
    settle(lab)
    with obstacle:
        lab.run("scancel", job)
        yield
    settle(lab)


def locked_job_table(lab):
    return unaccounted_jobs(lab, lab.accounting.locked("lab_job_table"))


@contextlib.contextmanager
def stopped_slurmd(lab, signals=250):
    with running_job(lab, 'trap "" USR1; sleep 3000') as (job, _):
        time.sleep(1)  # for the trap
        with stopped(lab.slurmd.pid):
            for _ in range(signals):
                lab.run("scancel", "-b", "-s", "USR1", job)
            yield


@contextlib.contextmanager
def hung_script(lab, context="epilog_slurmd"):
    """Yields the job and the pid of the script's child."""
    flag, sleeper = lab.folder / f"hang-{context}", lab.folder / "sleeper"
    flag.touch()
    job = lab.submit("-p", "live", script="true")
    pid = int(wait_for(lambda: sleeper.exists() and sleeper.read_text(), "the script"))
    try:
        yield job, pid
    finally:
        flag.unlink()
        sleeper.unlink()
        os.kill(pid, signal.SIGKILL)
        wait_for(lambda: lab.state(job) == "COMPLETED", "the job to end")
        settle(lab)


@contextlib.contextmanager
def undying_task(lab):
    """A tracer keeps a killed task from being collected. Yields the job, its step daemon and the task."""
    with running_job(lab, "exec sleep 3000") as (job, daemon):
        (task,) = wait_for(lambda: children_of(daemon), "the task")
        seize = f"import ctypes; print(ctypes.CDLL(None).ptrace(0x4206, {task}, 0, 0), flush=True); input()"
        with subprocess.Popen(
            [sys.executable, "-c", seize], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        ) as tracer:
            try:
                assert tracer.stdout.readline() == b"0\n"
                lab.run("scancel", "-b", "-s", "KILL", job)
                lab.run("scancel", job, check=False)
                yield job, daemon, task
            finally:
                tracer.kill()


@contextlib.contextmanager
def piped_log():
    """Yields the path of a named pipe, and the process that reads it."""
    with tempfile.TemporaryDirectory() as folder:
        os.mkfifo(f"{folder}/log")
        with open(f"{folder}/log", "r+b", buffering=0) as pipe:
            reader = subprocess.Popen(["cat"], stdin=pipe, stdout=subprocess.DEVNULL)
        try:
            yield f"{folder}/log", reader
        finally:
            reader.kill()
            reader.wait()


@contextlib.contextmanager
def blocked_log(lab, path, reader, client=("sbatch", "-H", "-o", "/dev/null", "--wrap", "true")):
    with stopped(reader.pid):
        with open(os.open(path, os.O_WRONLY | os.O_NONBLOCK), "wb", buffering=0) as pipe:
            while pipe.write(b"\n" * 4096):
                pass
        line = [f"{lab.build.clients}/{client[0]}", *client[1:]]
        clients = [lab.spawn(line, "client.log") for _ in range(20)]
        time.sleep(1)
        yield clients
    for each in clients:
        each.wait()


class Rest:
    """slurmrestd, on a socket in the lab's folder. It refuses to run as root."""

    def __init__(self, lab):
        self._path = lab.folder / "rest" / "socket"
        self._path.parent.mkdir()
        self._path.parent.chmod(0o777)
        program = need(lab.build.beside_slurmd("slurmrestd"))
        lenient = "SLURMRESTD_SECURITY=disable_unshare_files,disable_unshare_sysv,disable_user_check"
        self.process = lab.spawn(
            ["env", lenient, program, "-a", "rest_auth/local", f"unix:{self._path}"], "rest.log"
        )
        wait_for(lambda: self._path.exists() or self.process.poll() is not None, "slurmrestd")
        assert self.process.poll() is None, (lab.folder / "rest.log").read_text()
        self.version = "v0.0.38" if "slurm-wlm" in lab.build.client_plugins else "v0.0.42"

    def _request(self, line, rest="\r\n"):
        client = socket.socket(socket.AF_UNIX)
        client.connect(str(self._path))
        client.sendall(f"{line} HTTP/1.1\r\nHost: x\r\nX-Note: {SECRET}\r\n{rest}".encode())
        return client

    def send(self, route):
        return self._request(f"GET /slurm/{self.version}/{route}")

    def post(self, path, body):
        headers = f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n"
        return self._request(f"POST {path}", f"{headers}\r\n{body}")

    def ask(self, route="jobs"):
        with self.send(route) as client:
            return client.recv(1 << 16)
