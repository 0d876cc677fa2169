"""The sample that snapshots are taken of, and ways to look at it from outside."""

import shutil
from pathlib import Path

from gdbext.elf.core import CoreFile, CoreMemory
from tests.support.processes import status_field
from tests.support.samples import Sample, built
from tests.support.tools import wait_for


def subject(*switches, build="64", **popen):
    return Sample(f"growth/{build}/subject", *switches, **popen)


def install(folder, build="64"):
    """As a package manager does: new files take the place of the old ones."""
    folder.mkdir(exist_ok=True)
    for name in ("subject", "libparked.so"):
        shutil.copy(built(f"growth/{build}/subject").with_name(name), folder / "new")
        (folder / "new").rename(folder / name)
    return folder / "subject"


def memory_of(path):
    return CoreMemory(CoreFile(str(path)))


def held_threads(pid):
    """Those that are stopped or traced."""
    held = []
    for task in Path(f"/proc/{pid}/task").iterdir():
        try:
            state, tracer = (status_field(pid, name, task.name) for name in ("State", "TracerPid"))
        except OSError:
            continue
        if state in "Tt" or tracer != "0":
            held.append(int(task.name))
    return held


def assert_runs_on(sample):
    wait_for(lambda: not held_threads(sample.pid), "the daemon to be let go")
    sample.ask("report")
