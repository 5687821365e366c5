"""Admitting by org and by subnet, in the same words on `wrap`, `serve` and in a services file."""

import json
import time

from netmesh.store.authority_dir import Held, Ownership, Wallet
from netmesh.store.state_dir import StateDir
from netmesh_harness import until
from tests.cli.nodes import await_event, refused
from tests.support.authority import Org, Subnets
from tests.support.cli import PSK
from tests.support.mcp import SERVER


def test_each_kind_of_provider_admits_by_org_and_by_subnet(cli, nodes):
    org, net = Org(time.time), Subnets(time.time)
    in_org, in_subnet = f"org:{org.id.hex()}", f"subnet:{net.id.hex()}:3"
    listed = {"command": SERVER[0], "args": SERVER[1:], "allow": [in_org.upper()]}
    await_event(nodes.operator(*nodes.services(listed=listed)), "service_started")
    cli.write("shop.py", "def echo(message: str) -> str:\n    return message")
    wrapped = nodes.start("wrap", "wrapped", "--joined", "op", "--allow", in_org, "--", *SERVER)
    served = nodes.start("serve", "shop:echo", "--joined", "op", "--allow", in_subnet)
    assert [each.next()["allowed_groups"] for each in (wrapped, served)] == [[in_org], [in_subnet]]
    me = bytes.fromhex(nodes.join("device", nodes.invite()["token"]).json()["device"])
    authority = StateDir(cli.home / "device").authority

    def visible():
        rows = cli.json("cap", "search", "echo", "--joined", "device")
        return {row["service"] for row in rows} - {"tools"}

    def echo(server):
        arguments = json.dumps({"message": "hi"})
        return cli.run("call", f"{server}/echo", "--args", arguments, "--joined", "device").code

    assert visible() == set()
    authority.ownership.write(Ownership(org.id.hex(), org.certificate(me).encode().hex()))
    until(lambda: visible() == {"listed", "wrapped"})
    assert [echo(each) for each in ("listed", "wrapped", "shop")] == [0, 0, 3]
    authority.ownership.path.unlink()
    authority.wallet.write(Wallet([Held("subnet", "3.7", net.direct(me, "3.7").encode())]))
    assert (visible(), echo("shop")) == ({"shop"}, 0)


def test_a_node_without_a_state_directory_cannot_admit_by_org(cli):
    line = ("serve", "shop", "--listen", "--psk-hex", PSK, "--allow")
    refused(cli.run(*line, f"org:{'ab' * 32}"), 2, "use --joined")
    refused(cli.run(*line, "org:acme"), 2, "64 hex digits")
    refused(cli.run(*line, "team:acme"), 2, "subnet:AUTHORITY:SCOPE")
