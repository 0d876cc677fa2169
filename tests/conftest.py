import os
import subprocess

import pytest

from gdbext.tracing.probes import host
from tests.support.launcher import Gdbext
from tests.support.planted_faults import Patient
from tests.support.running import heed_signals
from tests.support.samples import Sample, gcore
from tests.support.slurm_lab import WITH_DWARF, SlurmLab
from tests.support.tools import GDBS, IS_GUEST, ROOT

if not IS_GUEST:  # part of it is compiled for the host
    import hypothesis

    hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
    hypothesis.settings.load_profile("seeded")


def pytest_sessionstart():
    heed_signals()


def pytest_configure(config):
    """Hides libc's debug info, which valgrind brings, from the system's gdb; the newest gdb still reads it.

    Most sites have none, and reading it is half the time of a short test.
    """
    wrapper = ROOT / "build" / "bin" / "gdb"
    if not hasattr(config, "workerinput"):
        wrapper.parent.mkdir(parents=True, exist_ok=True)
        wrapper.write_text(
            f'#!/bin/sh\nexec {GDBS["system"].path} -iex "set debug-file-directory /none" "$@"\n'
        )
        wrapper.chmod(0o755)
    GDBS["system"] = GDBS["system"]._replace(path=str(wrapper))


@pytest.fixture(params=os.environ.get("GDBEXT_TEST_GDBS", " ".join(GDBS)).split())
def gdbext(request):
    """Runs a test under every gdb. GDBEXT_TEST_GDBS=system narrows that."""
    return Gdbext(request.param)


@pytest.fixture(scope="session")
def system_gdbext():
    """For long tests of logic that no gdb version affects."""
    return Gdbext()


@pytest.fixture
def controller():
    """Starts sample controllers; see targets/slurm/main.c for their jobs and switches."""
    started = []

    def start(release, *switches):
        started.append(Sample(f"slurm-{release}/slurmctld", *switches))
        return started[-1]

    yield start
    for sample in started:
        sample.__exit__()


@pytest.fixture
def core_of(tmp_path):
    return lambda sample: gcore(sample.pid, tmp_path / "core")


@pytest.fixture(scope="session")
def namespaces():
    if subprocess.run(["unshare", "--mount", "--pid", "--fork", "true"], capture_output=True).returncode:
        pytest.skip("only root may make namespaces")


@pytest.fixture(scope="session")
def probes():
    reason = host.reason_against(None)
    if reason:
        pytest.skip(reason)


@pytest.fixture
def patient(tmp_path):
    """Starts a real controller that runs job 1, with a gres, and job 2, and holds job 3."""
    labs = []

    def start(build=WITH_DWARF, first_job=("-J", "alpha"), nodes=4, **settings):
        lab = SlurmLab(tmp_path / "lab", build, nodes=nodes, slurmd=False, **settings)
        labs.append(lab)
        lab.submit("--gres=gpu:2", *first_job)
        lab.wait_until(lab.submit(), "CONFIGURING", "RUNNING")
        lab.submit("--hold")
        return Patient(lab)

    yield start
    for lab in labs:
        lab.stop()
