"""Where the kernel sends a core, and what the program that takes it does with it."""

import argparse
import glob
import os
import re
from typing import Dict, List, NamedTuple, Optional

from gdbext.base import quantities
from gdbext.doctor.host import Host

FILE, NOWHERE, SYSTEMD, APPORT, ABRT, OTHER = "file", "nowhere", "systemd-coredump", "apport", "ABRT", "other"
SYSTEMD_CONFIG = "/etc/systemd/coredump.conf"
FOLDERS = {SYSTEMD: "/var/lib/systemd/coredump", APPORT: "/var/lib/apport/coredump", ABRT: "/var/spool/abrt"}
APPORT_REPORTS = "/var/crash"
_SYSTEMD_FOLDERS = ("/etc/systemd", "/run/systemd", "/usr/local/lib/systemd", "/usr/lib/systemd")
_GIB = 1 << 30
_FIRST_WITH_LARGE_CORES, _FIRST_WITH_VENDOR_FILE = 251, 256
_JOURNAL_BYTES = 767 << 20


class Route(NamedTuple):
    kind: str
    pattern: str
    receiver: str = ""  # the program or socket that takes it

    @property
    def is_pipe(self) -> bool:
        return self.pattern.startswith("|")

    @property
    def is_relative(self) -> bool:
        return self.kind == FILE and not os.path.isabs(self.pattern)


def of(host: Host) -> Route:
    pattern = host.sysctl("kernel.core_pattern")
    uses_pid = host.sysctl("kernel.core_uses_pid") not in ("", "0")
    if pattern.startswith(("|", "@")):  # from Linux 6.16, an @ names a socket
        receiver = pattern.lstrip("|@ ").partition(" ")[0]
        name = os.path.basename(receiver)
        if name in ("", "false", "true"):
            return Route(NOWHERE, pattern)
        if name == SYSTEMD or (pattern[0] == "@" and "systemd" in receiver):
            return Route(SYSTEMD, pattern, receiver)
        kind = APPORT if name.startswith("apport") else ABRT if name.startswith("abrt") else OTHER
        return Route(kind, pattern, receiver)
    if pattern == "/dev/null" or not (pattern or uses_pid):
        return Route(NOWHERE, pattern)
    return Route(FILE, pattern + ".%p" * (uses_pid and "%p" not in pattern.replace("%%", "")))


class SystemdStorage(NamedTuple):
    storage: str  # external, journal or none
    setting: str  # that limits it. ProcessSizeMax only limits the backtrace
    most_bytes: Optional[int]
    is_built_in: bool


def systemd_storage(host: Host) -> SystemdStorage:
    release = _systemd_release(host)
    settings = _systemd_settings(host, release)
    storage = settings.get("Storage") if settings.get("Storage") in ("none", "journal") else "external"
    if storage == "journal":
        setting, built_in = "JournalSizeMax", _JOURNAL_BYTES
    else:
        large = 32 * _GIB if "64" in os.uname().machine else _GIB
        setting, built_in = "ExternalSizeMax", large if release >= _FIRST_WITH_LARGE_CORES else 2 * _GIB
    given = settings.get(setting, "")
    if given == "infinity" or re.fullmatch("0+[A-Z]?", given):
        return SystemdStorage(f"{storage}", setting, None if given == "infinity" else 0, False)
    try:
        return SystemdStorage(f"{storage}", setting, quantities.byte_count(given), False)
    except argparse.ArgumentTypeError:  # systemd ignores it too
        return SystemdStorage(f"{storage}", setting, built_in, True)


def _systemd_release(host: Host) -> int:
    """0 if unknown, which has the smallest limit."""
    folders = ("/usr/lib*/systemd", "/usr/lib/*/systemd", "/lib/systemd")
    names = (name for folder in folders for name in host.files(f"{folder}/libsystemd-shared-*.so"))
    return max((int(number) for name in names for number in re.findall(r"shared-(\d+)", name)), default=0)


def _systemd_settings(host: Host, release: int) -> Dict[str, str]:
    """Drop-ins count in the order of their names, and one in /etc hides a vendor's of the same name."""
    folders = _SYSTEMD_FOLDERS if release >= _FIRST_WITH_VENDOR_FILE else _SYSTEMD_FOLDERS[:1]
    main = [path for folder in folders for path in host.files(f"{folder}/coredump.conf")][:1]
    drop_ins = {
        os.path.basename(path): path
        for folder in reversed(_SYSTEMD_FOLDERS)
        for path in host.files(f"{folder}/coredump.conf.d/*.conf")
    }
    text = "\n".join(map(host.text, [*main, *(drop_ins[name] for name in sorted(drop_ins))]))
    return dict(re.findall(r"^[ \t]*(\w+)[ \t]*=[ \t]*(.*?)[ \t\r]*$", text, re.MULTILINE))


def places(route: Route, pids: List[int], folder: str, program: str) -> List[str]:
    """Patterns for the paths of a process's core. `pids` are those on the host and in its container."""
    if route.kind == FILE:
        known = {"%%": "%", "%P": str(pids[0]), "%p": str(pids[-1])}
        pattern = re.sub("%.?", lambda match: known.get(match.group(), "*"), glob.escape(route.pattern))
        return [os.path.join(glob.escape(folder), pattern)]
    report = f"{APPORT_REPORTS}/{glob.escape(program.replace('/', '_'))}.*.crash"
    names = {
        SYSTEMD: f"core.*.{pids[0]}.*",
        APPORT: f"core.*.{pids[0]}.*",
        ABRT: f"ccpp-*-{pids[0]}/coredump*",
    }
    own = [f"{FOLDERS[route.kind]}/{names[route.kind]}"] if route.kind in names else []
    return own + [report] * (route.kind == APPORT)
