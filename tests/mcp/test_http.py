"""Streamable HTTP: the front that hosts dial, and servers that a provider dials."""

import asyncio
import json
import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from urllib.parse import urlsplit

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from hypothesis import given, settings
from hypothesis import strategies as st

from netmesh.contracts.names import pinned_names
from netmesh.mcp import http
from netmesh.mcp.front import http_server
from netmesh.mcp.jsonrpc import JsonRpcError
from netmesh.mcp.upstream.session import Upstream
from tests.mcp.rig import (
    TOKEN,
    Rig,
    eventually,
    fixture_server,
    invocation,
    official_host,
    web_client,
)
from tests.support.mcp import MODERN_META, Running, read_lines, text_of

HELLO = {"id": 0, "method": "initialize", "params": {"protocolVersion": "2025-11-25"}}
PING = {"id": 1, "method": "ping"}


def modern(method, **params):
    headers = {"mcp-protocol-version": "2026-07-28", "mcp-method": method}
    headers |= {"mcp-name": params["name"]} if "name" in params else {}
    return {"id": 1, "method": method, "params": params | {"_meta": MODERN_META}}, headers


@pytest.fixture
async def web():
    async with web_client() as client:
        yield client


async def front(rig, *options, **guards):
    await rig.publish({"s": fixture_server(*options)})
    return await (await rig.consumer()).listen(**guards)


async def test_nothing_runs_without_the_token_a_known_host_and_a_known_origin(rig, web):
    record = rig.home / "record"
    url = await front(rig, "--record", record, hosts=["Gateway"], origins=["https://app.test/"])
    body, routing = modern("tools/call", **invocation("s/mirror"))
    for headers, status in (
        ({"authorization": ""}, 401),
        ({"authorization": f"Bearer {TOKEN}x"}, 401),
        ({"authorization": f"Basic {TOKEN}"}, 401),
        ({"host": "rebound.test"}, 421),
        ({"host": "localhost.rebound.test"}, 421),
        ({"origin": "https://other.test"}, 403),
        ({"origin": "null"}, 403),
        ({"origin": "http://["}, 403),
        ({"content-type": "text/plain"}, 415),
        ({"mcp-name": "other"}, 400),
        ({"mcp-method": "tools/list"}, 400),
        ({"mcp-protocol-version": "2025-11-25"}, 400),
    ):
        response = await web.post(url, json=body, headers=routing | headers)
        assert (response.status_code, "error" in response.json()) == (status, True), headers
    assert read_lines(record) == []
    for headers in (
        {"host": "gateway:80"},
        {"origin": "https://app.test"},
        {"origin": "http://localhost:1"},
    ):
        response = await web.post(url, json=body, headers=routing | headers)
        assert response.json()["result"]["isError"] is False
    body, routing = modern("novel")
    assert (await web.post(url, json=body, headers=routing)).status_code == 404
    assert (await web.get(url)).status_code == 405


async def test_a_legacy_session_has_events_and_an_end(rig, web, monkeypatch):
    monkeypatch.setattr(http_server, "MAX_SESSIONS", 2)
    url = await front(rig)
    assert (await web.post(url, json=PING)).status_code == 400
    evicted, own, _ = [
        {"mcp-session-id": (await web.post(url, json=HELLO)).headers["mcp-session-id"]}
        for _ in range(3)
    ]
    assert (await web.post(url, json=PING, headers=evicted)).status_code == 404
    assert (await web.post(url, json={"method": "novel"}, headers=own)).status_code == 202
    async with web.stream("GET", url, headers=own) as events:
        call = invocation("s/redefine", remove=["echo"])
        await web.post(url, json={"id": 1, "method": "tools/call", "params": call}, headers=own)
        async for line in events.aiter_lines():
            if "tools/list_changed" in line:
                assert (await web.delete(url, headers=own)).status_code == 200
    assert (await web.post(url, json=PING, headers=own)).status_code == 404


async def test_hosts_without_a_session_are_not_taken_for_one(rig, web):
    url = await front(rig, "--record", record := rig.home / "record")

    async def post(cap_id, **arguments):
        body, routing = modern("tools/call", **invocation(cap_id, **arguments))
        body["params"]["_meta"] = MODERN_META | {
            "io.modelcontextprotocol/clientCapabilities": {"elicitation": {}}
        }
        return (await web.post(url, json=body, headers=routing)).json()["result"]

    assert "inputRequests" in await post("s/ask", method="elicitation/create")
    refusal = await post("s/ask", method="elicitation/create")
    assert "several hosts" in refusal["structuredContent"]["error"]["message"]
    assert len(read_lines(record)) == 2


async def test_bad_http_fails_alone_and_a_hang_up_cancels(rig, web):
    url = await front(rig, "--trace", trace := rig.home / "trace")

    async def send(data):
        reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(url).port)
        rig.callback(writer.close)
        writer.write(data)
        return reader, writer

    def post(body, headers, length=None):
        own = {
            "host": "localhost",
            "authorization": f"Bearer {TOKEN}",
            "content-type": "application/json",
        }
        own["content-length"] = length or len(body)
        lines = "".join(f"{k}: {v}\r\n" for k, v in (own | headers).items())
        return f"POST /mcp HTTP/1.1\r\n{lines}\r\n{body}".encode()

    body, routing = modern("tools/call", **invocation("s/sleep", seconds=600))
    for data, status in (
        (b"\x00\xff junk\r\n\r\n", b"400"),
        (b"GET / HTTP/1.1\r\nx: " + b"y" * 100_000, b"431"),
        (b"HEAD /mcp HTTP/1.1\r\nhost: localhost\r\n\r\n", b"401"),
        (post("", routing, 2**40), b"413"),
        (post('{"half', routing), b"400"),
        (post("[" * 200_000, routing), b"400"),
    ):
        reader, _ = await send(data)
        assert (await reader.readline()).split()[1] == status
    _, writer = await send(post(json.dumps(body), routing))
    await eventually(lambda: "tools/call" in trace.read_text())
    writer.close()
    await eventually(lambda: "notifications/cancelled" in trace.read_text())


@pytest.mark.parametrize("era", ["legacy", "modern"])
async def test_an_http_server_gets_its_headers_and_cancellations(rig, era, monkeypatch, caplog):
    """Another bridge's front stands in for the server, since it checks all of those."""
    discover = Upstream._discover

    async def refuse(_):
        raise JsonRpcError(-32601, "this test wants the handshake")

    url = await front(rig, "--trace", trace := rig.home / "trace")
    monkeypatch.setattr(Upstream, "_discover", refuse if era == "legacy" else discover)
    monkeypatch.setattr(http_server, "MAX_SESSIONS", 1)
    [sleep] = pinned_names([f"{rig.provider.identity.node_id}/s/sleep"])
    (home := rig.home / "outer").mkdir()
    entry = {"url": url, "headers": {"Authorization": f"Bearer {TOKEN}"}}
    async with Rig(home) as outer:
        host = await outer.host_of(entry)
        number = host.begin("tools/call", **invocation(f"s/{sleep}", seconds=600))
        await eventually(lambda: "tools/call" in trace.read_text())
        host.write({"method": "notifications/cancelled", "params": {"requestId": number}})
        await eventually(lambda: "notifications/cancelled" in trace.read_text())

        async with web_client() as web:
            await web.post(url, json=HELLO)  # The server forgets the session that it had.
        results = await asyncio.gather(*(host.call(f"s/{sleep}", seconds=0) for _ in range(20)))
        assert {text_of(each) for each in results} == {"awake"}

        outer.write({"s": entry | {"headers": {"Authorization": "Bearer wrong-token"}}})
        outer.hosted.reload()
        assert "401" in (await outer.events.take(event="service_failed"))["error"]
    assert "wrong-token" not in caplog.text


async def test_the_commands_give_a_host_all_that_it_needs(bridge):
    provider = bridge.wrap()
    argv = bridge.serve_argv(provider, "--http", "0", "--allow-capability", provider.cap("echo"))
    served = Running(bridge.cli, argv, bridge.home / "http.log")
    bridge.callback(served.close)
    address = urlsplit(served.next()["url"])
    assert address.hostname == "127.0.0.1"
    config = ("mcp", "config", "--host", "vscode", "--http", address.netloc)
    entry = bridge.cli.json(*config, "--show-token")["servers"]["net"]
    assert entry["headers"]["Authorization"].split()[1] not in bridge.cli.run(*config).out
    async with official_host(entry["url"], "auto", headers=entry["headers"]) as host:
        result = await host.call_tool(**invocation(provider.cap("echo"), message="hi"))
    assert result.content[0].text == "hi"
    served.process.terminate()
    assert (served.wait(), served.stderr) == (0, "")

    flags = ["--pin-store", str(bridge.pins.path), *bridge.flags("consumer", provider)]
    entry = bridge.cli.json("mcp", "config", "--", *flags)["mcpServers"]["net"]
    served = Running(bridge.cli, [entry["command"], *entry["args"]], bridge.home / "stdio.log")
    bridge.callback(served.close)
    served.process.stdin.write(json.dumps(PING).encode() + b"\n")
    served.process.stdin.flush()
    assert served.next()["result"] == {}


async def test_an_https_server_is_sent_nothing_until_its_certificate_is_trusted(rig, monkeypatch):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.now(UTC), timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    address = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    certificate = builder.add_extension(address, critical=False).sign(key, hashes.SHA256())
    secret = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    (pem := rig.home / "tls.pem").write_bytes(certificate.public_bytes(Encoding.PEM) + secret)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    heard = []

    async def redirect(reader, writer):
        heard.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(b"HTTP/1.1 307 Moved\r\nlocation: /elsewhere\r\nconnection: close\r\n\r\n")
        writer.close()

    await rig.publish({})
    async with await asyncio.start_server(redirect, "127.0.0.1", 0, ssl=context) as server:
        url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}/mcp"
        rig.write({"s": {"url": url, "headers": {"X-Key": TOKEN}, "restart": False}})
        rig.hosted.reload()
        assert "certificate" in (await rig.events.take(event="service_failed"))["error"]
        assert heard == []
        monkeypatch.setenv("SSL_CERT_FILE", str(pem))
        rig.hosted.reload()
        assert "307" in (await rig.events.take(event="service_failed"))["error"]
    assert all(each.startswith(b"POST /mcp ") and TOKEN.encode() in each for each in heard)


@settings(max_examples=30)
@given(st.text())
def test_any_text_survives_a_header(text):
    value = http.to_header(text)
    assert value.isascii()
    assert value.isprintable()
    assert http.from_header(value) == text
