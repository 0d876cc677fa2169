import pytest

from tests.support.slurm_lab import WITH_DWARF, SlurmLab
from tests.triage.planting import Patient


@pytest.fixture
def patient(tmp_path):
    """Starts a real controller that runs job 1, with a gres, and job 2, and holds job 3."""
    labs = []

    def start(build=WITH_DWARF, first_job=("-J", "alpha"), **settings):
        lab = SlurmLab(tmp_path / "lab", build, nodes=4, slurmd=False, **settings)
        labs.append(lab)
        lab.submit("--gres=gpu:2", *first_job)
        lab.wait_until(lab.submit(), "CONFIGURING", "RUNNING")
        lab.submit("--hold")
        return Patient(lab)

    yield start
    for lab in labs:
        lab.stop()
