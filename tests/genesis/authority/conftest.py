from contextlib import ExitStack

import pytest

from tests.genesis.authority.postgres import postgres_server
from tests.genesis.authority.rig import Rig
from tests.support.forked import fork_server


@pytest.fixture(scope="session")
def forks():
    with fork_server("netmesh.genesis.authority.backup") as server:
        yield server


@pytest.fixture
def rig(tmp_path, forks):
    with ExitStack() as cleanup:
        yield Rig(tmp_path, forks, cleanup)


@pytest.fixture(scope="session")
def new_database():
    """Call it for the environment that selects a new PostgreSQL database."""
    with postgres_server() as create:
        yield create
