"""The machine's settings and its package manager."""

import glob
import os
import shlex
import shutil
import subprocess
from typing import List, Optional

from gdbext.linux import procfs

_PATIENCE = 20
_INSTALLERS = ("apt-get", "dnf", "yum", "zypper")


def output_of(command: List[str]) -> str:
    """Empty if it fails."""
    try:
        printed = subprocess.check_output(command, stderr=subprocess.DEVNULL, timeout=_PATIENCE)
    except (OSError, subprocess.SubprocessError):
        return ""
    return os.fsdecode(printed).strip()


class Host:
    """`root` is where /proc/sys, /sys and /etc are found."""

    def __init__(self, root: str = "") -> None:
        self._root = root
        self.installer = next(filter(shutil.which, _INSTALLERS), "")

    def text(self, path: str) -> str:
        """Empty if there is no such file."""
        return procfs.text_of(self._root + path)

    def paths(self, pattern: str) -> List[str]:
        return glob.glob(glob.escape(self._root) + pattern)

    def files(self, pattern: str) -> List[str]:
        """As `text` takes them."""
        return [path[len(self._root) :] for path in self.paths(pattern)]

    def sysctl(self, name: str) -> str:
        return self.text("/proc/sys/" + name.replace(".", "/"))

    @property
    def is_container(self) -> bool:
        marks = ("/.dockerenv", "/run/.containerenv", "/.singularity.d", "/run/secrets/kubernetes.io")
        return any(os.path.exists(self._root + mark) for mark in marks)

    def as_root(self, command: str) -> str:
        return command if os.geteuid() == 0 else f"sudo {command}"

    def install(self, package: str) -> str:
        return self.as_root(f"{self.installer or 'dnf'} install {package}")

    def package_of(self, path: str) -> Optional[str]:
        if self.installer == "apt-get":
            # dpkg may know /usr/bin/x as /bin/x.
            owners = (
                output_of(["dpkg-query", "--search", known]) for known in (path, path.replace("/usr", "", 1))
            )
            return next(filter(None, owners), "").rpartition("\n")[2].partition(":")[0] or None
        return output_of(["rpm", "--query", "--queryformat", "%{NAME}", "--file", path]) or None

    def install_debug_info(self, packages: List[str]) -> str:
        if self.installer in ("dnf", "yum"):
            return self.as_root(f"{self.installer} debuginfo-install {' '.join(map(shlex.quote, packages))}")
        suffix = "-dbgsym" if self.installer == "apt-get" else "-debuginfo"
        return self.install(" ".join(shlex.quote(package + suffix) for package in packages))
