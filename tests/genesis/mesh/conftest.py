import pytest

from tests.support.genesis import disposable_authority
from tests.support.genesis_mesh import Site


@pytest.fixture
async def site(authority, tmp_path):
    async with Site(authority, tmp_path) as site:
        yield site


@pytest.fixture
async def own_site(tmp_path):
    """With an authority that the test may stop or spoil."""
    with disposable_authority(tmp_path / "authority") as authority:
        async with Site(authority, tmp_path) as site:
            yield site
