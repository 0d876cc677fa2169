"""A Target needs no debugger."""

import os
import signal

import pytest

from gdbext.base.errors import Incomplete, MissingDebugInfo
from gdbext.daemons.registry import heap_of, recognise
from gdbext.elf.core import CoreFile
from gdbext.linux.pause import Terms
from gdbext.snapshot import capture
from gdbext.target.opening import open_target
from tests.support.fakes import CHAR, FakeProcess, integer, pointer, struct
from tests.support.samples import Sample

JOB = struct("struct job", id=integer(), name=pointer(CHAR))


def test_variables_get_their_types_from_the_type_source():
    process = FakeProcess(JOB)
    process.define("first_job", pointer(JOB), process.new(JOB, id=7, name="train"))
    job = process.target().variable("first_job").follow()
    assert (job.number("id"), job.text("name")) == (7, "train")
    with pytest.raises(MissingDebugInfo):
        process.target().type("struct node")


def test_what_needs_a_debugger_is_unchecked():
    with pytest.raises(Incomplete, match="need a debugger"):
        FakeProcess().target().evaluate("1")


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_the_leaks_of_a_snapshot_are_counted_without_one(tmp_path):
    with Sample("safety/filler", "blocks=10000") as sample, open(tmp_path / "core", "w+b") as file:
        capture.take(sample.pid, file, capture.Settings("core", Terms(60)))
    heap = heap_of(open_target(core=CoreFile(file.name)))
    assert sum(tally.blocks for _, tally in heap.counted_lost()) == sample.truth["lost_blocks"]


def test_a_stopped_process_is_recognised_without_one():
    with Sample("slurm-14.03.5/slurmctld") as sample:
        os.kill(sample.pid, signal.SIGSTOP)
        assert recognise(open_target(sample.pid)).name == "slurmctld"
