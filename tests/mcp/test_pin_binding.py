"""Consent reaches the provider and server that it was given for, and no other."""

import asyncio
import json
import shlex

import pytest

from netmesh.base import ids
from netmesh.base.address import HostPort
from netmesh.base.cap_id import CapId, ToolKey
from netmesh.crypto.identity import Identity
from netmesh.mcp.hosting import host_services
from netmesh.mcp.pin_matching import pins_meant
from netmesh.mcp.services_file import load_services
from netmesh.node.mesh import Mesh
from netmesh.services.catalog_view import watch_catalogs
from netmesh.store.pins import Meaning, Pin
from netmesh.transport.contact import Contact
from tests.mcp.team import Team
from tests.support.cli import PSK
from tests.support.mcp import SERVER, text_of

OPEN = "--allow-members"
KEY = ToolKey(bytes(32), "vault", "echo")
NODE = ids.node_id(KEY.entity_id)


def pin(team, *words):
    return team.cli.run("mcp", "pin", *words, "--pin-store", team.pins.path)


def stop(provider):
    provider.process.terminate()
    assert provider.wait() == 0


def is_refused(host, cap_id):
    return "needs the user's approval" in text_of(host.invoke(cap_id, message="hi"))


def test_a_pin_of_one_profile_never_binds_in_another_mesh(team):
    team.cli.write(team.cli.config_dir / "config.toml", "[profiles.work]")
    team.join("worker", team.cli.data_dir / "nodes" / "work")
    done = pin(team, "approve", "ok/echo", "--profile", "work")
    assert (done.code, "not bound yet" in done.err) == (0, True), done.err
    assert done.json()["issuer"] == team.operator.grant.issuer.hex()

    (team.home / "home").mkdir()
    with Team(team.home / "home") as home:
        home.pins = team.pins
        home.join("user")
        stranger = home.publish("user", "ok", OPEN)
        assert is_refused(home.host("user"), "ok/echo")
        assert not stranger.invocations()

    team.publish("a", "ok", OPEN)
    assert text_of(team.host("user").invoke("ok/echo", message="hi")) == "hi"


def test_a_pin_by_name_goes_to_whoever_has_the_name_at_approval(team):
    first = team.publish("a", "vault", OPEN)
    bound = {"provider": first.node_id, "member": "a", "server": "vault"}
    done = pin(team, "approve", "vault/echo", "--joined", "user")
    assert (done.err, done.json().items() >= bound.items()) == ("", True)
    assert pin(team, "list").json() == [{"cap_id": "vault/echo", "state": "approved"} | bound]

    stop(first)
    second = team.publish("b", "vault", OPEN)
    assert is_refused(team.host("b"), "vault/echo")
    assert not second.invocations()
    team.stop_operator()  # What the lookup saved is enough from now on.
    assert pin(team, "approve", "vault/more", "--joined", "user").json().items() >= bound.items()


def test_an_ambiguous_id_is_not_approved(team):
    for member in "ab":
        team.publish(member, "vault", OPEN)
    done = pin(team, "approve", "vault/echo", "--joined", "user")
    assert (done.code, "several providers" in done.err, team.pins.read()) == (2, True, {})


def test_approving_a_short_id_never_grants_another_servers_request(team):
    proddb = team.publish("a", "proddb", OPEN)
    short = proddb.cap("echo")
    advice = text_of(team.host("user").call("net_request_pin", cap_id=short))
    requested = team.pins.entries()[proddb.cap("proddb/echo")].key
    stop(proddb)
    team.publish("a", "notes", OPEN)
    assert pin(team, "approve", short, "--joined", "user").json()["server"] == "notes"
    assert team.pins.read()[requested.cap_id] == "pending"

    team.pins.reject(short)
    team.pins.request(short, Meaning(requested))
    done = pin(team, "approve", short, "--joined", "user")
    assert (done.code, requested.cap_id in done.err) == (2, True)
    assert set(team.pins.read().values()) == {"pending"}

    assert f"--joined {team.home / 'user'}" in advice
    assert team.cli.json(*shlex.split(advice.partition("net-mesh ")[2]))["server"] == "proddb"


def test_reject_removes_a_pin_of_another_id_and_says_when_there_is_none(bridge):
    bridge.pins.approve("vault/echo", Meaning(KEY))
    first, second = (pin(bridge, "reject", KEY.short_id) for _ in range(2))
    assert (first.json()["removed"], first.err, bridge.pins.read()) == (["vault/echo"], "", {})
    assert (second.code, second.json()["changed"], "no pin matches" in second.err) == (
        0,
        False,
        True,
    )


@pytest.mark.parametrize("key", [KEY, None])
def test_each_id_of_a_tool_means_each_of_its_pins(key):
    spellings = [KEY.path, KEY.short_id, KEY.cap_id]
    pins = dict.fromkeys(spellings, Pin("approved", key))
    for text in (*spellings, "VAULT/echo"):
        assert pins_meant(CapId.parse(text), pins) == spellings
    assert pins_meant(CapId.parse("vault/other"), pins) == []


@pytest.mark.parametrize("text", ["5/echo", "5/vault/echo", "safe/echo", f"{NODE}/safe/echo"])
def test_another_tools_id_leaves_a_bound_pin_alone(text):
    assert pins_meant(CapId.parse(text), {"vault/echo": Pin("approved", KEY)}) == []


def test_a_name_runs_one_server_and_its_replicas(team):
    same = (OPEN, "--env", "TOKEN=s3cret-value")
    replicas = [team.publish("a", "dup", *same) for _ in range(2)]
    server = (*SERVER, "--only", "echo", "--record", team.home / "a-dup.jsonl")
    wrap = ("wrap", "dup", "--joined", "a", "--bind", "127.0.0.1:0")
    stop(replicas[0])
    for rest in ((*same, "--", *SERVER), (OPEN, "--", *server), (*same[1:], "--", *server)):
        code, _, err = team.cli.run(*wrap, *rest)
        assert (code, "'dup' is already running" in err) == (2, True)
    stored = [path.read_bytes() for path in (team.home / "a").rglob("*") if path.is_file()]
    assert not any(b"s3cret" in data for data in stored)

    async def first_event(services):
        events = asyncio.Queue()
        async with (
            Mesh.joined(team.home / "a", bind="127.0.0.1:0") as mesh,
            host_services(mesh, services, events.put_nowait),
        ):
            return await events.get()

    program, *args = map(str, SERVER)
    file = team.home / "services.json"
    file.write_text(json.dumps({"mcpServers": {"dup": {"command": program, "args": args}}}))
    assert "already running" in team.wait(first_event(load_services(file)))["error"]
    replicas[1].process.kill()
    replicas[1].wait()
    assert team.wait(first_event(load_services(file)))["event"] == "service_started"


def test_a_member_is_told_that_a_node_id_admits_nobody(team):
    provider = team.publish("a", "vault", "--allow", ids.format_id(NODE))
    assert "entity_id that `net-mesh member ls` shows" in provider.stderr
    assert team.publish("a", "safe", "--allow", KEY.entity_id.hex()).stderr == ""


def test_a_denied_caller_that_is_listed_by_node_id_is_named(bridge):
    caller = Identity.generate()
    provider = bridge.wrap("--allow", ids.format_id(caller.node_id))
    where = provider.wrapped["connection"]
    contact = Contact(
        HostPort.parse(where["bind"]), provider.node_id, bytes.fromhex(where["node_pubkey"])
    )

    async def search():
        async with Mesh(psk=bytes.fromhex(PSK), bind="127.0.0.1:0", identity=caller) as mesh:
            peer = await mesh.connect(contact)
            async with watch_catalogs(mesh.attach(peer), peer) as view:
                return [await view.search("") for _ in range(2)]

    assert asyncio.run(search()) == [[], []]
    assert provider.stderr.count(f"allow its entity_id {caller.entity_id.hex()}") == 1
