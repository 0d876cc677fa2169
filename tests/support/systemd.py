"""A real systemd of our own: a user's manager, in a cgroup, mounts and pids that nothing else shares."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.processes import children_of
from tests.support.tools import need, wait_for

START = """
mount -t cgroup2 none /sys/fs/cgroup && mount -t tmpfs none /run && mount --bind "$0/lib" /var/lib &&
mkdir -p /run/systemd/system /run/user && /lib/systemd/systemd --user --unit=idle.target --log-target=console; exit
"""


def _new_cgroup():
    mounts = re.findall(r"^\S+ (\S+) cgroup2 ", Path("/proc/mounts").read_text(), re.M)
    own = Path("/proc/self/cgroup").read_text().partition("0::")[2].strip()
    try:
        folder = Path(mounts[0] + own) / f"gdbext-test-{os.urandom(4).hex()}"
        folder.mkdir()
    except (IndexError, OSError):
        pytest.skip("no cgroup of version 2 can be made here")
    return folder


class Systemd:
    """Its /var/lib is `lib`, and its services find their commands in `path`."""

    def __init__(self, folder, path):
        need("/lib/systemd/systemd")
        self.units, self.lib, self.log = folder / "units", folder / "lib", folder / "systemd.log"
        self.lib.mkdir()
        for name in ("idle.target", "basic.target", "shutdown.target"):
            self.add(name, "[Unit]\n")
        self.add(
            "service.d/log.conf", f"[Service]\nEnvironment=PATH={path}\nStandardOutput=append:{self.log}\n"
        )
        self._environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "XDG_RUNTIME_DIR": "/run/user",
            "SYSTEMD_UNIT_PATH": str(self.units),
        }
        self._cgroup = _new_cgroup()
        join = ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', self._cgroup]
        unshare = ["unshare", "--cgroup", "--pid", "--mount-proc", "--kill-child"]
        with open(self.log, "a") as log:
            self._process = subprocess.Popen(
                [*join, *unshare, "sh", "-c", START, folder], env=self._environment, stdout=log, stderr=log
            )

    def add(self, name, text):
        (self.units / name).parent.mkdir(parents=True, exist_ok=True)
        (self.units / name).write_text(text)

    def inside(self, *line):
        enter = ["nsenter", "--target", str(self._first), "--pid", "--mount"]
        return subprocess.run([*enter, *line], env=self._environment, capture_output=True, text=True)

    def control(self, *arguments):
        done = self.inside("systemctl", "--user", *arguments)
        assert done.returncode == 0, done.stderr + self.log.read_text()
        return done.stdout.strip()

    def value(self, unit, name):
        return self.control("show", "--value", "-p", name, unit)

    def has_said(self, words, times=1):
        wait_for(lambda: self.log.read_text().count(words) >= times, f"`{words}` in {self.log}")

    def __enter__(self):
        try:
            (self._first,) = wait_for(lambda: children_of(self._process.pid), "the namespace")
            wait_for(
                lambda: "running" in self.inside("systemctl", "--user", "is-system-running").stdout, "systemd"
            )
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        wait_for(lambda: "populated 0" in (self._cgroup / "cgroup.events").read_text(), "its services to end")
        for folder, _, _ in os.walk(self._cgroup, topdown=False):
            os.rmdir(folder)
