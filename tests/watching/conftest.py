import pytest

from tests.cli.nodes import Nodes
from tests.support.forked import ForkedCli, fork_server


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    """Shared by a module's tests. `nodes.run` is forked, and so quick."""
    with fork_server() as server, Nodes(ForkedCli(tmp_path_factory.mktemp("home"), server)) as made:
        yield made
