"""What is written to disk: a snapshot's note, and the lines of a watch file."""

import json
import shutil
import struct
from pathlib import Path

from tests.contract.scenarios.steps import only, settle, snapshot
from tests.support.samples import Sample, built
from tests.support.tools import wait_for

_NOTE_TYPE_AND_OWNER = struct.pack("<I", 0x47584E31) + b"GDBEXT\0\0"


def _note_in(path):
    """Found as docs/snapshot-format.md describes it."""
    data = path.read_bytes()
    at = data.index(_NOTE_TYPE_AND_OWNER)
    (size,), start = struct.unpack_from("<I", data, at - 4), at + len(_NOTE_TYPE_AND_OWNER)
    return json.loads(data[start : start + size].decode("ascii"))


def snapshot_note(product, folder):
    """A child, an open file and a deleted program leave no list of objects empty."""

    def complete_note():
        (folder / "core").unlink(missing_ok=True)
        snapshot(product, sample.pid, folder / "core")
        note = _note_in(folder / "core")
        # The search for these has a time limit.
        return note["process"]["pipe_ends"] and note

    program = Path(shutil.copy(built("faults/64/hangs"), folder))
    with open(folder / "log", "w") as log, Sample(program, "dead", stderr=log) as sample:
        settle(sample.pid)
        program.unlink()
        yield "", wait_for(complete_note, "a note with the other ends of the pipes")
        yield "", only(snapshot(product, sample.pid, folder / "again"))


def watch_lines(product, folder):
    for variant, sample_line in {
        "slurm": "slurm-2.2.4/slurmctld leak copies=40",
        "damaged": "heap/64/planted overflow",
    }.items():
        with Sample(*sample_line.split()) as sample:
            settle(sample.pid)
            product.record("leak-watch", "-p", sample.pid, "--count", 1, "-o", folder / variant)
        yield variant, json.loads((folder / variant).read_bytes().decode("ascii"))


SCENARIOS = {"snapshot-note": snapshot_note, "watch-line": watch_lines}
