"""Certificates from Debian's pebble, which resolves names at a DNS server of the test's own."""

import asyncio
import json
import os
import socket
import ssl
import subprocess
from contextlib import ExitStack, contextmanager

import pytest
import requests

from netmesh.anchor import renewal
from netmesh.anchor.tls_source import Acme
from netmesh.base.address import HostPort
from netmesh.base.errors import ConnectError
from netmesh_harness import until
from tests.anchor.certificates import self_signed, tls_server
from tests.cli.nodes import LOOPBACK, Nodes, await_ready
from tests.support.cli import PSK, Cli

pytestmark = pytest.mark.browser

HOST = "anchor.test"


class Pebble:
    def __init__(self, home):
        self.home = home
        with ExitStack() as held:
            sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(5)]
            addresses = [HostPort(*each.getsockname()) for each in sockets]
        self.api, self.admin, self.dns, self.dns_admin, self.challenge = addresses
        self.source = Acme(
            f"https://{self.api}/dir", "ops@anchor.test", home / "cache", self.challenge, HOST
        )
        (home / "pebble.pem").write_bytes(b"".join(self_signed()))

    @contextmanager
    def running(self, life=3600):
        config = {
            "listenAddress": str(self.api),
            "managementListenAddress": str(self.admin),
            "certificate": "pebble.pem",
            "privateKey": "pebble.pem",
            "httpPort": self.challenge.port,
            "certificateValidityPeriod": life,
        }
        (self.home / "pebble.json").write_text(json.dumps({"pebble": config}))
        unused = ("-http01=", "-https01=", "-tlsalpn01=", "-defaultIPv6=")
        dns = ("pebble-challtestsrv", f"-dns01={self.dns}", f"-management={self.dns_admin}")
        quick = {
            "PEBBLE_VA_NOSLEEP": "1",
            "PEBBLE_WFE_NONCEREJECT": "0",
            "PEBBLE_AUTHZREUSE": "100",
        }
        with ExitStack() as stack:
            for argv in (
                (*dns, *unused),
                ("pebble", "-config=pebble.json", f"-dnsserver={self.dns}"),
            ):
                process = subprocess.Popen(argv, cwd=self.home, env=os.environ | quick)
                stack.enter_context(process)
                stack.callback(process.kill)
            until(lambda: all(map(listens, (self.api, self.admin, self.dns))))
            yield requests.get(f"https://{self.admin}/roots/0", timeout=30).text


def listens(address):
    with socket.socket() as probe:
        return probe.connect_ex(address) == 0


async def next_certificate(presented, old):
    while (new := await presented()) == old:
        await asyncio.sleep(0.1)
    return new


@pytest.fixture
def pebble(tmp_path, monkeypatch):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "pebble.pem"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(renewal, "FIRST_RETRY", 0.2)
    return Pebble(tmp_path)


async def test_a_certificate_is_trusted_and_outlasts_a_restart_with_no_authority(pebble):
    with pebble.running() as root:
        async with tls_server(pebble.source) as presented:
            first = await presented(HOST, root)
            assert not listens(pebble.challenge)
    async with tls_server(pebble.source) as presented:
        assert await presented(HOST, root) == first
    assert {path.stat().st_mode & 0o077 for path in pebble.source.cache.rglob("*")} == {0}


def test_anchor_serve_orders_for_its_url_and_keeps_it_in_its_state(pebble, tmp_path):
    cli = Cli(tmp_path)
    cli.env["REQUESTS_CA_BUNDLE"] = os.environ["REQUESTS_CA_BUNDLE"]
    with pebble.running() as root, Nodes(cli) as nodes:
        anchor = nodes.start(
            *("anchor", "serve", "--state-dir=state", f"--psk-hex={PSK}", *LOOPBACK),
            *(f"--url=https://{HOST}", "--listen=127.0.0.1:0"),
            f"--acme-directory={pebble.source.directory}",
            f"--acme-challenge-addr={pebble.challenge}",
        )
        address = HostPort.parse(await_ready(anchor).ready["listening_on"])
        client = ssl.create_default_context(cadata=root)
        with client.wrap_socket(socket.create_connection(address), server_hostname=HOST) as secured:
            secured.sendall(b"GET / HTTP/1.0\r\n\r\n")
            assert b" 200 " in secured.recv(100)
    assert [*(tmp_path / "state").rglob(f"{HOST}.pem")]


async def test_it_is_renewed_in_place_and_through_an_outage(pebble, caplog):
    async with asyncio.timeout(90):
        with ExitStack() as authority:
            authority.enter_context(pebble.running(life=4))
            async with tls_server(pebble.source) as presented:
                first = await presented()
                second = await next_certificate(presented, first)
                assert second.public_key() != first.public_key()
                authority.close()
                while "trying again" not in caplog.text:
                    await asyncio.sleep(0.1)
                kept = await presented()
                with pebble.running() as root:
                    assert await next_certificate(presented, kept) == await presented(HOST, root)


async def test_a_failed_order_says_what_to_check(pebble):
    elsewhere = pebble.source._replace(challenge_address=HostPort("127.0.0.1", 0))
    with pebble.running(), pytest.raises(ConnectError, match="must reach --acme-challenge-addr"):
        async with tls_server(elsewhere):
            pass
    with pytest.raises(ConnectError, match=f"gave no certificate for {HOST}"):
        async with tls_server(pebble.source):
            pass
