"""The processes that a test has started, directly or not."""

import contextlib
from pathlib import Path

MARK = "GDBEXT_TEST_RUN"


def marked(mark):
    """Those that inherited MARK=mark, even if their parents have gone."""
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if f"{MARK}={mark}\0".encode() in (entry / "environ").read_bytes():
                found.append(int(entry.name))
    return found


def named(pids, name):
    for pid in pids:
        with contextlib.suppress(OSError):
            if Path(f"/proc/{pid}/comm").read_text() == f"{name}\n":
                yield pid


def children_of(pid):
    """Those that its main thread started."""
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def status_field(pid, name, task=None):
    text = Path(f"/proc/{pid}/task/{task or pid}/status").read_text(errors="replace")
    return f"\n{text}".partition(f"\n{name}:")[2].split()[0]


def is_stopped(pid):
    return status_field(pid, "State") == "T"
