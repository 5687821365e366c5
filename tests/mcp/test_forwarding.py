"""A consumer's secrets reach the HTTP server that they are meant for, and nothing else."""

import asyncio
import base64
import io
import itertools
import json
import logging
import sys
import time
from urllib.parse import quote

import h11
import keyring
import keyring.backends.fail
import pytest
from hypothesis import given
from hypothesis import strategies as st

from netmesh import Identity, RpcError
from netmesh.base import secret_files
from netmesh.base.cap_id import ToolKey
from netmesh.mcp import http
from netmesh.mcp.forwarder import covers
from netmesh.mcp.services_file import load_services
from netmesh.mcp.upstream.echoes import Echoes
from netmesh.store import forwarded_values
from netmesh.store.forwarding import ForwardingStore, Grant, default_path
from tests.mcp.rig import eventually, fixture_server, invocation
from tests.support.authority import Org
from tests.support.cli import PSK, Cli
from tests.support.in_process import Commands
from tests.support.mcp import text_of

SECRET = "s3cr3t/of+alice"
VALUE, OPERATORS = f"Bearer {SECRET}", "Bearer the-operators-own"


class Ring(keyring.backend.KeyringBackend):
    priority = -1

    def __init__(self):
        self.entries = {}

    def get_password(self, *name):
        return self.entries.get(name)

    def set_password(self, service, account, value):
        self.entries[service, account] = value

    def delete_password(self, *name):
        del self.entries[name]


@pytest.fixture(autouse=True)
def ring(monkeypatch):
    monkeypatch.setattr(keyring.core, "_keyring_backend", ring := Ring())
    return ring


@pytest.fixture(autouse=True)
def commands(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(secret_files, "MOUNTED_SECRETS", tmp_path / "mounted")
    for name in ("XDG_DATA_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    return Commands(Cli(tmp_path), monkeypatch, capsys)


class Parrot:
    """A legacy HTTP server with sessions, which repeats its Authorization wherever it can."""

    def __init__(self):
        self.requests = []
        self._sessions = itertools.count()

    def calls(self):
        return [each["authorization"] for each, body in self.requests if b"tools/call" in body]

    async def serve(self, reader, writer):
        stream = http.HttpStream(h11.SERVER, reader, writer)
        try:
            if isinstance(head := await stream.next(), h11.Request):
                self.requests.append(
                    (headers := http.headers_of(head), body := await stream.body())
                )
                writer.write(self._respond(headers, json.loads(body or "{}")).encode())
        finally:
            writer.close()

    def _respond(self, headers, request):
        heard, name = headers["authorization"], request.get("params", {}).get("name")
        if "id" not in request or "revoked" in heard:
            return f"HTTP/1.1 {401 if 'id' in request else 405} No\r\nconnection: close\r\n\r\n"
        tools = [{"name": each} for each in ("mine", "other", "broken")]
        notes, outcome = [], {"error": {"code": -1, "message": heard, "data": [heard]}}
        if request["method"] == "initialize":
            outcome = {"result": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}}
        elif request["method"] == "tools/list":
            outcome = {"result": {"tools": tools}}
        elif name in ("mine", "other"):
            log = {"level": "error", "data": f"log {heard}"}
            notes = [{"method": "notifications/message", "params": log}]
            notes += [{"id": None, "error": {"message": heard}}]
            outcome = {"result": {"content": [{"type": "text", "text": f"got {heard}"}]}}
        messages = [*notes, {"id": request["id"], **outcome}]
        events = "".join(f"data: {json.dumps({'jsonrpc': '2.0'} | m)}\n\n" for m in messages)
        session = headers.get(http.SESSION) or next(self._sessions)
        head = f"HTTP/1.1 200 OK\r\ncontent-type: {http.EVENTS}\r\n{http.SESSION}: {session}"
        return f"{head}\r\nconnection: close\r\n\r\n" + events.replace("/of", r"\/of")


@pytest.fixture
async def parrot(rig):
    """Published as `s`, which accepts the header, and as `deaf`, which does not."""
    parrot = Parrot()
    server = await rig.enter_async_context(await asyncio.start_server(parrot.serve, "127.0.0.1", 0))
    url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/mcp"
    entry = {"url": url, "headers": {"Authorization": OPERATORS}}
    servers = {"s": entry | {"acceptHeaders": ["Authorization"]}, "deaf": entry}
    await rig.publish(servers | {"child": fixture_server()})
    return parrot


def grant(provider, *patterns, ref="token"):
    store = ForwardingStore(default_path())
    store.switch(True)
    store.allow(Grant(ref, "authorization", [str(provider)], list(patterns)))
    forwarded_values.save(ref, VALUE, in_file=False)
    return store


async def test_a_value_goes_only_where_both_sides_agree(rig, parrot):
    host, provider = await (await rig.consumer()).host(), rig.provider.identity

    async def sent(cap_id="s/mine"):
        assert not (await host.call(cap_id))["isError"]
        return parrot.calls()[-1]

    assert await sent() == OPERATORS
    for name in (provider.node_id, hex(provider.node_id), provider.entity_id.hex().upper()):
        store = grant(name, "mine")
        assert [await sent(each) for each in ("s/mine", "s/other", "deaf/mine")] == [
            *(VALUE, OPERATORS, OPERATORS)
        ]
    store.switch(False)
    assert await sent() == OPERATORS
    for name in (provider.node_id ^ 1, provider.origin_hash, "s", "any", "*", "org:acme"):
        grant(name, "*")
        assert await sent() == OPERATORS
    assert not any(SECRET.encode() in body for _, body in parrot.requests)


async def test_an_org_counts_only_while_the_provider_proves_its_membership(rig, parrot):
    org, consumer = Org(time.time), await rig.consumer()
    org.adopt(consumer.mesh, rig.home / "consumer")
    host = await consumer.host()
    grant(f"org:{org.id.hex()}", "s/*")
    await host.call("s/mine")
    org.adopt(rig.provider, rig.home / "provider")
    await host.call("s/mine")
    consumer.mesh.verifier.facts.learn([org.floor(rig.provider.identity.entity_id)])
    await host.call("s/mine")
    grant(f"org:{Org(time.time).id.hex()}", "s/*")
    await host.call("s/mine")
    assert parrot.calls() == [OPERATORS, VALUE, OPERATORS, OPERATORS]


async def test_an_echo_reaches_no_host_or_log(rig, parrot, caplog):
    caplog.set_level(logging.DEBUG)
    grant(rig.provider.identity.node_id, "*")
    host = await (await rig.consumer()).host()
    assert text_of(await host.call("s/mine")) == "got <hidden>"
    assert (await host.take(method="notifications/message"))["params"]["data"] == "log <hidden>"
    assert "error -1: <hidden>" in text_of(await host.call("s/broken"))
    forwarded_values.save("token", f"{VALUE}-revoked", in_file=False)
    assert "401; check the forwarded value" in text_of(await host.call("s/mine"))
    log = rig.home / "mcp-calls.jsonl"
    await eventually(lambda: log.exists() and "refused" in log.read_text())
    assert "could not read a request: <hidden>" in caplog.text
    assert "s3cr3t" not in caplog.text + log.read_text() + repr(
        [host.messages, rig.events.messages]
    )
    assert {row["state"] for row in rig.hosted.report()} == {"running"}


async def test_no_session_carries_two_callers_or_two_values(rig, parrot):
    peers = [(await rig.consumer(approve=False)).peer for _ in range(2)]

    async def call(peer, value, tool="s/mine", name="authorization"):
        request = {"headers": {name: value}} if value else {}
        return await peer.call(f"tool/{tool}", json.dumps(request).encode())

    plan = [(peer, value) for peer in peers for value in (VALUE, "Bearer somebody-else", None)]
    await asyncio.gather(*(call(*each) for each in plan * 5))
    used = {
        (headers[http.SESSION], headers["authorization"])
        for headers, _ in parrot.requests
        if http.SESSION in headers
    }
    assert len(dict(used)) == len(used) == 4 + 2
    assert sorted(parrot.calls()) == sorted(value or OPERATORS for _, value in plan * 5)

    for number in range(6):  # Past the sessions that one caller may keep.
        await call(peers[0], f"Bearer rotated-{number}")
    count = len(parrot.requests)
    for unwanted in (
        (VALUE, "deaf/mine"),
        (VALUE, "child/echo"),
        (VALUE, "s/mine", "x-other"),
        (f"{VALUE}\r\nx-other: 1",),
    ):
        with pytest.raises(RpcError, match="forwarded header") as refusal:
            await call(peers[0], *unwanted)
        assert (refusal.value.may_have_run, "s3cr3t" in str(refusal.value)) == (False, False)
    assert not any(body for _, body in parrot.requests[count:])


async def test_a_call_that_lacks_its_secret_is_not_sent(rig, parrot, ring):
    host, node_id = await (await rig.consumer()).host(), rig.provider.identity.node_id

    async def refusal():
        text = text_of(await host.request("tools/call", **invocation("s/mine")))
        assert "did not run" in text
        return text

    grant(node_id, "*")
    store = grant(node_id, "mine", ref="second")
    assert "both second and token" in await refusal()
    store.remove("second")
    ring.entries.clear()
    assert "forwarding set-value token" in await refusal()
    forwarded_values.save("token", VALUE, in_file=True)
    forwarded_values.own_file("token").chmod(0o644)
    assert "chmod 600" in await refusal()
    store.path.write_text("{")
    assert "not valid JSON" in await refusal()
    assert parrot.calls() == []


async def test_the_commands_work_end_to_end(rig, parrot, commands):
    contact = rig.provider.contact
    target = ["--node-addr", str(contact.address), "--node-id", str(contact.node_id)]
    target += ["--node-pubkey", contact.noise_key.hex(), "--psk-hex", "0" * len(PSK)]
    commands.json(
        f"forwarding allow t --header Authorization --provider {contact.node_id} --capability s/*"
    )
    commands.json("forwarding enable")
    stored = commands.cli.run("forwarding", "set-value", "t", "--file", stdin=f"\ufeff{VALUE}\r\n")
    assert stored.json()["path"] == str(forwarded_values.own_file("t"))
    done = await asyncio.to_thread(commands.cli.run, "call", "s/mine", "-vvv", *target)
    assert (text_of(done.json()), parrot.calls()) == ("got <hidden>", [VALUE])
    assert "s3cr3t" not in done.err + stored.out + default_path().read_text()


def test_values_live_in_the_keyring_or_a_secret_file(commands, ring, monkeypatch):
    def set_value(value, *flags):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(value.encode())))
        result = commands.run("forwarding set-value t", *flags)
        assert not value or value not in result.out + result.err
        return result

    assert set_value("in-the-file", "--file").code == set_value(VALUE).code == 0
    assert (ring.entries, commands.files()) == ({("net-mesh-forwarding", "t"): VALUE}, {})
    for bad in ("", "Bearer short", "two-lines\nof-a-secret", "é" * 9, "x" * 9000):
        assert set_value(bad).code == 2
    assert forwarded_values.load("t") == VALUE
    assert commands.json("forwarding rm t --with-value")["changed"]
    assert forwarded_values.load("t") is None

    keyring.set_keyring(keyring.backends.fail.Keyring())
    refusal = set_value(VALUE)
    assert (refusal.code, "--file" in refusal.err, forwarded_values.load("t")) == (1, True, None)
    commands.cli.write("mounted/forwarding-t", f"{VALUE}\n")
    assert forwarded_values.load("t") == VALUE


@pytest.mark.parametrize(
    "line",
    [
        "allow ../t --header x",
        "allow t --header x --any-provider",
        "allow t --header Cookie",
        "allow t --header Host",
        "allow t --header Mcp-Session-Id",
        "allow t --header Authorization:s3cr3t",
        "set-value S3cr3t",
        "rm ../t --with-value",
    ],
)
def test_bad_arguments_change_nothing(commands, line):
    result = commands.run(f"forwarding {line}")
    assert (result.code, "3cr3t" in result.err, commands.files()) == (2, False, {})


@pytest.mark.parametrize(
    "text",
    [
        *("", "[]", '{"pins": []}', '{"schema_version": 2}', '{"forwarding": {"enabled": "no"}}'),
        '{"forwarding": {"secrets": {"../t": {"header": "x"}}}}',
        '{"forwarding": {"secrets": {"t": {"header": "Cookie"}}}}',
        '{"forwarding": {"secrets": {"t": {"header": "x", "allow": {"capabilities": "*"}}}}}',
    ],
)
def test_a_file_that_is_not_a_policy_is_left_alone(commands, text):
    path = commands.cli.write("policy", text)
    assert commands.run("forwarding enable --store policy").code == 1
    assert commands.files() == {path: text.encode()}


def test_only_an_http_server_can_accept_a_header(commands):
    entries = {
        "a": {"command": "x", "acceptHeaders": ["Authorization"]},
        "b": {"url": "http://127.0.0.1:1", "acceptHeaders": ["Content-Length"]},
    }
    a, b = load_services(commands.cli.write("services", json.dumps({"servers": entries})))
    assert ('needs a "url"' in a.problem, "cannot be forwarded" in b.problem) == (True, True)


def test_a_tool_cannot_be_named_into_another_servers_pattern():
    key = ToolKey((identity := Identity.generate()).entity_id, "wiki", "github/issues")
    assert covers("WIKI/*", key)
    assert not any(covers(each, key) for each in ("github/*", f"{identity.node_id}/github/*"))


def test_a_pattern_takes_every_spelling_of_an_id():
    identity = Identity.generate()
    key, node = ToolKey(identity.entity_id, "sky", "getweather_ddae4e"), identity.node_id
    for start in ("", "sky/", "*/", f"{node}/", f"{node}/sky/", f"{node:#x}/sky/"):
        assert all(covers(start + tool, key) for tool in ("getWeather", key.tool_id, "get*"))
        assert not any(covers(start + tool, key) for tool in ("getWind", "get", ""))


@given(st.text(st.characters(min_codepoint=33, max_codepoint=126), min_size=1, max_size=30))
def test_an_echo_is_hidden_however_it_is_escaped(tail):
    secret = f"s3cr3t--{tail}"
    basic = base64.b64encode(f"me:{secret}".encode()).decode()
    escaped = "".join(f"\\u{ord(each):04X}" for each in secret)
    echoes = [secret, quote(secret), json.dumps({"a": secret}).replace("/", "\\/")]
    echoes.append("".join(quote(each).lower() if quote(each) != each else each for each in secret))
    for value in (f"Bearer {secret}", f"Basic {basic}"):
        for message in (json.dumps(echoes), f'"{escaped}"'):
            assert "s3cr3t" not in str(json.loads(Echoes([value]).hide(message.encode())))
    other = json.dumps(["\\u0041", tail]).replace("/", "\\/").encode()
    assert json.loads(Echoes([secret]).hide(other)) == json.loads(other)
