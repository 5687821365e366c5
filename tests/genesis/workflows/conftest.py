import pytest

from tests.genesis.workflows.rig import Rig
from tests.support.genesis import disposable_authority


@pytest.fixture
def second(tmp_path):
    with disposable_authority(tmp_path / "b", network="b", tls=False) as b:
        yield b


@pytest.fixture
def rig(tmp_path, second):
    """Two new authorities: `a`, the default, and `b`."""
    with (
        disposable_authority(tmp_path / "a", network="a", tls=False) as a,
        Rig(tmp_path, a, second) as tools,
    ):
        yield tools
