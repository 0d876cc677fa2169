"""A real controller's core, read where one of its libraries is missing."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.old_cores import with_file_elsewhere
from tests.support.profiles import BUILDS, ONLY_WITH_DWARF
from tests.support.slurm_lab import SlurmLab


@pytest.fixture(scope="module", params=BUILDS)
def lab(request, tmp_path_factory):
    with SlurmLab(tmp_path_factory.mktemp("lab"), request.param, slurmd=False) as lab:
        lab.wait_until(lab.submit("--gres=gpu:1"), "CONFIGURING", "RUNNING")
        yield lab


def without(absent, core, folder):
    return with_file_elsewhere(Path(shutil.copy(core, folder)), absent)


@ONLY_WITH_DWARF
@pytest.mark.parametrize("absent", ["libslurmfull.so", "select_cons_tres.so"])
def test_a_core_without_one_of_its_libraries_is_not_clean(system_gdbext, lab, core, tmp_path, absent):
    result = system_gdbext("slurm-check", "-c", without(absent, core, tmp_path))
    assert result.status == "incomplete"
    assert all(f"{absent} is not on this machine" in gap["message"] for gap in result.unchecked)


def test_without_libc_no_variable_passes_for_a_caller(system_gdbext, lab, core, tmp_path):
    result = system_gdbext("hang-explain", "-c", without("libc.so.6", core, tmp_path))
    symbols = subprocess.run(["nm", lab.build.controller], capture_output=True, text=True, check=True).stdout
    variables = set(re.findall(r" [bBdD] (\w+)", symbols))
    functions = {frame["function"] for row in result.tables["stacks"] for frame in row["frames"]}
    assert functions and not functions & variables
    assert result.status == "incomplete"


def test_stacks_that_gdb_cannot_unwind_are_not_called_healthy(gdbext, core, tmp_path):
    result = gdbext("hang-explain", "-c", without("sched_backfill.so", core, tmp_path))
    gaps = " ".join(gap["message"] for gap in result.unchecked)
    assert "sched_backfill.so is not on this machine" in gaps and "libc.so" not in gaps
