import json

import pytest

from netmesh.base.errors import SdkError
from netmesh.store.revocations import RevocationStore

ISSUER, OTHER = b"\xab" * 32, b"\x01" * 32


def test_a_floor_only_rises(tmp_path):
    store = RevocationStore(tmp_path / "floors.json")
    assert [store.raise_floor(ISSUER, n) for n in (3, 1, 4)] == [3, 3, 4]
    assert store.raise_floor(OTHER, 1) == 1
    assert store.read() == {ISSUER: 4, OTHER: 1}


def test_the_highest_of_repeated_floors_holds(tmp_path):
    floors = [
        {"issuer": ISSUER.hex().upper(), "generation": 9},
        {"issuer": ISSUER.hex(), "generation": 2},
    ]
    store = RevocationStore(tmp_path / "floors.json")
    store.path.write_text(json.dumps({"floors": floors}))
    assert store.raise_floor(ISSUER, 5) == 9


@pytest.mark.parametrize("generation", [-1, 2**32, "1", True, None])
def test_a_bad_floor_is_never_read_as_no_floor(tmp_path, generation):
    store = RevocationStore(tmp_path / "floors.json")
    record = json.dumps({"issuer": ISSUER.hex(), "generation": generation})
    store.path.write_text(f'{{"floors": [\n{record}]}}')
    with pytest.raises(SdkError, match="line 2: generation must be"):
        store.read()
