"""`anchor serve` as a process: its plan, its refusals, and what outlasts a restart."""

import asyncio
import contextlib
import json
import ssl
import urllib.error
import urllib.request

import msgspec
import pytest

from netmesh import Access, Mesh
from netmesh.authority.browser import BrowserCredential
from tests.anchor import shop
from tests.anchor.certificates import self_signed
from tests.anchor.page import ORIGIN, Page, Stage
from tests.cli.nodes import LOOPBACK, Nodes, await_event, await_ready, refused
from tests.support.cli import PSK, Cli
from tests.support.forked import ForkedCli, fork_server

SERVE = ("anchor", "serve", "--psk-file", "psk")
PLAIN = ("--url", "http://localhost:8080", "--state-dir", "state")
TLS = ("--tls-cert", "cert.pem", "--tls-key", "key.pem")


@pytest.fixture(scope="module")
def server():
    with fork_server("netmesh.anchor.settings") as started:
        yield started


@pytest.fixture
def cli(tmp_path, server):
    return ForkedCli(tmp_path, server)


def test_inspecting_reads_no_secret_makes_nothing_and_ignores_the_profile(cli):
    issuer = cli.identity()
    cli.write("config.toml", f'[default]\nidentity = "{issuer["path"]}"\nbind = "127.0.0.1:9"\n')
    before = set(cli.home.rglob("*"))
    plan = cli.json(
        *(*SERVE, "--url", "https://anchor.example", *TLS, "--config", "config.toml"),
        *("--issuer-identity", issuer["path"], "--state-dir", "state", "--inspect-target"),
        *("--allow-origin", "HTTPS://App.Example:443/"),
    )
    binds = [plan[key] for key in ("bind", "listen", "rtc_bind", "rtc_stun_bind")]
    assert binds == ["0.0.0.0:0", "0.0.0.0:8443", "0.0.0.0:0", None]
    assert (plan["identity"]["state"], plan["games"]) == ("unavailable", [])
    assert plan["allowed_origins"] == ["https://app.example"]
    assert plan["issuer_fingerprint"]
    assert set(cli.home.rglob("*")) == before
    assert cli.json(*SERVE, *PLAIN, "--inspect-target")["listen"] == "127.0.0.1:8080"
    ipv6 = ("--url", "http://[::1]:8080", "--rtc-public-addr", "[2001:db8::1]", "--inspect-target")
    plan = cli.json(*SERVE, *PLAIN[2:], *ipv6)
    assert (plan["listen"], plan["rtc_bind"]) == ("[::1]:8080", "[::]:0")


def test_flags_that_would_be_unsafe_or_useless_are_refused(cli):
    identity = cli.identity()["path"]
    cli.write("games.json", '{"chess": {"alow": []}}')
    for flags, cause in [
        (("--url", "http://anchor.example", "--state-dir", "state"), "https"),
        (("--url", "https://anchor.example", "--state-dir", "state"), "--tls-cert"),
        ((*PLAIN, *TLS), "https"),
        ((*PLAIN, "--allow-origin", "https://*.example"), "wildcard"),
        ((*PLAIN, "--rtc-ports", "9-1"), "LOW-HIGH"),
        ((*PLAIN, "--rtc-public-addr", "0.0.0.0"), "can reach"),
        ((*PLAIN, "--rtc-max-peers", "0"), "above 0"),
        ((*PLAIN, "--open-games", "games.json"), "alow"),
        ((*PLAIN, "--game", "chess", "--credential-issuer", "ab" * 32), "--issuer-identity"),
        ((*PLAIN[:2], "--identity", identity, "--issuer-identity", identity), "--state-dir"),
        (PLAIN[:2], "--credential-issuer"),
    ]:
        refused(cli.run(*SERVE, *flags, "--inspect-target"), 2, cause)
    refused(cli.run("anchor", "serve", *PLAIN, "--inspect-target"), 2, "net-mesh join")


def test_over_tls_its_key_and_its_ledger_outlast_a_restart(cli):
    certificate, key = self_signed()
    for name, content in {"psk": PSK, "cert.pem": certificate, "key.pem": key}.items():
        cli.write(name, content)
    https = urllib.request.HTTPSHandler(
        context=ssl.create_default_context(cadata=certificate.decode())
    )
    opener = urllib.request.build_opener(https, urllib.request.ProxyHandler({}))
    command = (*SERVE, *LOOPBACK, *TLS, "--state-dir", "state")
    command += ("--url", "https://127.0.0.1:0", "--listen", "127.0.0.1:0")

    def offer(anchor, page):
        url, body = anchor.ready["bootstrap_url"], msgspec.json.encode(page.hello())
        request = urllib.request.Request(f"{url}/rtc/offer", body, {"Origin": url})
        try:
            response = opener.open(request)
        except urllib.error.HTTPError as error:
            response = error
        with contextlib.closing(response):
            return json.load(response).get("refusal")

    with Nodes(Cli(cli.home)) as nodes:
        first = await_ready(nodes.start(*command))
        minted = cli.json("anchor", "credential", "mint", "--state-dir", "state")
        holder = Page(None, BrowserCredential.parse(minted["credential"]))
        assert offer(first, holder) is None
        assert "already running" in cli.run(*command).err
        first.process.terminate()
        assert (first.wait(), first.stderr) == (0, "")
        second = await_ready(nodes.start(*command))
        assert second.ready["entity_id"] == first.ready["entity_id"]
        assert offer(second, Page(None, holder.credential)) == "spent"
        assert offer(second, holder) is None


async def test_on_a_psk_and_behind_a_proxy_it_counts_games_and_remembers_names(cli):
    cli.write("psk", PSK)
    command = (*SERVE, *LOOPBACK, "--state-dir", "state", "--allow-origin", ORIGIN)
    command += ("--url", "https://anchor.example", "--no-tls", "--listen", "127.0.0.1:0")
    command += ("--game", "shop", "--game-stats-secs", "1")

    @contextlib.asynccontextmanager
    async def running():
        """An anchor that lists a new provider of `shop`, and a player's page."""
        anchor = await asyncio.to_thread(await_ready, nodes.start(*command))
        async with Stage(cli.home) as stage:
            stage.callback(anchor.kill)
            stage.url = f"http://{anchor.ready['listening_on']}"
            stage.client("127.0.0.1")
            mesh = await stage.enter_async_context(Mesh(psk=bytes.fromhex(PSK), bind=LOOPBACK[1]))
            contact = "{node_id}@{bind}#{node_pubkey}".format(**anchor.ready["connection"])
            mesh.attach(await mesh.connect(contact))
            mesh.serve_tool(
                shop.add, access=Access.anchor(anchor.ready["entity_id"]), server="shop"
            )
            mint = ("anchor", "credential", "mint", "--state-dir", "state", "--allow-capability=*")
            anything = BrowserCredential.parse(cli.json(*mint)["credential"])
            watcher = await stage.page(credential=anything)
            async with asyncio.timeout(30):
                while not await watcher.found():
                    await asyncio.sleep(0.01)
            _, issued = await stage.post("/credential", {"game": "shop"})
            player = BrowserCredential.parse(issued["credential"])
            assert player.terms.anchor.url == "https://anchor.example"
            yield anchor, await stage.page(credential=player)

    with Nodes(cli) as nodes:
        async with running() as (anchor, page):
            assert await page.call("shop/add", a=1, b=2) == 3
            while (issued := await_event(anchor, "game_stats")["issued"]) == {"shop": 0}:
                pass
            assert issued == {"shop": 1}
        async with running() as (_, page):
            assert await page.found() == []
            assert cli.json("cap", "forget", "shop", "--state-dir", "state")["forgotten"]
            assert await page.call("shop/add", a=1, b=2) == 3
