"""A bad config names its key and shows no secret. Files work as people save them."""

import json

import pytest

from netmesh.base.errors import UsageError
from netmesh.crypto.identity import Identity
from netmesh.genesis.key_files import encode
from netmesh.genesis.server.config import load_config
from netmesh.genesis.server.session import Session
from netmesh.store.identity_file import IdentityFile
from tests.support.genesis_mcp import Tools, write_key

URL, KEY = "https://127.0.0.1:1", encode(bytes(range(32)))
OPERATOR = {"operator_key_file": "a.key", "operator_key_id": "a"}
SIGNER = {"signer_files": {"s": "a.key"}}


@pytest.mark.parametrize(
    ("config", "key"),
    [
        ({"authority": URL}, "authority"),
        ({"authority_url": "http://127.0.0.1:1"}, "authority_url"),
        ({"authority_url": f"https://me:{KEY}@127.0.0.1"}, "authority_url"),
        ({"authority_public_key": KEY[4:]}, "authority_public_key"),
        ({"authority_url": URL, **OPERATOR}, "authority_public_key"),
        ({"authority_url": URL, "operator_key_file": "a.key"}, "operator_key_id"),
        ({"authority_url": URL, "ca_file": "absent.pem"}, "ca_file"),
        ({"authority_url": URL, "ca_file": "a.key"}, "ca_file"),
        ({"allow_http_loopback": "no"}, "allow_http_loopback"),
        ({"profiles": ["read", "admin"]}, "profiles.1"),
        ({"profiles": "read"}, "profiles"),
        ({"node_key_file": KEY}, "node_key_file"),
        ({"node_key_file": "shared.key"}, "node_key_file"),
        ({"executor_key_file": "damaged.key"}, "executor_key_file"),
        ({"executor_key_file": "a\0b"}, "executor_key_file"),
        ({"workspace": "~nobody-at-all/x"}, "workspace"),
        ({"invite_token": [KEY]}, "invite_token"),
        ({"invite_token": " "}, "invite_token"),
        ({"signer_permissions": {"s": []}}, "signer_permissions.s"),
        (SIGNER | {"signer_permissions": {"s": ["gm_offline_*"]}}, "signer_permissions.s"),
        (SIGNER | {"signer_permissions": {"s": ["na_crl_get_crl"]}}, "signer_permissions.s"),
        ({"workspace": "a.key"}, "workspace"),
        ({"timeout_seconds": 301}, "timeout_seconds"),
        ({"max_input_bytes": 1023}, "max_input_bytes"),
        ({"max_output_bytes": 2**26 + 1}, "max_output_bytes"),
        ({"tool_list": "all"}, "tool_list"),
        ({"authorities": {"b": {}}}, "authorities.b.url"),
        ({"authorities": {"b": {"url": "http://b.example"}}}, "authorities.b.url"),
        ({"authorities": {"b": {"url": URL, **OPERATOR}}}, "authorities.b.public_key"),
        (
            {"authorities": {"b": {"url": URL, "allowed_tools": ["*"]}}},
            "authorities.b.allowed_tools",
        ),
        ({"authorities": {"default": {"url": URL}}}, "authorities.default"),
        ({"fleets": {"f": ["b"]}}, "fleets.f"),
        ({"fleets": {"f": [f"n{n}" for n in range(17)]}}, "fleets.f"),
    ],
)
def test_a_bad_config_names_its_key(tmp_path, config, key):
    for name in ("a.key", "shared.key", "damaged.key"):
        write_key(tmp_path / name)
    (tmp_path / "shared.key").chmod(0o644)
    (tmp_path / "damaged.key").write_text(KEY[4:])
    with pytest.raises(UsageError) as refusal:
        Tools(tmp_path, **config)
    assert str(refusal.value).startswith(f"{key}: ")
    assert KEY[4:20] not in str(refusal.value)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b'{"profiles": [], "profiles": ["write"]}', "profiles: given twice"),
        (b'{\n"profiles": [\n}', "line 3: not valid JSON"),
        (b"[]", "must be a JSON object"),
        (b"[" * 60_000, "config.json"),
        (b"{}" + b" " * 65_536, "larger than"),
        ("{}".encode("utf-16"), "UTF-8"),
    ],
    ids=range(6),
)
def test_a_bad_file_is_refused(tmp_path, content, reason):
    (tmp_path / "config.json").write_bytes(content)
    with pytest.raises(UsageError, match=reason):
        load_config(tmp_path / "config.json")


def test_files_work_as_people_save_them(tmp_path):
    node, folder = Identity.generate(), tmp_path / "my settings"
    IdentityFile(node).save(folder / "node.toml")
    public = write_key(key := folder / "keys" / "a.key")
    key.write_bytes(b"\xef\xbb\xbf" + key.read_bytes().replace(b"\n", b" \r\n"))
    fields = {
        "node_key_file": "node.toml",
        "executor_key_file": "keys/a.key",
        "root_public_key": f" {KEY[:20]}\n{KEY[20:]}",
        "invite_token": " 12345678-\n  9abc\n",
    }
    (folder / "c.json").write_text(json.dumps(fields, indent=1), "utf-8-sig", newline="\r\n")
    session = Session(load_config(folder / "c.json"))
    keys = {"node_key_file": encode(node.entity_id), "executor_key_file": public}
    assert session.public_keys() == keys
    assert (session.config.root_public_key, session.invite_token) == (KEY, "12345678-9abc")
    assert session.config.profiles == {"read", "verify"}
