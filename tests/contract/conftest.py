import pytest

from tests.contract.product import Product
from tests.support.tools import ROOT


@pytest.fixture(scope="session")
def current(tmp_path_factory):
    return Product(ROOT, tmp_path_factory.mktemp("current"))
