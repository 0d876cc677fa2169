"""Whether a crash would leave a whole core."""

import os
import shlex
import stat
from typing import Iterator, Optional

from gdbext.base import units
from gdbext.doctor import core_routes
from gdbext.doctor.check import Check, note, passed, warning
from gdbext.doctor.core_routes import ABRT, APPORT, FILE, FOLDERS, NOWHERE, SYSTEMD, Route
from gdbext.doctor.host import Host
from gdbext.linux import process_facts, processes, procfs
from gdbext.snapshot import pages

_CHECK = "cores"
_TO_FILES = "sysctl kernel.core_pattern=/var/tmp/core.%e.%p"
_PRIVATE_ANONYMOUS = 1  # in coredump_filter
_DUMPABLE_FOR_ROOT = "2"


def check(host: Host, pid: Optional[int]) -> Iterator[Check]:
    route = core_routes.of(host)
    failures = list(_failures(host, pid, route))
    yield from failures or [passed(_CHECK, f"go to {_destination(host, pid, route)}")]


def _destination(host: Host, pid: Optional[int], route: Route) -> str:
    if route.kind == FILE:
        path = (_absolute(pid, route.pattern) if pid else None) or route.pattern
        return path + ", in the daemon's working folder" * (not os.path.isabs(path))
    if route.kind == SYSTEMD and core_routes.systemd_storage(host).storage == "journal":
        return "systemd-coredump, in the journal; `coredumpctl dump` gives one"
    if route.kind == APPORT:
        return (
            f"apport, in a report in {core_routes.APPORT_REPORTS} for a packaged program, "
            f"and in {FOLDERS[APPORT]} if the core size limit allows"
        )
    return f"{route.kind}, in {FOLDERS[route.kind]}" if route.kind in FOLDERS else route.receiver


def _failures(host: Host, pid: Optional[int], route: Route) -> Iterator[Check]:
    if route.kind == NOWHERE:
        message = f"cores are thrown away (core_pattern is `{route.pattern}`)"
        yield warning(_CHECK, "cores-discarded", message, "Keep them.", host.as_root(_TO_FILES))
    elif route.kind == ABRT:
        message = (
            f"cores go to ABRT, in {FOLDERS[ABRT]}; it drops those of programs from outside the distribution"
        )
        yield note(_CHECK, "cores-discarded", message, "Keep them as files.", host.as_root(_TO_FILES))
    size = _core_size(pid) if pid else 1
    if pid and route.kind != NOWHERE:
        yield from _check_limit(host, pid, route, size)
    if route.kind == SYSTEMD:
        yield from _check_systemd(host, size)
    if pid:
        yield from _check_dumpable(host, pid, route)
    if pid and route.kind == FILE:
        yield from _check_folder(host, pid, route.pattern, size)


def _core_size(pid: int) -> int:
    status = procfs.status(pid)
    return procfs.kilobytes(status.get("VmData")) + procfs.kilobytes(status.get("VmStk"))


def _check_limit(host: Host, pid: int, route: Route, size: int) -> Iterator[Check]:
    limit = process_facts.limits_of(pid)["core_file_size"].soft
    if limit is None or limit >= size:
        return
    # The kernel ignores the limit for a pipe, unless it is 1. systemd applies it, and so does apport to the
    # core of a program that no package owns.
    applies = route.kind in (FILE, SYSTEMD) or (route.is_pipe and limit == 1)
    if applies or (route.kind == APPORT and not host.package_of(processes.describe(pid).executable or "")):
        is_cut = limit >= pages.PAGE and route.kind != APPORT
        outcome = f"is cut at {units.size(limit)} of about {units.size(size)}" if is_cut else "is not written"
        yield warning(
            _CHECK,
            "core-limit",
            f"a core of process {pid} {outcome}, by its core size limit",
            "Raise it now, and put LimitCORE=infinity in the daemon's systemd unit for its next start.",
            host.as_root(f"prlimit --pid {pid} --core=unlimited"),
        )


def _check_systemd(host: Host, size: int) -> Iterator[Check]:
    storage, setting, most, is_built_in = core_routes.systemd_storage(host)
    if storage == "none" or most == 0:
        message = f"systemd-coredump keeps no cores ({f'{setting}=0' if most == 0 else 'Storage=none'})"
    elif most is not None and most < size:
        message = (
            f"systemd-coredump would not keep a whole core of about {units.size(size)}: "
            f"{'its built-in ' * is_built_in}{setting} is {units.size(most)}"
        )
    else:
        return
    advice = (
        f"In {core_routes.SYSTEMD_CONFIG}.d/zz-local.conf, under [Coredump], set Storage=external and "
        "ExternalSizeMax=1T. Or else:"
    )
    yield warning(_CHECK, "cores-discarded", message, advice, host.as_root(_TO_FILES))


def _check_dumpable(host: Host, pid: int, route: Route) -> Iterator[Check]:
    # The kernel gives the /proc files of an undumpable process to root.
    if os.stat(f"/proc/{pid}/status").st_uid != _user_of(pid):
        is_allowed = host.sysctl("fs.suid_dumpable") == _DUMPABLE_FOR_ROOT
        if not is_allowed or route.is_relative:
            yield warning(
                _CHECK,
                "core-undumpable",
                f"process {pid} changed its user, so the kernel writes no core of it"
                + f" to a relative path such as `{route.pattern}`" * is_allowed,
                "Give core_pattern an absolute path."
                if is_allowed
                else "Allow that, and restart the daemon. `gdbext snapshot` works meanwhile.",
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
    # The core of a process that changed its user is written as root.
    is_by_root = os.stat(f"/proc/{pid}/status").st_uid != _user_of(pid) and os.path.isabs(pattern)
    is_writable = (is_by_root or _may_write(pid, seen)) and not space.f_flag & os.ST_RDONLY
    problem = "" if is_writable else "where the daemon cannot write"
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
