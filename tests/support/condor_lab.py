"""Debian 13's real condor_schedd on loopback, run from the folder that `make condor-real` unpacks."""

import re
import subprocess
from pathlib import Path

from tests.support.slurm_lab import free_port
from tests.support.tools import CACHE, wait_for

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
# The second namespace makes us an ordinary user, as the schedd takes no jobs from root.
ENTER = """
root=$1 folder=$2; shift 2
mount --rbind /proc "$root/proc" && mount --rbind /dev "$root/dev" &&
mount --bind "$folder" "$root/home" && mount --bind "$folder/tmp" "$root/tmp" &&
mount --bind "$folder/etc" "$root/etc" &&
exec unshare --map-user=1000 --map-group=1000 --root="$root" --wd=/home "$@"
"""


class CondorLab:
    def __init__(self, folder):
        self.folder = Path(folder)
        for name in ("log", "spool", "tmp", "etc"):
            (self.folder / name).mkdir(parents=True)
        (self.folder / "etc/passwd").write_text("alice:x:1000:1000::/home:/bin/sh\n")
        (self.folder / "etc/group").write_text("alice:x:1000:\n")
        (self.folder / "etc/hosts").write_text("127.0.0.1 localhost\n")
        (self.folder / "config").write_text(CONFIGURATION)
        self._start()

    def restart(self):
        """The new schedd reads the queue back from its log."""
        self.__exit__()
        self._start()

    def _start(self):
        self.process = subprocess.Popen(self._inside("/usr/sbin/condor_schedd", "-f", "-p", free_port()))
        self.pid = self.process.pid
        try:
            wait_for(lambda: self.run("condor_q", check=False), "the schedd")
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
        self.process.kill()
        self.process.wait()
