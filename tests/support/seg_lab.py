"""Debian's real, stripped SEG on a throwaway log, with a packaged module or a sample one."""

import contextlib
import os
import subprocess
import time
from pathlib import Path

from tests.support.samples import allow_cores, built
from tests.support.tools import CACHE, need, wait_for

SEG = "/usr/sbin/globus-scheduler-event-generator"
LIBRARIES = "lib/x86_64-linux-gnu"
PACKAGED = CACHE / "seg-modules/usr" / LIBRARIES
STARTED = int(time.time()) - 1000


def event(scheduler, job, when=STARTED + 10, padding=0):
    """A log line that makes the module report a job."""
    filler, date = "x" * padding, time.strftime("%m/%d/%Y %H:%M:%S", time.gmtime(when))
    return {
        "lsf": f'"JOB_NEW" "6.2" {when} {job} {filler}\n',
        "fork": f"001;{when};{job};1;0{filler}\n",
        "pbs": f"{date};0008;PBS_Server;Job;{job};Job Queued{filler}\n",
        "sge": f"{when}:job_log:{when}:pending:{job}:0:NONE::alice:host:0:1024:{when}:name:{filler}\n",
    }[scheduler]


class SegLab:
    def __init__(self, folder, scheduler):
        """Make the log, with one event, and the configuration. `start` then runs the daemon."""
        self.folder, self.scheduler, self.process = Path(folder), scheduler, None
        self.logs = self.folder / "log"
        self.logs.mkdir(parents=True)
        names = {"lsf": "lsb.events", "pbs": time.strftime("%Y%m%d", time.gmtime(STARTED))}
        self.log = self.logs / names.get(scheduler, "events")
        self.log.write_text(event(scheduler, 101))
        configured = self.logs if scheduler in names else self.log
        (self.folder / f"globus-{scheduler}.conf").write_text(f"log_path={configured}\n")

    def start(self, *arguments, module=None, switches="", wrapper=()):
        name = f"libglobus_seg_{self.scheduler}.so"
        (self.folder / LIBRARIES).mkdir(parents=True)
        (self.folder / LIBRARIES / name).symlink_to(module or need(PACKAGED / name))
        environment = {
            "GLOBUS_LOCATION": self.folder,
            "LD_PRELOAD": built("seg/private_etc.so"),
            "SAMPLE_ETC": self.folder,
            "SAMPLE_LOG": self.log,
            "SAMPLE_SWITCHES": switches,
            "TZ": "UTC",
        }
        with open(self.folder / "out", "w") as output, open(self.folder / "err", "w") as errors:
            self.process = subprocess.Popen(
                [*wrapper, need(SEG), "-s", self.scheduler, "-t", str(STARTED), *map(str, arguments)],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=errors,
                env=environment,
                cwd=self.folder,
                preexec_fn=allow_cores,
            )
        self.pid = self.process.pid
        return self

    def start_sample(self, build, switches=""):
        self.start(module=built(f"seg/{build}/libglobus_seg_{self.scheduler}.so"), switches=switches)
        wait_for(lambda: "ready" in self.errors, "the sample module")
        self.state = self.errors.split()[0].partition("=")[2]
        return self

    @property
    def errors(self):
        return (self.folder / "err").read_text()

    def append(self, job, **details):
        with open(self.log, "a") as log:
            log.write(event(self.scheduler, job, **details))

    def wait_for_job(self, job):
        wait_for(lambda: f";{job}" in (self.folder / "out").read_text(), f"the event of job {job}")
        return self.wait_until_asleep()

    def _status(self):
        return Path(f"/proc/{self.pid}/stat").read_text().rpartition(") ")[2].split()

    def wait_until_asleep(self):
        wait_for(lambda: self._status()[0] == "S", "the SEG to sleep")
        return self

    def wait_until_spinning(self):
        wait_for(lambda: int(self._status()[11]) + int(self._status()[12]) >= 10, "the SEG to spin")
        return self

    def open_logs(self):
        links = []
        for descriptor in Path(f"/proc/{self.pid}/fd").iterdir():
            try:
                links.append(os.readlink(descriptor))
            except FileNotFoundError:
                continue
        return [link for link in links if link.startswith(str(self.logs))]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process.stdin.close()


@contextlib.contextmanager
def deleted_log(folder):
    """For the manual, like the next."""
    with SegLab(folder, "lsf") as lab:
        lab.start().wait_for_job(101)
        lab.log.unlink()
        lab.append(102)
        yield lab.pid


@contextlib.contextmanager
def faults_of_2006(folder):
    with SegLab(folder, "lsf") as lab:
        lab.log.write_text(event("lsf", 101, padding=5000))
        yield lab.start_sample("stripped", "never_grow keep_handles=100000").pid
