from pathlib import Path

import pytest

from tests.conformance.sides import ORIGINAL, Sides
from tests.support.cli import Cli


def routes_out():
    ipv4 = [row.split()[0] for row in Path("/proc/net/route").read_text().splitlines()[1:]]
    table = Path("/proc/net/ipv6_route")
    ipv6 = [row.split()[-1] for row in table.read_text().splitlines()] if table.exists() else []
    return {*ipv4, *ipv6} - {"lo"}


@pytest.fixture(scope="session")
def make_sides(tmp_path_factory):
    """The only way to the original, which must never see a network."""
    if routes_out() or not ORIGINAL.exists():
        pytest.fail("run `make conformance`: it installs the original and isolates the network")

    def make():
        root = tmp_path_factory.mktemp("sides")
        return Sides(Cli(root / "original", ORIGINAL), Cli(root / "ours"))

    return make


@pytest.fixture
def sides(make_sides):
    return make_sides()
