import pytest

from netmesh.store.netdb.store import NetDb


@pytest.fixture
def db(tmp_path):
    with NetDb(tmp_path / "store") as opened:
        yield opened
