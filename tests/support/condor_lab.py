"""Debian 13's real condor_schedd on loopback, run from the folder that `.ci/setup` unpacks."""

import contextlib
import os
import re
import signal
import subprocess
from pathlib import Path

from tests.support.processes import children_of
from tests.support.slurm_lab import free_port
from tests.support.tools import CACHE, need, wait_for

CONDOR_ROOT = CACHE / "condor-root"
CONFIGURATION = """
RELEASE_DIR = /usr
LIBEXEC = /usr/libexec/condor
LOCAL_DIR = /home
NETWORK_INTERFACE = 127.0.0.1
NETWORK_HOSTNAME = localhost
BIND_ALL_INTERFACES = false
LOWPORT = 18000
HIGHPORT = 18999
USE_SHARED_PORT = false
USE_PROCD = false
COLLECTOR_HOST =
MAIL = /bin/true
SEC_DEFAULT_AUTHENTICATION_METHODS = FS
ALLOW_READ = 127.0.0.1
ALLOW_WRITE = 127.0.0.1
ALLOW_ADMINISTRATOR = 127.0.0.1
CONDOR_FSYNC = false
"""
# As a site has it, with the shared port and the procd. Its daemons take free ports, on loopback.
POOL = """
DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD STARTD
CONDOR_HOST = 127.0.0.1
COLLECTOR_HOST = 127.0.0.1:{port}
SHARED_PORT_PORT = {port}
USE_SHARED_PORT = true
USE_PROCD = true
LOWPORT =
HIGHPORT =
CONDOR_DEVELOPERS = NONE
CONDOR_DEVELOPERS_COLLECTOR = NONE
ALLOW_DAEMON = 127.0.0.1
ALLOW_NEGOTIATOR = 127.0.0.1
START = true
NUM_CPUS = 8
MEMORY = 8000
ENABLE_IPV6 = false
NEGOTIATOR_INTERVAL = 2
NEGOTIATOR_CYCLE_DELAY = 1
RUNBENCHMARKS = false
BASE_CGROUP =
"""
# The second namespace makes us an ordinary user, as the schedd takes no jobs from root.
ENTER = """
root=$1 folder=$2; shift 2
mount --rbind /proc "$root/proc" && mount --rbind /dev "$root/dev" &&
mount --bind "$folder" "$root/home" && mount --bind "$folder/tmp" "$root/tmp" &&
mount --bind "$folder/etc" "$root/etc" &&
exec unshare --map-user=1000 --map-group=1000 --root="$root" --wd=/home "$@"
"""


def _name(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/comm").read_text().strip()


def _family(pid):
    """Parents first, so that none is left to start a child again."""
    children = []
    with contextlib.suppress(OSError):
        children = children_of(pid)
    return [pid, *(each for child in children for each in _family(child))]


class CondorLab:
    def __init__(self, folder, runs_jobs=False, settings=""):
        self.folder, self._runs_jobs = Path(folder), runs_jobs
        need(CONDOR_ROOT / "usr/sbin/condor_schedd")
        for name in ("log", "spool", "tmp", "etc", "execute"):
            (self.folder / name).mkdir(parents=True)
        (self.folder / "etc/passwd").write_text("alice:x:1000:1000::/home:/bin/sh\n")
        (self.folder / "etc/group").write_text("alice:x:1000:\n")
        (self.folder / "etc/hosts").write_text("127.0.0.1 localhost\n")
        (self.folder / "config").write_text(
            CONFIGURATION + POOL.format(port=free_port()) * runs_jobs + settings
        )
        self._start()

    def restart(self):
        """The new schedd reads the queue back from its log."""
        self.__exit__()
        self._start()

    def _start(self):
        daemon = (
            ["condor_master", "-f"]
            if self._runs_jobs
            else ["/usr/sbin/condor_schedd", "-f", "-p", free_port()]
        )
        self.process = subprocess.Popen(self._inside(*daemon))
        self.pid = self.process.pid
        try:
            wait_for(lambda: self.run("condor_q", check=False), "the schedd")
            if self._runs_jobs:
                (self.pid,) = (pid for pid in _family(self.pid) if _name(pid) == "condor_schedd")
        except BaseException:
            self.__exit__()
            raise

    def _inside(self, *command):
        environment = ["env", "-i", "PATH=/usr/bin:/usr/sbin", "CONDOR_CONFIG=/home/config"]
        enter = ["unshare", "-Urm", "sh", "-c", ENTER, "sh", CONDOR_ROOT, self.folder]
        return list(map(str, [*environment, *enter, *command]))

    def run(self, *command, text=None, check=True):
        return subprocess.run(
            self._inside(*command), input=text, capture_output=True, text=True, check=check
        ).stdout

    def run_jobs(self, jobs, seconds, extra=""):
        lines = ("executable = /bin/sleep", f"arguments = {seconds}", "hold = false", "request_memory = 1")
        self.submit(jobs, "\n".join((*lines, "transfer_executable = false", extra)))

    def running(self):
        return self.run("condor_q", "-af", "JobStatus").split().count("2")

    def submit(self, jobs, extra=""):
        """One cluster of held jobs."""
        lines = [
            "executable = /bin/true",
            "arguments = $(Process)",
            "hold = true",
            extra,
            f"queue {jobs}",
            "",
        ]
        self.run("condor_submit", "-", text="\n".join(lines))

    def job_ids(self):
        """(cluster, proc) of each job, as condor_q gives them."""
        listing = self.run("condor_q", "-allusers", "-af", "ClusterId", "ProcId")
        return [(int(cluster), int(proc)) for cluster, proc in re.findall(r"(\d+) (\d+)", listing)]

    def remove_all(self):
        self.run("condor_rm", "-all")
        wait_for(lambda: not self.job_ids(), "the jobs to leave", 300)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for pid in _family(self.process.pid):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.process.wait()
