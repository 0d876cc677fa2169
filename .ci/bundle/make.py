"""`make bundle`: one executable file with gdbext, its kernel for each processor, tabulate and pygments."""

import hashlib
import os
import runpy
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MACHINES = ("x86_64", "aarch64")
# The last releases that run on Python 3.6. Their licences come along, in their .dist-info folders.
PACKAGES = ("pygments==2.14.0", "tabulate==0.8.10")
# RHEL 8 may have no python3, but gdb and dnf bring platform-python. Python skips this to reach the archive.
HEADER = b"""#!/bin/sh
for python in python3 /usr/libexec/platform-python; do
  command -v "$python" >/dev/null && exec "$python" -I "$0" "$@"
done
echo "gdbext: there is no Python 3 here. Install the python3 package." >&2
exit 2
"""


def contents(work):
    files = {"__main__.py": Path(__file__).with_name("start.py"), "LICENSE": ROOT / "LICENSE"}
    for machine in MACHINES:
        name = f"libscan-{machine}.so"
        files[f"gdbext/heap/kernel/{name}"] = work / name
        foreign = {"CC": f"clang --target={machine}-linux-gnu -fuse-ld=lld"}
        subprocess.run(
            [sys.executable, ROOT / "gdbext/heap/kernel/compiling.py", work / name],
            env={**os.environ, **({} if machine == os.uname().machine else foreign)},
            check=True,
        )
    for path in (ROOT / "gdbext").rglob("*"):
        if path.suffix in (".py", ".c", ".h", ".gz", ".json", ".service", ".conf", ".yml"):
            files[str(path.relative_to(ROOT))] = path
    yield from ((name, path.read_bytes()) for name, path in files.items())

    download = ["download", "-q", "--disable-pip-version-check", "--no-deps", "--only-binary=:all:"]
    subprocess.run(
        [sys.executable, "-m", "pip", *download, "--python-version=3.6", f"--dest={work}", *PACKAGES],
        check=True,
    )
    for wheel in map(zipfile.ZipFile, work.glob("*.whl")):
        yield from ((name, wheel.read(name)) for name in wheel.namelist())


def main(output):
    version = runpy.run_path(str(ROOT / "gdbext/__init__.py"))["__version__"]
    with tempfile.TemporaryDirectory() as work:
        files = sorted(contents(Path(work)))
    # It names the unpacked copy, so that another build is never mistaken for this one.
    files.append(("BUILD", f"{version}-{hashlib.sha256(repr(files).encode()).hexdigest()[:12]}".encode()))
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_bytes(HEADER)
    with zipfile.ZipFile(output, "a") as bundle:
        for name, data in files:
            bundle.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)  # undated, so builds repeat
    output.chmod(0o755)
    print(
        f"{output}: {output.stat().st_size / 1e6:.1f} MB. Copy it to the daemon's host, and run it as gdbext."
    )


main(Path(sys.argv[1]))
