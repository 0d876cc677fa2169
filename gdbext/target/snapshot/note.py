"""The note that makes a core a snapshot. docs/snapshots.md gives the format."""

import json
from typing import List, NamedTuple, Optional

from gdbext.errors import UsageError
from gdbext.plain import from_plain, to_plain
from gdbext.target.corefile import CoreFile
from gdbext.target.facts import ProcessFacts

OWNER, TYPE = b"GDBEXT", 0x47584E31
FORMAT = 1


class SnapshotNote(NamedTuple):
    format: int
    written_by: str
    temporary: bool  # taken for one command, and gone when that ends
    pause_seconds: float
    process: ProcessFacts
    unstopped_threads: List[int]  # stuck in the kernel, so that only their pc, sp and arguments are known


def encode(note: SnapshotNote) -> bytes:
    return json.dumps(to_plain(note), separators=(",", ":")).encode("ascii")


def read(core: CoreFile) -> Optional[SnapshotNote]:
    """None for a plain core. A snapshot whose note is damaged is as good as one."""
    try:
        plain = json.loads(core.note(TYPE, OWNER).decode("ascii"))
        if plain["format"] > FORMAT:
            raise UsageError(
                f"{core.path} is a snapshot in format {plain['format']}, and this gdbext reads up to {FORMAT}",
                "Upgrade gdbext.",
            )
        return from_plain(SnapshotNote, plain)
    except (ValueError, TypeError, KeyError, RecursionError):
        return None
