import pytest

from tests.genesis.workflows.rig import Rig
from tests.support.genesis import disposable_authority


@pytest.fixture
def rig(tmp_path):
    """Two new authorities: `a`, the default, and `b`."""
    with (
        disposable_authority(tmp_path / "a", network="a", tls=False) as a,
        disposable_authority(tmp_path / "b", network="b", tls=False) as b,
        Rig(tmp_path, a, b) as tools,
    ):
        yield tools
