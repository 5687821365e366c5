"""How flags and the profile become a plan."""

import pytest

from tests.support.cli import PSK

KEY = "ab" * 32
CLIENT, SERVICE = ["cap", "search"], ["mcp", "serve"]


def peer(address):
    return ["--node-addr", address, "--node-id", "4", "--node-pubkey", KEY, "--psk-hex", PSK]


@pytest.mark.parametrize(
    ("command", "address", "bind"),
    [
        (CLIENT, "127.0.0.1:7", "127.0.0.1:0"),
        (CLIENT, "localhost:7", "127.0.0.1:0"),
        (CLIENT, "[::1]:7", "[::1]:0"),
        (CLIENT, "192.0.2.1:7", "0.0.0.0:0"),
        (CLIENT, "[2001:db8::1]:7", "[::]:0"),
        (CLIENT, "hub.example:7", "[::]:0"),
        (SERVICE, "127.0.0.1:7", "0.0.0.0:0"),
        (SERVICE, "[::1]:7", "[::]:0"),
    ],
)
def test_the_default_bind_reaches_the_peer(cli, command, address, bind):
    plan = cli.json(*command, *peer(address), "--inspect-target")
    assert (plan["bind"], plan["provenance"]["bind"]) == (bind, "default")
    assert plan["target"]["address"] == address
    assert plan["mode"] == ("remote" if command is CLIENT else "hosted_service")


@pytest.mark.parametrize(
    ("address", "bind", "reason"),
    [
        ("192.0.2.1:7", "127.0.0.1:0", "is a loopback address"),
        ("hub.example:7", "[::1]:0", "is a loopback address"),
        ("[2001:db8::1]:7", "0.0.0.0:0", "is an IPv4 address"),
        ("127.0.0.1:7", "[::1]:0", "is an IPv6 address"),
        ("127.0.0.1:7", "hub.example:0", "must be a local IP address"),
        ("0.0.0.0:7", "0.0.0.0:0", "cannot be dialled"),
        ("127.0.0.1:0", "0.0.0.0:0", "cannot be dialled"),
    ],
)
def test_a_pair_that_cannot_work_is_refused(cli, address, bind, reason):
    code, out, err = cli.run(*CLIENT, *peer(address), "--bind", bind, "--inspect-target")
    assert (code, out) == (2, "")
    assert reason in err


@pytest.fixture
def configured(cli):
    cli.identity()
    cli.write(
        cli.config_dir / "config.toml",
        f"""
        [default]
        identity = "~/identity.toml"
        node_addr = "192.0.2.1:7"
        node_id = "4"
        node_pubkey = "{KEY}"
        psk_hex = "{PSK}"
        bind = "0.0.0.0:5"
        [profiles.publisher]
        psk_hex = "{PSK}"
        """,
    )
    return cli


def test_flags_override_single_fields_of_the_profile(configured):
    plan = configured.json(*SERVICE, "--inspect-target")
    assert set(plan["provenance"].values()) == {"profile"}
    fingerprint = configured.json("identity", "fingerprint", "identity.toml")["fingerprint"]
    assert plan["identity"] == {"state": "configured", "fingerprint": fingerprint, "reason": None}

    overrides = ["--node-id", "0x10", "--bind", "0.0.0.0:6", "--psk-from", "file:absent"]
    plan = configured.json(*SERVICE, *overrides, "--inspect-target")
    assert (plan["target"]["node_id"], plan["bind"]) == (16, "0.0.0.0:6")
    assert {key: origin for key, origin in plan["provenance"].items() if origin != "profile"} == {
        "bind": "flag",
        "mode": "flag",
        "node_id": "flag",
        "psk": "file",
    }


def test_a_listener_is_on_loopback_and_takes_no_peer(configured):
    listen = ["wrap", "x", "--listen", "--inspect-target"]
    plan = configured.json(*listen, "--profile", "publisher", "--", "server")
    assert (plan["target"], plan["bind"]) == (None, "127.0.0.1:0")
    code, _, err = configured.run(*listen, "--", "server")
    assert (code, "node_addr in the profile" in err) == (2, True)
    code, _, err = configured.run(*listen, "--profile", "publisher", "--node-id", "4", "--", "x")
    assert (code, "conflicts with --node-id" in err) == (2, True)


@pytest.mark.parametrize(
    ("line", "code", "advice"),
    [
        (SERVICE, 1, "--node-addr, --node-pubkey, --node-id"),
        (CLIENT, 2, "--node-addr, --node-pubkey, --node-id"),
        ([*SERVICE, "--node-addr", "127.0.0.1:7"], 2, "pass --node-pubkey, --node-id"),
        ([*SERVICE, *peer("127.0.0.1:7")[:-2]], 2, "--psk-from"),
        ([*SERVICE, *peer("127.0.0.1:7"), "--psk-from", "stdin"], 2, "not both"),
        ([*SERVICE, *peer("127.0.0.1:7")], 2, "--identity"),
    ],
)
def test_what_is_missing_is_named(cli, line, code, advice):
    result = cli.run(*line)
    assert result[:2] == (code, "")
    assert advice in result.err
