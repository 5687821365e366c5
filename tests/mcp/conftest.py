import pytest

from tests.mcp.rig import Rig
from tests.mcp.team import Team
from tests.support.mcp import Bridge


@pytest.fixture
def bridge(tmp_path):
    with Bridge(tmp_path) as bridge:
        yield bridge


@pytest.fixture
def team(tmp_path):
    with Team(tmp_path) as team:
        for member in ("a", "b", "user"):
            team.join(member)
        yield team


@pytest.fixture
async def rig(tmp_path):
    async with Rig(tmp_path) as rig:
        yield rig


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """One provider, with every tool approved, for tests that leave it as they found it."""
    with Bridge(tmp_path_factory.mktemp("shared")) as bridge:
        bridge.trace = bridge.home / "trace.jsonl"
        bridge.provider = bridge.wrap(server=["--trace", bridge.trace])
        for tool in bridge.provider.wrapped["tools"]:
            bridge.pins.approve(bridge.provider.cap(tool))
        bridge.host = bridge.serve(bridge.provider)
        yield bridge
