import pytest

from tests.cli.nodes import Nodes
from tests.support.forked import ForkedCli, fork_server


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    """Shared by a module's tests. `nodes.run` is forked, and so quick."""
    home, heavy = tmp_path_factory.mktemp("home"), ("netmesh.node.device", "netmesh.cli.runner")
    with fork_server(*heavy) as server, Nodes(ForkedCli(home, server)) as made:
        yield made
