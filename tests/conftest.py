import os

import hypothesis
import pytest

from tests.support.launcher import Gdbext
from tests.support.samples import Sample, gcore
from tests.support.tools import GDBS

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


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
