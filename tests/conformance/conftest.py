import pytest

from tests.conformance.sides import Sides, isolated_original
from tests.conformance.tree import original_tree
from tests.support.cli import Cli


@pytest.fixture(scope="session")
def make_sides(tmp_path_factory):
    def make():
        root = tmp_path_factory.mktemp("sides")
        return Sides(isolated_original(root / "original"), Cli(root / "ours"))

    return make


@pytest.fixture
def sides(make_sides):
    return make_sides()


@pytest.fixture(scope="session")
def tree(make_sides):
    return original_tree(make_sides().original)
