import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from netmesh.base import files
from netmesh.base.errors import UsageError
from netmesh.crypto.identity import Identity
from netmesh.store.identity_file import IdentityFile, load_identity

IDENTITY = Identity(bytes(range(200, 232)))
SEED = IDENTITY.seed.hex()
TEXT = (
    f'operator_id_hex = "0x{IDENTITY.origin_hash:016x}"\n'
    f'seed_hex = "{SEED}"\n'
    f'public_key_hex = "{IDENTITY.entity_id.hex()}"\n'
    'created_at = "2027-01-02T16:48:32Z"\n'
)


def saved(directory, text):
    files.write(directory / "id.toml", text.encode(errors="surrogateescape"))
    return directory / "id.toml"


@given(st.none() | st.text())
def test_what_is_saved_is_loaded(tmp_path_factory, note):
    path = tmp_path_factory.getbasetemp() / "round-trip.toml"
    IdentityFile(IDENTITY, "2027-01-02T16:48:32Z", note).save(path, replace=True)
    loaded = IdentityFile.load(path)
    assert loaded.identity.seed == IDENTITY.seed
    # TOML has one line ending.
    assert loaded.note == note or "\r\n" in note


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        re.sub(r'"(\w+)"', lambda value: f'" {value[1].upper()} "', TEXT),
        f'seed_hex = "0x{SEED}"',
        TEXT + "version = 1\nowner = 7\n",
    ],
)
def test_spellings_load_as_the_same_identity(tmp_path, text):
    assert load_identity(str(saved(tmp_path, text))).entity_id == IDENTITY.entity_id


@pytest.mark.parametrize(
    ("text", "line", "reason"),
    [
        ("", 1, "seed_hex is missing"),
        (TEXT[:90], 2, "not valid TOML"),
        (TEXT.replace(f'"{SEED}"', SEED), 2, "not valid TOML"),
        (TEXT.replace(SEED, SEED[:-1]), 2, "64 hex digits, not 63"),
        (TEXT.replace(SEED, SEED[:-1] + "g"), 2, "other characters"),
        (TEXT.replace(SEED, SEED[:-1] + "0"), 3, "public_key_hex does not match"),
        (re.sub('"0x.*"', '"0x1"', TEXT), 1, "operator_id_hex does not match"),
        (TEXT + 'note = "\udcff"', 5, "not UTF-8"),
        (TEXT + "version = 2", 5, "upgrade"),
    ],
    ids=range(9),
)
def test_damage_is_located_without_the_seed_and_never_overwritten(tmp_path, text, line, reason):
    path = saved(tmp_path, text)
    with pytest.raises(UsageError, match=f"{path}, line {line}: .*{reason}") as caught:
        load_identity(path)
    assert SEED[:16] not in str(caught.value)
    if text:
        with pytest.raises(UsageError, match="refusing to overwrite"):
            IdentityFile.generate().save(path, replace=True)
        assert path.read_text(errors="surrogateescape") == text


@given(st.integers(0, len(TEXT)), st.integers(0, 40), st.text(max_size=3))
def test_no_edit_yields_another_identity_or_leaks(tmp_path_factory, start, length, inserted):
    path = saved(tmp_path_factory.getbasetemp(), TEXT[:start] + inserted + TEXT[start + length :])
    try:
        outcome = load_identity(path).seed == IDENTITY.seed
    except UsageError as error:
        outcome = not re.search("[0-9a-f]{16}", str(error).removeprefix(str(path)))
    assert outcome


def test_another_kind_of_key_is_not_replaced(tmp_path):
    path = saved(tmp_path, f'org_id_hex = "{IDENTITY.entity_id.hex()}"\nseed_hex = "{SEED}"\n')
    with pytest.raises(UsageError, match="refusing to overwrite"):
        IdentityFile.generate().save(path, replace=True)
