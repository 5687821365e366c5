from pathlib import Path

import pytest

from netmesh_harness import HarnessError, Host, Nat, Network, Topology


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ([], "declare 1 to 32"),
        ([Host(f"h{number}") for number in range(33)], "33 hosts"),
        (["a"], "give a Host or a Network"),
        ([Host("a"), Network("a")], "declared twice"),
        ([Host("My Host")], "cannot be a name"),
        ([Host("a", nat="random")], "Nat.RANDOM"),
        ([Host("a", network="lan")], r"add Network\('lan'\)"),
        ([Host("a"), Network("lan")], "has no host"),
        ([Host("a", network="lan", nat=Nat.RANDOM), Network("lan")], "put the NAT on the network"),
        ([Host("a", files={"x": Path("/no/such/file")})], "does not exist"),
    ],
)
def test_an_impossible_topology_is_refused_with_a_remedy(parts, message):
    with pytest.raises(HarnessError, match=message):
        Topology(*parts)
