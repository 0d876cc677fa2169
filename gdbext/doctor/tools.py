"""gdb, its Python, and what gdbext loads there."""

import json
import os
import re
import shutil
import subprocess
from typing import Dict, Generator, List, Optional

from gdbext.base import locations, units
from gdbext.base.errors import UsageError
from gdbext.doctor import probe
from gdbext.doctor.check import Check, error, note, passed, warning
from gdbext.doctor.host import Host, output_of
from gdbext.heap.kernel import compiling

_OLDEST_GDB, _OLDEST_PYTHON = (8, 2), (3, 6)
_PATIENCE = 60
_ANOTHER_GDB = "Install a newer gdb, such as conda-forge's, and name it with --gdb or GDBEXT_GDB."
# Python 2 must be able to say this too.
_SAY_PYTHON = "python import sys; print('gdbext-python: %d.%d.%d' % sys.version_info[:3])"
_RUN_PROBE = ("-x", probe.__file__, "-ex", "python answer(gdb.parameter('debug-file-directory'))")


def check(host: Host, chosen: Optional[str]) -> Generator[Check, None, List[str]]:
    """Returns the folders where this gdb looks for debug info."""
    gdb = yield from _check_gdb(host, chosen)
    found = (yield from _check_python(host, gdb)) if gdb else None
    if found is None:
        return []
    yield _check_kernel(host, found.kernel_problem)
    yield _check_packages(found.packages)
    return found.debug_folders


def _check_gdb(host: Host, chosen: Optional[str]) -> Generator[Check, None, Optional[str]]:
    try:
        gdb = locations.find_gdb(chosen)
    except UsageError as missing:
        yield error("gdb", "gdb-missing", missing.message, "Install it.", host.install("gdb"))
        return None
    banner = output_of([gdb, "--version"]).partition("\n")[0]
    version = re.match(r"GNU gdb (?:\(.*\) )?\D*(\d+)\.(\d+)\S*", banner)
    if version is None:
        yield error("gdb", "gdb-broken", f"{gdb} does not run as gdb", "Install it.", host.install("gdb"))
    elif tuple(map(int, version.groups())) < _OLDEST_GDB:
        yield error(
            "gdb", "gdb-too-old", f"{gdb} is {'.'.join(version.groups())}, older than 8.2", _ANOTHER_GDB
        )
    else:
        yield passed("gdb", f"{'.'.join(version.groups())} at {gdb}")
        return gdb
    return None


def _check_python(host: Host, gdb: str) -> Generator[Check, None, Optional[probe.Answer]]:
    line = [gdb, "-nx", "-batch", "-ex", _SAY_PYTHON, "-x", locations.LOADER, *_RUN_PROBE]
    try:
        printed = subprocess.run(
            line,
            env=locations.gdb_environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=_PATIENCE,
        ).stdout.decode("utf-8", "backslashreplace")
    except subprocess.TimeoutExpired:
        printed = f"it gave no answer in {units.duration(_PATIENCE)}"
    python = re.search(r"^gdbext-python: (\S+)", printed, re.MULTILINE)
    answer = re.search(f"^{probe.MARK}(.*)", printed, re.MULTILINE)
    name = "gdb's Python"
    if python is None:
        message = f"{gdb} has no working Python: {printed.strip().partition(chr(10))[0]}"
        yield error(name, "gdb-without-python", message, "Install the full gdb.", host.install("gdb"))
    elif tuple(map(int, python.group(1).split("."))) < _OLDEST_PYTHON:
        yield error(
            name, "gdb-python-too-old", f"gdb has Python {python.group(1)}, older than 3.6", _ANOTHER_GDB
        )
    elif answer is None:
        cause = re.search(r"^\w*Error.*", printed, re.MULTILINE)
        message = f"gdbext does not load in gdb: {cause.group() if cause else printed.strip()[-200:]}"
        yield error(name, "gdbext-does-not-load", message, "Install gdbext again, or try another gdb.")
    else:
        yield passed(name, f"{python.group(1)}; gdbext loads from {locations.PACKAGE}")
        return probe.Answer(*json.loads(answer.group(1)))
    return None


def _check_kernel(host: Host, problem: str) -> Check:
    if not problem:
        return passed("heap kernel", "compiled, and loads in gdb")
    fix = compiling.command()
    if not os.access(os.path.dirname(compiling.LIBRARY), os.W_OK):
        fix = host.as_root(fix)
    return warning(
        "heap kernel",
        "kernel-missing",
        f"the heap commands will use the slow Python twin: {problem}",
        "Compile it, on a file system that is not mounted noexec; or use the bundle, which holds it.",
        fix if shutil.which("cc") else f"{host.install('gcc')} && {fix}",
    )


def _check_packages(versions: Dict[str, str]) -> Check:
    missing = [name for name in locations.OPTIONAL_PACKAGES if name not in versions]
    if missing:
        return note(
            "packages",
            "packages-missing",
            f"gdb's Python cannot import {units.listed(missing)}",
            "Every command works without them, but source lines are not coloured.",
            f"python3 -m pip install --user {' '.join(missing)}",
        )
    return passed("packages", ", ".join(f"{name} {version}" for name, version in versions.items()))
