import json
import stat
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from netmesh.base import ids
from tests.support.cli import PSK

ISSUER = "cd" * 32


def test_generate_show_and_fingerprint_agree(cli):
    made = cli.json("identity", "generate", "--note", 'ops "é"')
    path, public_key = Path(made["path"]), bytes.fromhex(made["public_key_hex"])
    assert path == cli.config_dir / "identities" / f"operator-{made['operator_id_hex']}.toml"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert int(made["node_id_hex"], 16) == ids.node_id(public_key)
    assert cli.json("identity", "show", path) == made
    assert cli.json("identity", "fingerprint", path) == {
        "operator_id_hex": made["operator_id_hex"],
        "fingerprint": ids.fingerprint(public_key),
    }
    path.chmod(0o644)
    assert cli.run("identity", "show", path).code == 2
    assert cli.json("identity", "show", path, "--insecure-permissions") == made


def test_an_identity_is_replaced_only_with_force(cli):
    first = cli.identity()
    assert cli.run("identity", "generate", "--out", first["path"]).code == 2
    assert cli.json("identity", "show", first["path"]) == first
    second = cli.json("identity", "generate", "--out", first["path"], "--force")
    assert cli.json("identity", "show", first["path"]) == second != first


@pytest.mark.parametrize("out", ["", ".", "identity.toml/below"])
def test_a_path_that_cannot_be_a_file_is_one_line_of_error(cli, out):
    cli.identity()
    code, _, err = cli.run("identity", "generate", "--force", "--out", out)
    assert code in (1, 2)
    assert err.count("\n") == 1


WRITERS = [
    "cap announce --tag a --key identity.toml --out",
    "mcp pin approve 1/a --pin-store",
    f"identity revoke {ISSUER} --revocation-store",
    "identity generate --force --out",
]


@pytest.mark.parametrize("writer", WRITERS, ids=lambda line: line[:15])
def test_no_command_overwrites_a_key(cli, writer):
    identity = Path(cli.identity()["path"])
    keys = [cli.write("psk", PSK), cli.write("config.toml", f'[default]\npsk_hex = "{PSK}"')]
    keys += [] if "generate" in writer else [identity]
    keys.append(cli.home / "link")
    keys[-1].symlink_to(keys[-2])
    for key in keys:
        before = key.read_bytes()
        code, out, err = cli.run(*writer.split(), key)
        assert (code != 0, out, key.read_bytes()) == (True, "", before)
        assert str(key) in err


def test_revoke(cli):
    def floor(*flags):
        return cli.json("identity", "revoke", f"0X{ISSUER.upper()}", *flags)["floor"]

    assert [floor(), floor("--generation", 5), floor("--generation", 2)] == [1, 5, 5]
    assert cli.run("identity", "revoke", ISSUER, "--generation", 2**32).code == 2
    assert floor("--subject") == 2**32 - 1
    stored = json.loads((cli.data_dir / "delegation-revocations.json").read_text())
    assert stored == {"version": 1, "floors": [{"issuer": ISSUER, "generation": 2**32 - 1}]}


def test_concurrent_pin_changes_lose_nothing(cli):
    old = [{"cap_id": f"{n}/old", "state": "approved"} for n in range(6)]
    cli.write(cli.data_dir / "mcp-pins.json", json.dumps({"pins": old}))
    changes = [(verb, n) for n in range(6) for verb in ("approve", "reject")]
    processes = [
        cli.start("mcp", "pin", verb, f"{n}/{'new' if verb == 'approve' else 'old'}")
        for verb, n in changes
    ]
    assert all([json.loads(process.communicate()[0])["changed"] for process in processes])  # noqa: C419
    assert cli.json("mcp", "pin", "list") == [
        {"cap_id": f"{n}/new", "state": "approved"} for n in range(6)
    ]


def test_an_announcement_verifies(cli):
    cli.identity()
    line = "cap announce --tag é b --tag b --key identity.toml --allow-node 0x10 5 --version 7"
    code, out, err = cli.run(*line.split(), "--allow-subnet", "subnet:" + "0a" * 16, "--out", "out")
    assert (code, out, "admit nobody" in err) == (0, "", True)
    fields = json.loads((cli.home / "out").read_bytes())
    assert fields["capabilities"]["tags"] == ["b", "é"]
    assert (fields["allowed_nodes"], fields["allowed_subnets"]) == ([16, 5], [[10] * 16])
    assert fields["version"] == 7
    signature = bytes.fromhex(fields.pop("signature"))
    signed = json.dumps(fields, separators=(",", ":"), ensure_ascii=False).encode()
    Ed25519PublicKey.from_public_bytes(bytes.fromhex(fields["entity_id"])).verify(signature, signed)


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (["--tag", ""], "empty"),
        (["--tag", "scope:x"], "reserved"),
        (["--allow-node", *range(65)], "at most 64"),
        (["--allow-node"], "needs a value"),
        (["--allow-group", "ab"], "64 hex digits"),
        (["--node-id", 1], "not the key's own"),
        (["--ttl-secs", "soon"], "whole number"),
    ],
)
def test_bad_announcements(cli, flags, reason):
    code, out, err = cli.run(
        "cap", "announce", "--tag", "a", "--key", cli.identity()["path"], *flags
    )
    assert (code, out) == (2, "")
    assert reason in err
