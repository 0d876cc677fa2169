"""The C kernel against its Python twin, and both against a naive scan."""

import os
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gdbext.cdata import ranges
from gdbext.heap.kernel import native
from tests.support.random_heaps import MadeHeap, Pass
from tests.support.tools import ROOT, need

LIBRARY = os.environ.get("SANITIZED_KERNEL", native.LIBRARY)


def heaps(damage):
    return st.builds(MadeHeap, st.integers(0, 1 << 32), st.sampled_from([8, 4]), st.integers(1, 60), damage)


@settings(max_examples=250)
@given(heaps(st.sampled_from([0, 1, 3, 30])))
def test_the_kernel_answers_as_its_twin_does(heap):
    assert Pass(heap, LIBRARY).log == Pass(heap).log


@pytest.mark.parametrize("word", [8, 4])
def test_a_queue_long_enough_to_look_ahead_in_answers_as_its_twin_does(word):
    heap = MadeHeap(1, word, 1500, 0)
    assert Pass(heap, LIBRARY).log == Pass(heap).log


@settings(max_examples=60)
@given(heaps(st.just(0)))
def test_the_kernel_finds_what_a_naive_scan_does(heap):
    done = Pass(heap, LIBRARY, plain=True)
    tables = done.tables
    assert {tables.starts[i]: tables.words[i] * heap.word for i in range(tables.count)} == heap.used
    assert done.idle == set(heap.cached)
    assert done.unreached == heap.unreachable()


def test_the_kernel_is_clean_under_sanitizers(tmp_path):
    library = tmp_path / "libscan.so"
    flags = ["-O1", "-g", "-shared", "-fPIC", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    subprocess.run(["gcc", *flags, "-o", library, ROOT / "gdbext/heap/kernel/scan.c"], check=True)
    runtime = need(subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip())
    environment = {"LD_PRELOAD": runtime, "ASAN_OPTIONS": "detect_leaks=0", "SANITIZED_KERNEL": str(library)}
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-qs", "-p", "no:cacheprovider", __file__, "-k", "as_its_twin"],
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "3 passed" in done.stdout, done.stdout[-3000:] + done.stderr[-3000:]


def test_the_kernel_needs_no_other_library():
    listing = subprocess.check_output(["readelf", "-dW", "--dyn-syms", native.LIBRARY], text=True)
    assert "scan_walk" in listing and "NEEDED" not in listing and listing.count(" UND ") == 1


stretches = st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40)).map(sorted).map(tuple), max_size=6)


@given(stretches, stretches)
def test_ranges_behave_as_sets(kept, holes):
    def members(some):
        return {number for start, end in some for number in range(start, end)}

    left = ranges.without(ranges.merged(kept), holes)
    assert members(left) == members(kept) - members(holes)
    assert ranges.total(left) == len(members(left))
    assert {number for number in range(41) if ranges.holding(left, number)} == members(left)
