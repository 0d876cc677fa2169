"""The heap under glibc's debugging malloc, and in huge pages."""

import contextlib
import os
from pathlib import Path

import pytest

from tests.support.samples import Sample, gcore

SURPLUS = Path("/proc/sys/vm/nr_overcommit_hugepages")


def assert_counts(gdbext, sample, *target):
    result = gdbext("leak-scan", *target)
    assert not result.unchecked and result.codes == {"leak"}
    assert result.summary["leaked_blocks"] == sample.truth["lost_blocks"]


@pytest.mark.parametrize("check", ["3", "0"])
def test_under_malloc_check(system_gdbext, check):
    environment = {**os.environ, "LD_PRELOAD": "libc_malloc_debug.so.0", "MALLOC_CHECK_": check}
    with Sample("heap/crowd", "blocks=40000", env=environment) as sample:
        if "malloc_debug" not in Path(f"/proc/{sample.pid}/maps").read_text():
            pytest.skip("this glibc is older than 2.34")
        assert_counts(system_gdbext, sample, "-p", sample.pid)


@contextlib.contextmanager
def huge_pages_on_demand():
    if not os.access(SURPLUS, os.W_OK):
        pytest.skip("no huge pages can be had here")
    before = SURPLUS.read_text()
    SURPLUS.write_text(str(int(before) + 64))
    try:
        yield
    finally:
        SURPLUS.write_text(before)


def test_in_huge_pages(system_gdbext, tmp_path):
    environment = {**os.environ, "GLIBC_TUNABLES": "glibc.malloc.hugetlb=2"}
    with huge_pages_on_demand(), Sample("heap/crowd", "blocks=400000", env=environment) as sample:
        if "anon_hugepage" not in Path(f"/proc/{sample.pid}/maps").read_text():
            pytest.skip("the kernel gave no huge page")
        for target in (
            ("-p", sample.pid),
            ("-p", sample.pid, "--attach"),
            ("-c", gcore(sample.pid, tmp_path / "core")),
        ):
            assert_counts(system_gdbext, sample, *target)
