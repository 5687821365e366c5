import pytest

from tests.cli.nodes import Nodes
from tests.support.cli import Cli


@pytest.fixture
def cli(tmp_path):
    return Cli(tmp_path)


@pytest.fixture
def nodes(cli):
    with Nodes(cli) as started:
        yield started
