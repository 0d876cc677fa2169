"""Whether a crash would leave a whole core."""

import glob
import os
import re
import shlex
import stat
from typing import Iterator, Optional

from gdbext.base import units
from gdbext.doctor.check import Check, note, passed, warning
from gdbext.doctor.host import Host
from gdbext.linux import process_facts, procfs

_CHECK = "cores"
_TO_FILES = "sysctl kernel.core_pattern=/var/tmp/core.%e.%p"
_PRIVATE_ANONYMOUS = 1  # in coredump_filter
_SYSTEMD_CONFIG = "/etc/systemd/coredump.conf"
_SYSTEMD_LIMITS = ("ProcessSizeMax", "ExternalSizeMax")


def check(host: Host, pid: Optional[int]) -> Iterator[Check]:
    pattern = host.sysctl("kernel.core_pattern")
    handler = os.path.basename(pattern[1:].partition(" ")[0]) if pattern.startswith("|") else ""
    has_failed = False
    for failed in _failures(host, pid, pattern, handler):
        has_failed = True
        yield failed
    if not has_failed:
        path = (_absolute(pid, pattern) if pid else None) or pattern
        where = "" if handler or os.path.isabs(path) else ", in the daemon's working folder"
        yield passed(_CHECK, f"go to {handler or path}{where}")


def _failures(host: Host, pid: Optional[int], pattern: str, handler: str) -> Iterator[Check]:
    if pattern in ("", "/dev/null") or handler in ("false", "true"):
        message = f"cores are thrown away (core_pattern is `{pattern}`)"
        yield warning(_CHECK, "cores-discarded", message, "Keep them.", host.as_root(_TO_FILES))
    elif handler.startswith(("apport", "abrt")):
        message = f"cores go to {handler}, which drops those of programs from outside the distribution"
        yield note(_CHECK, "cores-discarded", message, "Keep them as files.", host.as_root(_TO_FILES))
    if pid:
        size = _core_size(pid)
        # The kernel ignores the limit for a pipe, but systemd applies it.
        if handler in ("", "systemd-coredump"):
            yield from _check_limit(host, pid, size)
        if handler == "systemd-coredump":
            yield from _check_systemd(host, size)
        yield from _check_dumpable(host, pid)
        if pattern and not handler:
            yield from _check_folder(host, pid, pattern, size)


def _core_size(pid: int) -> int:
    status = procfs.status(pid)
    return procfs.kilobytes(status.get("VmData")) + procfs.kilobytes(status.get("VmStk"))


def _check_limit(host: Host, pid: int, size: int) -> Iterator[Check]:
    limit = process_facts.limits_of(pid)["core_file_size"].soft
    if limit is not None and limit < size:
        outcome = f"is cut at {units.size(limit)} of about {units.size(size)}" if limit else "is not written"
        yield warning(
            _CHECK,
            "core-limit",
            f"a core of process {pid} {outcome}, by its core size limit",
            "Raise it now, and put LimitCORE=infinity in the daemon's systemd unit for its next start.",
            host.as_root(f"prlimit --pid {pid} --core=unlimited"),
        )


def _check_systemd(host: Host, size: int) -> Iterator[Check]:
    text = "\n".join(map(host.text, [_SYSTEMD_CONFIG, *sorted(glob.glob(f"{_SYSTEMD_CONFIG}.d/*.conf"))]))
    settings = dict(re.findall(r"^\s*(\w+)\s*=\s*(\S+)", text, re.MULTILINE))
    limits = [re.fullmatch(r"(\d+)([KMGT]?)B?", settings.get(name, "")) for name in _SYSTEMD_LIMITS]
    least = min(
        (int(m.group(1)) * 1024 ** " KMGT".index(m.group(2) or " ") for m in limits if m), default=size
    )
    if settings.get("Storage") == "none" or least < size:
        advice = (
            f"In {_SYSTEMD_CONFIG}, set Storage=external and raise {units.listed(_SYSTEMD_LIMITS)}. Or else:"
        )
        message = f"systemd-coredump would not keep a whole core of about {units.size(size)}"
        yield warning(_CHECK, "cores-discarded", message, advice, host.as_root(_TO_FILES))


def _check_dumpable(host: Host, pid: int) -> Iterator[Check]:
    # The kernel gives the /proc files of an undumpable process to root.
    if os.stat(f"/proc/{pid}/status").st_uid != _user_of(pid) and host.sysctl("fs.suid_dumpable") != "2":
        yield warning(
            _CHECK,
            "core-undumpable",
            f"process {pid} changed its user, so the kernel writes no core of it",
            "Allow that, and restart the daemon. `gdbext snapshot` works meanwhile.",
            host.as_root(f"{_TO_FILES} fs.suid_dumpable=2"),
        )
    wanted = host.text(f"/proc/{pid}/coredump_filter")
    if wanted and not int(wanted, 16) & _PRIVATE_ANONYMOUS:
        message = f"the coredump_filter of process {pid} leaves out its heap"
        fix = f"echo 0x33 | {host.as_root(f'tee /proc/{pid}/coredump_filter')}"
        yield warning(_CHECK, "core-filter", message, "Restore the usual one.", fix)


def _user_of(pid: int) -> int:
    return int(procfs.status(pid)["Uid"].split()[1])


def _absolute(pid: int, pattern: str) -> Optional[str]:
    try:
        return os.path.join(os.readlink(f"/proc/{pid}/cwd"), pattern)
    except OSError:
        return None  # the ptrace check says why


def _check_folder(host: Host, pid: int, pattern: str, size: int) -> Iterator[Check]:
    folder = os.path.dirname(_absolute(pid, pattern) or "")
    if not folder or "%" in folder:
        return
    seen = procfs.root(pid) + folder
    if not os.path.isdir(seen):
        fix = host.as_root(f"install -d -m 1777 {shlex.quote(folder)}")
        yield warning(_CHECK, "core-folder", f"cores go to {folder}, which does not exist", "Make it.", fix)
        return
    space = os.statvfs(seen)
    problem = (
        "where the daemon cannot write" if not _may_write(pid, seen) or space.f_flag & os.ST_RDONLY else ""
    )
    if not problem and space.f_blocks and space.f_bavail * space.f_frsize < size:
        problem = f"which has no room for about {units.size(size)}"
    if problem:
        message = f"cores go to {folder}, {problem}"
        yield warning(_CHECK, "core-folder", message, "Send them elsewhere.", host.as_root(_TO_FILES))


def _may_write(pid: int, folder: str) -> bool:
    process, status = procfs.status(pid), os.stat(folder)
    groups = {int(group) for group in (process["Gid"].split()[1], *process["Groups"].split())}
    if _user_of(pid) in (0, status.st_uid):
        return _user_of(pid) == 0 or bool(status.st_mode & stat.S_IWUSR)
    return bool(status.st_mode & (stat.S_IWGRP if status.st_gid in groups else stat.S_IWOTH))
