import pytest

from tests.support.samples import Sample, gcore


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
