"""Hostlists, ranges and bitmaps, on no process."""

import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gdbext.base import units
from gdbext.base.problems import Damaged
from gdbext.daemons.slurm.common import bitmaps, hostlist, states
from tests.support.fakes import FakeMemory


@given(st.sets(st.from_regex(r"(n|gpu-|r[1-3]c)[0-9]{0,3}", fullmatch=True), min_size=1))
def test_a_hostlist_expands_to_the_names_it_was_made_from(names):
    assert sorted(hostlist.expand(hostlist.compress(names))) == sorted(names)


@given(st.sets(st.integers(0, 299)), st.sampled_from([4, 8]))
def test_a_bitmap_reads_back_and_ignores_bits_past_its_size(numbers, word):
    header = struct.pack("<2I" if word == 4 else "<2Q", 0x42434445, 300)
    data = (bitmaps.from_indices(numbers) | 1 << 301).to_bytes(40, "little")
    bitmap = bitmaps.Bitmaps(FakeMemory({0x1000: header + data}), word).read(0x1000)
    assert bitmap.indices() == sorted(numbers)
    assert [n for first, last in units.runs(sorted(numbers)) for n in range(first, last + 1)] == sorted(
        numbers
    )


@pytest.mark.parametrize(
    ("magic", "size", "code"), [(0, 8, "bitmap-dangling"), (0x42434445, 1 << 40, "absurd-count")]
)
def test_a_bad_bitmap_is_damage(magic, size, code):
    with pytest.raises(Damaged) as raised:
        bitmaps.Bitmaps(FakeMemory({0x1000: struct.pack("<3Q", magic, size, 0)}), 8).read(0x1000)
    assert raised.value.code == code


@pytest.mark.parametrize(
    ("series", "name"), [((22, 5), "UPDATE_DB"), ((25, 5), "GETENV_FAILED"), (None, "BIT_9")]
)
def test_a_reused_flag_is_named_by_release(series, name):
    assert states.job_state(0x201, series) == ("RUNNING", [name], "RUNNING")


@pytest.mark.parametrize(
    ("base", "flags", "word"),
    [
        ("MIXED", ["PLANNED"], "mixed-"),
        ("IDLE", ["PLANNED"], "planned"),
        ("ALLOCATED", ["PLANNED"], "allocated"),
    ],
)
def test_a_planned_node_is_marked_as_in_sinfo(base, flags, word):
    assert states.sinfo_state(base, flags) == word
