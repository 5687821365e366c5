import pytest

from tests.support.genesis_offline import Offline


@pytest.fixture
def t(tmp_path):
    (tmp_path / "workspace").mkdir()
    with Offline(tmp_path, workspace="workspace") as tools:
        yield tools
