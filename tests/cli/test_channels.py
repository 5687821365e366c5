"""The `channel` and `gateway` commands, on real `up` processes."""

import time

from netmesh.node.control import NodeControl
from netmesh.store.authority_dir import AuthorityDir, Held, Wallet
from netmesh.store.state_dir import StateDir, ensure_identity
from netmesh_harness import until
from tests.cli.nodes import refused
from tests.support.authority import Subnets
from tests.support.channels import NAME, PUBLISH, SUBSCRIBE, ChannelRoot

HASH = "0x2490216253906426"


def equip(cli, name, *held):
    AuthorityDir(cli.home / name / "authority").wallet.write(Wallet(list(held)))


def test_an_operator_carries_and_exports_a_channel_across_a_crash(cli, nodes):
    root, subnets = ChannelRoot(time.time), Subnets(time.time)

    def place(key, scope, rights=1):
        return Held("subnet", scope, subnets.direct(key, scope, rights).encode())

    states = {name: StateDir(cli.home / name) for name in ("op", "pub", "sub")}
    keys = {name: ensure_identity(each.identity_path).entity_id for name, each in states.items()}
    equip(cli, "op", place(keys["op"], "3", rights=5))
    equip(cli, "pub", root.held(keys["pub"], PUBLISH), place(keys["pub"], "3.7"))
    equip(cli, "sub", root.held(keys["sub"], SUBSCRIBE), place(keys["sub"], "4"))
    operator = nodes.operator()
    flags = ("--visibility", "Exported", "--subnet-authority", subnets.id.hex())
    assert nodes.json("op", f"channel serve {NAME} --token-root", root.id.hex(), *flags) == {
        "canonical_hash": HASH,
        "channel": NAME,
        "served": True,
        "token_roots": [root.id.hex()],
        "visibility": "exported",
    }

    nodes.device("pub")
    nodes.device("sub")

    def ask(name, operation):
        return NodeControl(cli.home / name).ask(operation)

    def publish(text):
        return nodes.json("pub", f"channel publish {NAME} --data", text)

    reader = nodes.start("channel", "subscribe", NAME, "--state-dir", "sub", "--count", 2)
    assert reader.next() == {"event": "subscribed", "channel": NAME}
    until(lambda: ask("op", "channel_status")["served"][0]["subscribers"] == 2)
    assert publish("kept in")["attempted"] == 0
    rule = nodes.json("op", f"gateway export {HASH} 4 5.1")
    assert (rule["targets"], rule["exports_from"]) == (["4", "5.1"], ["3"])
    sent = {"attempted": 2, "delivered": 2, "failed": 0, "channel": NAME, "gate": "passed"}
    assert publish("héllo\x1b") == sent
    sender = {"event": "message", "channel": NAME, "publisher": keys["pub"].hex(), "name": "pub"}
    assert reader.next() == {**sender, "sequence": 1, "data": "héllo\x1b"}
    stats = nodes.json("op", "gateway stats")
    assert (stats["forwarded"], stats["dropped"], stats["export_rules"]) == (2, 2, 1)
    assert (stats["local_subnet"], stats["peer_subnets"]) == ("3", ["3.7", "4"])

    operator.process.kill()
    operator.process.wait()
    nodes.operator()
    assert reader.next() == {
        "event": "gap",
        "channel": NAME,
        "missed": None,
        "reason": "restarted",
    }
    assert nodes.json("op", "gateway exports") == [rule]
    publish("\udcff")
    assert reader.next() == {**sender, "sequence": 0, "data_base64": "/w=="}
    assert reader.process.wait() == 0
    until(lambda: ask("sub", "channel_status")["standalone"][0]["received"] == 2)
    held = nodes.json("sub", "channel status")["standalone"][0]
    assert (held["subscribed"], held["resubscribes"], held["gaps"]) == (True, 1, 1)

    assert nodes.json("op", "channel ls") == [{"channel": NAME, "visibility": "exported"}]
    assert nodes.json("op", f"channel visibility {NAME}")["wire_hash"] == "0x6426"
    assert nodes.json("op", f"gateway export {NAME} --remove")["targets"] == []
    refused(nodes.run("sub", f"channel publish {NAME} --data x"), 5, "lacks that right")
    denied = nodes.run("pub", f"channel subscribe {NAME}")
    assert (denied.code, denied.err.endswith("lacks that right\n")) == (5, True), denied.err
    assert nodes.json("op", f"channel unserve {NAME}")["served"] is False
    refused(nodes.run("pub", f"channel publish {NAME} --data x"), 5, "does not serve it")


def test_bad_input_is_refused_before_any_node_is_asked(cli):
    for line, code, cause in [
        ("channel publish Fleet --data x", 2, "lower-case"),
        (f"channel publish a --data {'x' * 16385}", 2, "16,384"),
        ("channel publish a --data x", 6, "no node is running"),
        ("gateway export a", 2, "--remove"),
    ]:
        refused(cli.run(*line.split()), code, cause)
    assert cli.run("gateway", "stats", "--local").json()["gateway_installed"] is False
