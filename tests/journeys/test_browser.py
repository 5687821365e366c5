"""Chromium, behind a NAT, calls a wrapped MCP tool through the anchor's container.

It runs in the network namespace of the lab's `browser` host, so it can reach nothing but the lab.
"""

import contextlib
import json
from pathlib import Path

import pytest

from netmesh_harness import Host, Nat
from tests.anchor.certificates import self_signed
from tests.journeys.managed import Site, ask, ready
from tests.journeys.roles import SERVER, Server
from tests.support.chromium import PROGRAM, chromium, open_page

pytestmark = [pytest.mark.containers, pytest.mark.browser]


def launcher_in(host, folder):
    """A program that starts Chromium on a host's network."""
    for namespace in Path("/proc").glob("[0-9]*/ns/net"):
        with contextlib.suppress(OSError):
            if str(namespace.readlink()) == host.namespace:
                script = folder / "chromium"
                script.write_text(f'#!/bin/sh\nexec nsenter --net={namespace} {PROGRAM} "$@"\n')
                script.chmod(0o700)
                return script
    raise AssertionError("the container's processes are not visible; run as root on its machine")


def test_a_page_calls_what_it_may_and_carries_on_after_a_restart(harness, tmp_path):
    lab = harness.start(
        Host("operator"),
        Host("anchor", image="netmesh/anchor:latest"),
        Host("provider", files=SERVER, nat=Nat.PORT_PRESERVING),
        Host("browser", nat=Nat.RANDOM),
        Host("relay"),
    )
    host, provider = lab["anchor"], Server(lab["provider"])
    Site(lab).join(host, provider.host)
    certificate, key = self_signed()
    host.write("cert.pem", certificate)
    host.write("key.pem", key, secret=True)
    url = f"https://{host.address(8443)}"
    anchor = host.start(
        *("net-mesh", "anchor", "serve", "--url", url, "--rtc-ports", "7800-7809"),
        *("--tls-cert", "cert.pem", "--tls-key", "key.pem", "--rtc-public-addr", host.ip),
    )
    anchor_id = anchor.event("ready")["entity_id"]
    program, *args = provider.command("echo", "mirror", "blob")
    right = {"allow": [f"anchor:{anchor_id}"], "tools": ["echo", "mirror"]}
    entry = {"command": program, "args": args, "allow": "members", "rights": [right]}
    provider.host.write("services.json", json.dumps({"mcpServers": {"shop": entry}}))
    ready(provider.host.start("net-mesh", "up", "--services", "services.json"))
    allowed = ("--allow-capability", "shop/echo", "--allow-capability", "shop/blob")
    credential = ask(host, "anchor", "credential", "mint", *allowed)["credential"]

    launcher = launcher_in(lab["browser"], tmp_path)
    with chromium(hosts=[host.ip], program=launcher) as browser:
        context = browser.new_context(ignore_https_errors=True)
        page = open_page(context, url)

        def echo(message, carrier):
            page.evaluate("(wanted) => until(mesh, ({ carrier }) => carrier === wanted)", carrier)
            result = page.evaluate("(message) => mesh.call('shop/echo', { message })", message)
            assert result["content"][0]["text"] == message

        page.evaluate("async (text) => { globalThis.mesh = await connect(text) }", credential)
        echo("first", "webrtc")
        found = page.evaluate("mesh.search()")["capabilities"]
        assert [each["tool_id"] for each in found] == ["echo"]
        # The credential does not name one, and the provider does not open the other.
        assert page.evaluate("failure(mesh.call('shop/mirror'))") == ["denied", False]
        assert page.evaluate("failure(mesh.call('shop/blob', {size: 1}))") == ["not_found", False]

        anchor.kill()
        page.evaluate("until(mesh, ({ state }) => state === 'reconnecting')")
        anchor = anchor.restart()
        assert anchor.event("ready")["entity_id"] == anchor_id
        echo("after the restart", "webrtc")
        thief = open_page(browser.new_context(ignore_https_errors=True), url)
        assert thief.evaluate("(text) => failure(connect(text))", credential) == ["spent", False]

        with lab.faults.block_udp("browser"):
            echo("without UDP", "websocket")
        browser_key = page.evaluate("mesh.key")

    said = ["first", "after the restart", "without UDP"]
    assert provider.invocations() == [{"tool": "echo", "arguments": {"message": m}} for m in said]
    calls = ask(provider.host, "mcp", "calls")
    assert [(each["browser"], each["anchor"]) for each in calls] == [(browser_key, anchor_id)] * 3
    assert credential not in anchor.stdout + anchor.stderr
