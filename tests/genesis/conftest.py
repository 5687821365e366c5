import sys

import pytest

# The core does not exist for Python 3.11. Anywhere else, its absence is a failure.
if sys.version_info < (3, 12):
    collect_ignore_glob = ["*"]


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    """One authority for every test that does not spoil it for the others."""
    from tests.support.genesis import disposable_authority

    with disposable_authority(tmp_path_factory.mktemp("authority")) as served:
        yield served
