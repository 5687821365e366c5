"""What an anchor refuses before it makes a peer connection, and what it answers on UDP."""

import asyncio
import contextlib
import logging
import socket

import aiohttp
import msgspec
import pytest
from aioice import stun
from hypothesis import given
from hypothesis import strategies as st

from netmesh.anchor import listener, server, session, web
from netmesh.anchor.games import parse_game, read_games
from netmesh.anchor.ice import _binding_request
from netmesh.anchor.limits import MAX_TABS, Limits, source_of
from netmesh.anchor.sdp import Offer
from netmesh.authority.browser import BrowserCredential
from netmesh.base.address import HostPort
from netmesh.base.errors import UsageError
from netmesh.crypto.identity import Identity
from tests.anchor.page import HERE, ORIGIN, SDP, Page, Stage, eventually


@pytest.fixture
async def stage(tmp_path):
    async with Stage(tmp_path) as stage:
        yield stage


@pytest.fixture
def udp():
    with socket.socket(type=socket.SOCK_DGRAM) as own:
        own.bind(HERE)
        own.setblocking(False)
        yield own


async def verdict(stage, body, *origin, path="/rtc/offer"):
    status, answer = await stage.post(path, body, *origin)
    return status, answer.get("refusal")


async def test_each_bad_offer_has_its_status_and_spends_nothing(stage, caplog):
    caplog.set_level(logging.DEBUG, "netmesh")
    await stage.start()
    card, good = stage.anchor.card, Page(stage, stage.mint())
    spent, revoked = stage.mint(), stage.mint()
    stage.ledger.redeem(spent.terms, b"b" * 32, spent.terms.redeem_by - 1)
    stage.ledger.revoke(revoked.terms.id, revoked.terms.redeem_by)
    widened = good.credential._replace(signed=good.credential.signed.replace(b"shop/*", b"*"))
    for credential, expected in [
        (stage.mint(age=100, life=50), (403, "expired")),
        (stage.mint(age=100, time_to_redeem=50), (403, "expired")),
        (widened, (400, "bad_credential")),
        (spent, (409, "spent")),
        (revoked, (403, "revoked")),
        (stage.mint(issuer=Identity.generate()), (403, "foreign")),
        (stage.mint(card=msgspec.structs.replace(card, key="ab" * 32)), (403, "foreign")),
        (stage.mint(card=msgspec.structs.replace(card, trust_domain="0" * 32)), (403, "foreign")),
    ]:
        assert await verdict(stage, Page(stage, credential).hello(SDP)) == expected
    for origin in (None, "null", f"{ORIGIN}.other.example", ORIGIN.replace("https", "http")):
        assert await verdict(stage, good.hello(SDP), origin) == (403, "origin")
    for body, expected in [
        (msgspec.structs.replace(good.hello(), sdp=SDP), (403, "bad_proof")),
        (msgspec.structs.replace(good.hello(), key=stage.issuer.entity_id), (403, "bad_proof")),
        (good.hello(challenge=bytes(32)), (400, "malformed")),
        (good.hello("v=0"), (400, "malformed")),
        (good.hello(SDP + "m=audio 9 UDP/TLS/RTP/SAVPF 0\r\n"), (400, "malformed")),
        (good.hello(SDP + "a=x\r\n" * 9000), (413, "too_large")),
        ({"credential": good.credential.text}, (400, "malformed")),
        *((junk, (400, "malformed")) for junk in (b"", b"\xff", b'{"x":' + b"[" * 30_000)),
    ]:
        assert await verdict(stage, body) == expected
    assert await verdict(stage, {"game": "chess"}, path="/credential") == (404, "not_found")
    assert (stage.anchor.counters()["ice_attempted"], stage.anchor.reception.sessions) == (0, {})
    assert await verdict(stage, Page(stage, good.credential).hello(SDP)) == (200, None)
    assert good.credential.text[20:80] not in caplog.text


async def test_of_browsers_that_race_for_a_credential_one_wins(stage):
    await stage.start()
    credential = stage.mint()
    racing = [verdict(stage, Page(stage, credential).hello()) for _ in range(8)]
    assert sorted(await asyncio.gather(*racing)) == [(200, None), *[(409, "spent")] * 7]
    await eventually(lambda: len(stage.anchor.reception.sessions) == 1)


@pytest.mark.parametrize(
    ("limits", "taken", "refusal"),
    [
        (Limits(offers_per_minute=2), 2, (429, "rate_limited")),
        (Limits(offers_per_credential_per_minute=2), 2, (429, "rate_limited")),
        (Limits(max_peers=2), 2, (503, "full")),
        (Limits(offers_per_credential_per_minute=99), MAX_TABS, (429, "too_many_tabs")),
    ],
)
async def test_a_flood_meets_a_limit(stage, limits, taken, refusal):
    await stage.start(limits=limits)
    hello = Page(stage, stage.mint()).hello(SDP)
    verdicts = [await verdict(stage, hello) for _ in range(taken + 3)]
    assert verdicts == [(200, None)] * taken + [refusal] * 3
    assert stage.anchor.counters()["ice_attempted"] == taken


async def test_the_players_of_an_open_game_keep_nobody_else_out(stage):
    await stage.start(limits=Limits(max_peers=3), games=dict([parse_game("shop")]))

    async def ticket():
        _, answer = await stage.post("/credential", {"game": "shop"})
        return BrowserCredential.parse(answer["credential"])

    async def is_refused(credential):
        return await verdict(stage, Page(stage, credential).hello()) == (503, "full")

    async def gives_way(page):
        return (await page.reply(None))["closed"]["code"] == "full"

    crowd = [await stage.page(credential=await ticket()) for _ in range(3)]
    assert [await each.call("add", a=1, b=1) for each in crowd] == [2] * 3
    assert await is_refused(await ticket())
    stage.client("127.0.0.2")
    await stage.page(credential=await ticket())
    assert await gives_way(crowd.pop())
    assert await is_refused(await ticket())
    minted = [await stage.page() for _ in range(3)]
    assert [await gives_way(each) for each in crowd] == [True] * 2
    assert [await is_refused(each) for each in (stage.mint(), await ticket())] == [True] * 2
    assert [await each.call("add", a=1, b=1) for each in minted] == [2] * 3


async def dial(stage):
    reader, writer = await asyncio.open_connection(*stage.anchor.listening_on)
    stage.callback(writer.close)
    return reader, writer


async def test_idle_connections_give_way_to_new_ones_and_a_sessions_does_not(stage, monkeypatch):
    monkeypatch.setattr(server, "_SPARE_CONNECTIONS", 2)
    monkeypatch.setattr(listener, "PATIENCE", 3600)
    await stage.start(limits=Limits(max_peers=2))
    first = await stage.page()
    idlers = [(await dial(stage))[0] for _ in range(6)]
    await eventually(lambda: [each.at_eof() for each in idlers] == [True] * 3 + [False] * 3)
    for page in (await stage.page(), first):
        assert await page.call("add", a=1, b=1) == 2


@pytest.mark.parametrize(
    ("impatient", "more", "status"),
    [(web, "\r\n{", b"HTTP/1.1 408"), (listener, "", b"")],
    ids=["a body gets 408", "a head is dropped"],
)
async def test_a_request_that_stalls(stage, monkeypatch, impatient, more, status):
    monkeypatch.setattr(impatient, "PATIENCE", 0.2)
    await stage.start()
    reader, writer = await dial(stage)
    head = f"POST /rtc/offer HTTP/1.1\r\nHost: x\r\nOrigin: {ORIGIN}\r\nContent-Length: 9\r\n"
    writer.write(f"{head}{more}".encode())
    answer = b""
    with contextlib.suppress(ConnectionResetError):
        answer = await asyncio.wait_for(reader.read(), 30)
    assert answer[:12] == status


async def test_a_copy_of_a_spent_credential_cannot_use_up_its_holders_offers(stage):
    await stage.start(limits=Limits(offers_per_credential_per_minute=2))
    holder = Page(stage, stage.mint())
    await holder.offer()
    for _ in range(3):
        assert await verdict(stage, Page(stage, holder.credential).hello()) == (409, "spent")
    await holder.offer()


def test_an_ipv6_subscriber_is_one_source():
    assert source_of("2001:db8::1") == source_of("2001:db8::2") != source_of("2001:db8:0:1::1")
    assert source_of("::ffff:192.0.2.1") == "192.0.2.1" != source_of("::ffff:192.0.2.2")


async def test_a_half_open_offer_expires_and_its_candidates_are_never_tried(
    stage, udp, monkeypatch
):
    monkeypatch.setattr(session, "TIME_TO_OPEN", 4)
    await stage.start(limits=Limits(max_peers=1))
    line = f"candidate:1 1 udp 2130706431 127.0.0.1 {udp.getsockname()[1]} typ host"
    page = Page(stage, stage.mint())
    await page.offer(f"{SDP}a={line}\r\n")
    await (await page.dial()).send_json({"candidate": line})
    await eventually(lambda: not stage.anchor.reception.sessions)
    assert stage.anchor.counters()["ice_failed"] == 1
    with pytest.raises(BlockingIOError):
        udp.recv(2000)
    await page.offer()


async def test_udp_answers_only_checks_with_the_password_and_stun_on_its_own_socket(stage, udp):
    await stage.start(stun_bind=HERE)
    sdp = (await Page(stage, stage.mint()).offer(SDP))["sdp"]
    ice = dict(line[2:].split(":") for line in sdp.split() if line.startswith("a=ice-u"))
    password = sdp.split("a=ice-pwd:")[1].split()[0]
    loop, contact = asyncio.get_running_loop(), stage.anchor.contact()

    def send(to, key=None):
        request = stun.Message(stun.Method.BINDING, stun.Class.REQUEST)
        if key:
            request.attributes["USERNAME"] = f"{ice['ice-ufrag']}:page"
            request.add_message_integrity(key.encode())
        udp.sendto(bytes(request), HostPort.parse(contact[to]))
        return request.transaction_id, udp.getsockname()

    async def answer():
        message = stun.parse_message(await asyncio.wait_for(loop.sock_recv(udp, 2000), 30))
        return message.transaction_id, message.attributes["XOR-MAPPED-ADDRESS"]

    for junk in (b"", b"\x16junk", b"\x00\x01"):
        udp.sendto(junk, HostPort.parse(contact["rtc_addr"]))
    send("rtc_addr")
    send("rtc_addr", "the wrong password")
    assert send("rtc_addr", password) == await answer()
    assert send("rtc_stun_addr") == await answer()


async def test_it_advertises_its_public_addresses_with_a_free_port_of_its_range(stage, udp):
    taken = udp.getsockname()[1]
    public = HostPort("192.0.2.7", 0), HostPort("192.0.2.8", 443)
    await stage.start(rtc_ports=range(taken, taken + 50), rtc_public=public)
    port = stage.anchor.rtc_bind.port
    assert taken < port < taken + 50
    sdp = (await Page(stage, stage.mint()).offer(SDP))["sdp"]
    offered = [line.split()[4:6] for line in sdp.splitlines() if "a=candidate" in line]
    assert offered == [["192.0.2.7", str(port)], ["192.0.2.8", "443"]]


async def test_a_socket_needs_the_origin_the_dialog_and_the_seal(stage):
    await stage.start()
    page = Page(stage, stage.mint())
    await page.offer()
    with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
        await page.dial("https://other.example")
    await (unsealed := await page.dial()).send_bytes(b'{"id":1,"op":"search"}\n')
    assert (await unsealed.receive()).type is aiohttp.WSMsgType.CLOSE
    with pytest.raises(aiohttp.WSServerHandshakeError, match="404"):
        await page.dial()


async def test_games_issue_credentials_with_their_own_rights_origins_and_rates(stage, tmp_path):
    (path := tmp_path / "games.json").write_bytes(b'\xef\xbb\xbf{"Sums": {"allow": ["shop/add"]}}')
    await stage.start(games=dict([parse_game("chess:2")]) | read_games(str(path)))
    elsewhere = "https://elsewhere.example"

    async def issued(game, origin):
        status, answer = await stage.post("/credential", {"game": game}, origin)
        return BrowserCredential.parse(answer["credential"]) if status == 200 else status

    chess, sums = await issued("chess", ORIGIN), await issued("sums", elsewhere)
    assert [await issued("chess", elsewhere), await issued("go", ORIGIN)] == [403, 404]
    await issued("chess", ORIGIN)
    assert await issued("chess", ORIGIN) == 429
    for credential, status in [(sums, 200), (chess, 403), (stage.mint("shop/add"), 403)]:
        assert (await verdict(stage, Page(stage, credential).hello(), elsewhere))[0] == status
    players = [await stage.page(credential=each) for each in (chess, await issued("sums", ORIGIN))]
    assert [await each.call("shop/add", a=1, b=2) for each in players] == ["denied", 3]


async def test_it_serves_the_client_and_the_console_under_a_strict_policy(stage):
    await stage.start(console=False)
    for path, status in [("/netmesh.js", 200), ("/netmesh.d.ts", 200), ("/", 404), ("/%2e", 404)]:
        async with stage.http.get(path) as response:
            assert response.status == status
            assert "default-src 'none'" in response.headers["Content-Security-Policy"]


@given(st.integers(0, len(SDP)), st.integers(0, 9), st.text(" \r\n:=am09\x85\u0663", max_size=9))
def test_an_altered_sdp_is_refused_or_adds_no_line_to_the_answer(at, cut, text):
    def lines(sdp):
        return len(Offer.parse(sdp).answer("f", "p", "AB", [HERE]).splitlines())

    with contextlib.suppress(UsageError):
        assert lines(SDP[:at] + text + SDP[at + cut :]) == lines(SDP)


@given(st.sampled_from(sorted(stun.ATTRIBUTES_BY_TYPE)), st.binary(max_size=24))
def test_a_stun_attribute_of_any_content_is_read_or_dropped(kind, value):
    body = kind.to_bytes(2) + len(value).to_bytes(2) + value
    datagram = b"\0\1" + len(body).to_bytes(2) + stun.COOKIE.to_bytes(4) + b"t" * 12 + body
    request = _binding_request(datagram)
    assert request is None or request.transaction_id == b"t" * 12
