"""Where the two agree, without a network."""

import json
import re
import stat
import tomllib

import pytest
import yaml

from tests.conformance.sides import CONSUMER, KEY, PEER, PROVIDER, identity_text, ordered
from tests.support.cli import PSK

pytestmark = pytest.mark.conformance

CONFIG = f"""
[default]
identity = "provider.toml"
endpoint = "in-process"
default_timeout_ms = 30000
node_addr = "192.0.2.1:7700"
node_id = "4"
node_pubkey = "{KEY}"
psk_hex = "{PSK}"
bind = "0.0.0.0:5"

[profiles.publisher]
psk_hex = "{PSK}"
"""


@pytest.fixture
def sides(sides):
    sides.write("config.toml", CONFIG)
    sides.write("loose.toml", identity_text(PROVIDER), 0o644)
    sides.write("corrupt", "{ [")
    return sides.with_identities()


@pytest.mark.parametrize("format", ["json", "ndjson"])
def test_a_session_prints_the_same_bytes(sides, format):
    for line in [
        "identity show provider.toml",
        "identity show ./loose.toml --insecure-permissions",
        "identity fingerprint consumer.toml",
        f"identity revoke {KEY}",
        f"identity revoke 0x{KEY.upper()} --generation 7",
        f"identity revoke {KEY} --generation 0",
        f"identity revoke {KEY} --subject --revocation-store floors.json",
        "mcp pin list",
        "mcp pin approve 0x10/acme/echo",
        "mcp pin approve 16/acme/echo",
        "mcp pin approve org:acme/é",
        "mcp pin approve 9/b",
        "mcp pin list",
        "mcp pin reject 09/b",
        "mcp pin reject 9/b",
        "mcp pin list",
    ]:
        original, ours = sides.run(line, "--output", format)
        assert (ours.code, ours.out) == (0, original.out), line


def test_yaml_holds_the_same_values(sides):
    original, ours = sides.run("--output yaml identity fingerprint provider.toml")
    assert ordered(yaml.safe_load(ours.out)) == ordered(yaml.safe_load(original.out))


def test_version(sides):
    original, ours = sides.json("version")
    assert list(ours) == list(original)
    assert all(re.fullmatch(r"net-mesh [\d.]+\n", result.out) for result in sides.run("-V"))


@pytest.mark.parametrize("note", [[], ["--note", 'a "note"\né']])
def test_each_reads_the_identity_that_the_other_made(sides, note):
    made = [side.json("identity", "generate", *note) for side in sides]
    layouts = []
    for maker, reader, summary in zip(sides, reversed(sides), made, strict=True):
        path = maker.config_dir / "identities" / f"operator-{summary['operator_id_hex']}.toml"
        assert ordered(reader.json("identity", "show", path)) == ordered(summary)
        layouts.append((list(tomllib.loads(path.read_text())), stat.S_IMODE(path.stat().st_mode)))
    assert layouts[0] == layouts[1]


def test_both_share_one_pin_file_and_one_revocation_file(sides):
    pins, floors = sides.ours.home / "pins.json", sides.ours.home / "floors.json"
    for number, side in enumerate([*sides, *sides], 1):
        side.json("mcp", "pin", "approve", f"{number}/tool", "--pin-store", pins)
        listed = sides.json("mcp pin list --pin-store", pins)
        assert listed[0] == listed[1]
        assert len(listed[0]) == number
        revoke = f"identity revoke {KEY} --revocation-store {floors} --generation"
        side.json(*revoke.split(), number)
        assert [result["floor"] for result in sides.json(revoke, 0)] == [number, number]


def test_both_take_the_same_lock(sides):
    pins = sides.ours.home / "pins.json"
    writers = [
        side.start("mcp", "pin", "approve", f"{number}/tool", "--pin-store", pins)
        for number, side in enumerate([sides.ours, sides.original] * 10)
    ]
    assert [writer.communicate()[1] for writer in writers] == [""] * 20
    assert [len(listed) for listed in sides.json("mcp pin list --pin-store", pins)] == [20, 20]


@pytest.mark.parametrize(
    "flags",
    [
        "--tag a",
        "--tag nrpc:x é hardware.gpu --tag A nrpc:x --version 9 --ttl-secs 0",
        f"--tag a --allow-node 0x10 5 5 --allow-subnet subnet:{KEY[:32]} --allow-group {KEY}",
        f"--tag a --node-id {PROVIDER.node_id}",
    ],
)
def test_announcements_are_signed_over_the_same_bytes(sides, flags):
    line = f"cap announce --key provider.toml {flags}"
    assert [result[:2] for result in sides.run(line, "--out", "out")] == [(0, "")] * 2
    texts = [result.out.removesuffix("\n") for result in sides.run(line)]
    texts += [(side.home / "out").read_text() for side in sides]
    for text in texts:
        signature = json.loads(text)["signature"]
        signed = text.replace(f',"signature":"{signature}"', "")
        assert PROVIDER.sign(signed.encode()).hex() == signature
    assert len({re.sub(r'(timestamp_ns|signature)":[^,}]+', r"\1", text) for text in texts}) == 1


@pytest.mark.parametrize(
    "line",
    [
        "identity generate",
        "identity generate --out new.toml",
        "identity show absent.toml",
        "identity fingerprint provider.toml",
        f"identity revoke {KEY}",
        f"identity revoke {KEY} --revocation-store floors.json",
        "cap announce --tag a --key provider.toml",
        "cap announce --tag a --key provider.toml --out out",
        "mcp pin approve 1/a",
        "mcp pin reject 1/a --pin-store pins.json",
        "mcp pin list --config config.toml",
        f"mcp serve {PEER}",
        f"mcp serve {PEER} --identity consumer.toml --bind 127.0.0.1:9",
        "mcp serve --config config.toml",
        "mcp serve --config config.toml --node-id 0x10",
        f"mcp serve --config config.toml --psk-hex {KEY}",
        "mcp serve --config config.toml --bind 0.0.0.0:6 --identity consumer.toml",
        f"wrap x --listen --psk-hex {PSK}",
        "wrap x --listen --config config.toml --profile publisher --identity provider.toml",
        "wrap x --config config.toml",
        f"wrap x {PEER}",
    ],
    ids=lambda line: line.replace(PEER, "PEER")[:60],
)
def test_inspection(sides, line):
    command = ["--", "server"] if line.startswith("wrap") else []
    original, ours = sides.json(line, "--inspect-target", *command)
    assert ordered(ours, wording=["reason"]) == ordered(original, wording=["reason"])


LISTEN = f"wrap x --listen --identity provider.toml --psk-hex {PSK}"
FAILURES = {
    1: [
        "identity show absent.toml",
        "cap announce --tag a --key absent.toml",
        "mcp pin list --pin-store corrupt",
        "mcp pin approve 1/a --pin-store corrupt",
        "mcp serve",
        f"mcp serve {PEER} --identity absent.toml",
    ],
    2: [
        "",
        "identity",
        "nonsense",
        "version --nonsense",
        "version extra",
        "version --output xml",
        "version --timeout 5",
        "version --profile absent",
        "completion csh",
        "identity generate --out provider.toml",
        "identity show loose.toml",
        "identity show corrupt",
        "identity revoke abcd",
        f"identity revoke {KEY} --generation 4294967296",
        "cap announce --key provider.toml",
        "cap announce --tag a --key loose.toml",
        "cap announce --tag= --key provider.toml",
        *(
            f"cap announce --tag {prefix}:x --key provider.toml"
            for prefix in ("scope", "causal", "dataforts", "fork-of", "heat")
        ),
        f"cap announce --tag a --key provider.toml --node-id {CONSUMER.node_id}",
        "cap announce --tag a --key provider.toml --allow-node" + " 1" * 65,
        "mcp pin approve echo",
        "mcp pin approve 1/",
        "mcp serve --node-id 4",
        f"mcp serve --psk-hex {PSK}",
        f"mcp serve {PEER}",
        f"mcp serve {PEER} --inspect-target --timeout 5",
        f"mcp serve {PEER} --timeout 1m30",
        "mcp serve --config config.toml --bind 127.0.0.1:0",
        "mcp serve --config config.toml --node-addr [2001:db8::1]:7",
        "mcp serve --config config.toml --psk-hex abcd",
        "wrap x -- server",
        "wrap x --listen --identity provider.toml -- server",
        "wrap x --listen --config config.toml -- server",
        f"wrap x --listen --psk-hex {PSK} -- server",
        f"{LISTEN} --node-id 4 -- server",
        f"{LISTEN} --allow somebody -- server",
        f"{LISTEN} --env NAME -- server",
        LISTEN,
    ],
    3: [
        "version --config absent.toml",
        "version --config corrupt",
        "version --config loose.toml",
        f"identity revoke {KEY} --revocation-store corrupt",
        f"{LISTEN} -- ./absent",
        f"{LISTEN} -- false",
        f"{LISTEN} --no-credentials -- server",
    ],
    7: [
        f"mcp serve {PEER} --identity consumer.toml --timeout 0",
        f"mcp serve {PEER} --identity consumer.toml --timeout 300ms",
        f"{LISTEN} --timeout 300ms -- sleep 5",
    ],
}


@pytest.mark.parametrize(
    ("code", "line"),
    [(code, line) for code, lines in FAILURES.items() for line in lines],
    ids=lambda value: str(value).replace(PEER, "PEER").replace(LISTEN, "LISTEN")[:70],
)
def test_exit_codes(sides, code, line):
    assert [result[:2] for result in sides.run(line)] == [(code, "")] * 2


def test_the_environment(sides):
    sides.write("open.toml", CONFIG, 0o644)
    env = {
        "NET_MESH_CONFIG": "open.toml",
        "NET_MESH_PROFILE": "publisher",
        "NET_MESH_INSECURE_CONFIG_PERMISSIONS": "true",
    }
    plans = sides.json("wrap x --listen --inspect-target -- server", env=env)
    assert [plan["provenance"]["psk"] for plan in plans] == ["profile"] * 2
    assert sides.codes("version --profile absent", env=env) == [2, 2]
