import pytest

from tests.support.samples import gcore


@pytest.fixture(scope="module")
def core(lab):
    """Of the controller of the module's own `lab`."""
    path = gcore(lab.pid, lab.folder / "gcore")
    yield path
    path.unlink()
