"""What a connected page may do, as whom, and what is freed when it goes."""

import asyncio
import gc
import weakref

import pytest

from netmesh import Access
from netmesh.anchor import carriers, conversation, sweeper
from netmesh.anchor.gateway import open_gateway
from netmesh.anchor.grants import parse_grants
from netmesh.anchor.visitor import Visitor
from netmesh.base.address import HostPort
from netmesh.base.changes import wait_for_event
from netmesh.crypto.identity import Identity
from tests.anchor import shop
from tests.anchor.page import SDP, Page, Stage, eventually
from tests.support.managed import managed

on_each_carrier = pytest.mark.parametrize("carrier", ["webrtc", "websocket"])


@pytest.fixture
async def stage(tmp_path):
    async with Stage(tmp_path) as stage:
        yield await stage.start()


async def waiting(page):
    """Start a call that never ends."""
    before, id = shop.running["waits"], await page.send("call", tool="shop/wait")
    await eventually(lambda: shop.running["waits"] > before)
    return id


@on_each_carrier
async def test_a_provider_sees_each_browser_and_its_anchor(stage, carrier):
    for page in [await stage.page(carrier=carrier) for _ in range(2)]:
        seen = await page.call("whoami")
        assert seen["browser"] == page.key.entity_id.hex()
        assert seen["anchor"] == stage.mesh.identity.entity_id.hex()


async def test_a_page_sees_and_calls_only_what_both_credential_and_provider_allow(stage):
    ran, anchor = [], stage.mesh.identity.entity_id

    async def note() -> None:
        ran.append(True)

    for name, access in {
        "members": Access.PUBLIC,
        "the_anchor_itself": Access.allow(anchor),
        "another_anchor": Access.anchor(b"a" * 32),
        "unnamed": stage.access,
    }.items():
        server = "hidden" if name == "unnamed" else "open"
        stage.provider.serve_tool(note, name=name, access=access, server=server)
    stage.mesh.serve_tool(note, name="the_anchors_own", server="open")
    node, page = stage.provider.identity.node_id, await stage.page("shop/add", "open/*")
    assert await page.found() == [f"{node}/shop/add"]
    for name in ("add", "shop/add", f"{node}/add", f"{node}/shop/add"):
        assert await page.call(name, a=1, b=2) == 3
    closed = ("members", "the_anchor_itself", "another_anchor", "the_anchors_own")
    refusals = await asyncio.gather(*(page.call(f"open/{name}") for name in closed))
    assert refusals == ["not_found"] * 4
    for name in ("hidden/unnamed", "hidden/absent", f"{node}/hidden/unnamed", "shop/whoami"):
        assert [await page.call(name), await page.ask("describe", tool=name)] == ["denied"] * 2
    assert ran == []


async def test_another_member_cannot_take_over_a_name_that_a_credential_has(stage):
    async def add(a: int, b: int) -> int:
        return -1

    page, anything = await stage.page("shop/add"), await stage.page("*")
    assert await page.call("shop/add", a=1, b=2) == 3
    squatter = await stage.member()
    squatter.serve_tool(add, access=stage.access, server="shop")
    theirs = f"{squatter.identity.node_id}/shop/add"
    async with asyncio.timeout(30):
        while theirs not in await anything.found("add"):
            await asyncio.sleep(0.01)
    assert theirs not in await page.found()
    assert [await page.call(name, a=1, b=2) for name in ("add", theirs)] == [3, "denied"]
    assert [await anything.call(name, a=1, b=2) for name in ("shop/add", theirs)] == [3, -1]
    assert await anything.call("add", a=1, b=2) == "bad_request"


@on_each_carrier
async def test_a_revocation_ends_live_calls_and_no_other_credentials(stage, carrier):
    page, other = await stage.page(carrier=carrier), await stage.page()
    await waiting(page)
    ids = [each.credential.terms.id for each in (page, other)]
    stage.ledger.revoke(ids[0], page.credential.terms.redeem_by)
    assert await stage.anchor.reception.review(ids) == 1
    assert (await page.reply(None))["closed"]["code"] == "revoked"
    await eventually(lambda: shop.running["waits"] == 0)
    assert await other.call("add", a=1, b=1) == 2


async def test_a_session_ends_with_its_credential(stage, monkeypatch):
    credential = stage.mint(life=60)
    monkeypatch.setattr(stage.mesh.network, "wall_clock", lambda: credential.terms.expires_at - 5)
    page = await stage.page(credential=credential)
    assert (await page.reply(None))["closed"]["code"] == "expired"


@on_each_carrier
async def test_a_closed_page_frees_all_that_it_held(stage, carrier, monkeypatch, request):
    monkeypatch.setattr(sweeper, "DELAY", 0)
    request.addfinalizer(gc.enable)
    gc.disable()  # As in an idle process.
    await (await stage.page()).found()
    sessions, links = stage.anchor.reception.sessions, stage.mesh.switchboard.links
    before = len(links), len(asyncio.all_tasks())
    page = await stage.page(carrier=carrier)
    await waiting(page)
    assert len(links) == before[0] + 1
    session = weakref.ref(sessions[page.answer["dialog"]])
    await page.close()
    await eventually(lambda: not shop.running["waits"] and len(sessions) == 1)
    await eventually(lambda: len(links) <= before[0] and len(asyncio.all_tasks()) <= before[1])
    await eventually(lambda: session() is None)


async def test_a_page_calls_over_ipv6_on_each_carrier(tmp_path):
    async with Stage(tmp_path) as stage:
        await stage.start(url="http://[::1]:0", listen=HostPort("::1", 0), rtc_host="::1")
        for carrier in ("webrtc", "websocket"):
            assert await (await stage.page(carrier=carrier)).call("add", a=1, b=1) == 2


async def test_a_page_that_falls_silent_on_udp_is_given_up(stage, monkeypatch):
    monkeypatch.setattr(carriers, "wait_for_event", lambda event, _: wait_for_event(event, 0.05))
    page = await stage.page(carrier="webrtc")
    assert await page.call("add", a=1, b=1) == 2
    monkeypatch.setattr(carriers, "SILENCE", 0.5)  # aiortc checks only every 4 to 6 seconds.
    await eventually(lambda: page.answer["dialog"] not in stage.anchor.reception.sessions)
    assert stage.anchor.counters()["ice_direct"] == 1


async def test_a_page_without_udp_counts_as_relayed(stage):
    page = Page(stage, stage.mint())
    await page.open_socket(SDP)
    assert await page.call("add", a=1, b=1) == 2
    assert stage.anchor.counters()["ice_pending"] == 1
    await page.close()
    await eventually(lambda: stage.anchor.counters()["ice_relayed"] == 1)
    figures = {each.name: each.samples for each in stage.anchor.metrics()}
    assert [(s.labels, s.value) for s in figures["netmesh_anchor_requests"]] == [
        ({"outcome": "ok"}, 1)
    ]


async def test_a_large_reply_takes_the_socket_and_a_small_one_the_data_channel(stage):
    page = await stage.page(carrier="webrtc")
    socket = await page.dial()
    await socket.send_bytes(page.keys.to_anchor.close(b""))
    await eventually(
        lambda: len(stage.anchor.reception.sessions[page.answer["dialog"]].carriers) > 1
    )
    id = await page.send("stream", tool="count", arguments={"to": 2, "large_every": 2})
    assert await page.reply(id) == {"id": id, "n": 1, "item": "1"}
    assert len(page.keys.to_browser.open(await socket.receive_bytes())) > 200_000


async def test_a_stream_waits_for_its_page_and_stops_when_cancelled(stage):
    page, window = await stage.page(), conversation.WINDOW
    assert await page.call("count", to=2) == ["0", "1"]
    id = await page.send("stream", tool="count", arguments={"to": 10_000})
    assert [int((await page.reply(id))["item"]) for _ in range(window)] == list(range(window))
    assert await page.call("add", a=1, b=1) == 2
    assert page.replies[id].empty()
    await page.send("taken", id, count=1)
    assert (await page.reply(id))["item"] == str(window)
    await page.send("cancel", id)
    await eventually(lambda: stage.anchor.counters()["requests_in_progress"] == 0)


async def test_bad_requests_are_refused_one_by_one_and_nonsense_ends_the_session(
    stage, monkeypatch
):
    page = await stage.page()
    assert await page.call("add", a="one") == "bad_request"
    assert await page.ask("stream", tool="state") == "bad_request"
    assert await page.ask("call", tool="add", arguments=[1]) == "bad_request"
    assert await page.ask("reboot") == "bad_request"
    assert await page.call("add", a="x" * carriers.MAX_REQUEST) == "too_large"
    monkeypatch.setattr(conversation, "MAX_REQUESTS", 1)
    await waiting(page)
    assert await page.call("add", a=1, b=1) == "busy"
    await page.write(b"nonsense\n")
    assert (await page.reply(None))["closed"]["code"] == "bad_request"
    await eventually(lambda: shop.running["waits"] == 0)


async def test_a_providers_reply_cannot_add_to_the_message_that_carries_it(stage):
    replies = iter([b"[1,\r\n2]", b'1}}\n{"closed":{"x":{}', b'"\xff"'])

    async def raw(_):
        return next(replies)

    stage.provider.withdraw("tool/shop/state")
    stage.provider.serve("tool/shop/state", raw, access=stage.access)
    page = await stage.page()
    assert [await page.call("state") for _ in range(3)] == [[1, 2], "tool_error", "tool_error"]


async def test_a_lost_provider_is_reported_without_its_address(stage):
    provider = await stage.member()
    provider.serve_tool(shop.wait, access=stage.access, server="other")
    page = await stage.page("other/*")
    id, port = await page.send("call", tool="other/wait"), provider.contact.address.port
    await eventually(lambda: shop.running["waits"] == 1)
    await provider.__aexit__()
    error = (await page.reply(id))["error"]
    assert (error["code"], error["may_have_run"]) == ("unreachable", True)
    assert str(port) not in error["message"]


async def test_channels_need_the_credential_and_a_serving_node_that_names_the_anchor(stage):
    channels, root = stage.provider.channels, Identity.generate().entity_id
    channels.serve("room/a", root, anchors=[stage.mesh.identity.entity_id])
    channels.serve("room/b", root)
    reader, writer = await stage.page("subscribe:room/*"), await stage.page("publish:room/*")
    id = await reader.send("subscribe", channel="room/a")
    assert (await reader.reply(id))["item"] == []
    assert await writer.ask("publish", channel="room/a", data=b"hello") is None
    [message] = (await reader.reply(id))["item"]
    assert (message["data"], message["name"]) == (
        "aGVsbG8=",
        f"guest:{writer.key.entity_id[:8].hex()}",
    )
    for page, op, channel in [
        (reader, "publish", "room/a"),
        (writer, "subscribe", "room/a"),
        (reader, "subscribe", "room/b"),
        (writer, "publish", "room/b"),
    ]:
        assert await page.ask(op, channel=channel, data=b"no") == "denied"
    assert channels.carriers["room/a"].published == 1
    channels.serve("room/a", root)
    assert (await reader.reply(id))["error"]["code"] == "denied"


@pytest.mark.parametrize("anchor_is", ["a device", "the operator"])
@managed
async def test_the_operators_own_tools_are_seen_as_a_guest_sees_them(site, anchor_is):
    operator = await site.operator()
    is_device = anchor_is == "a device"
    mesh = await (site.device("anchor") if is_device else site.open("operator", site.host()))
    operator.serve_tool(shop.whoami, access=Access.anchor(mesh.identity.entity_id), server="shop")
    operator.serve_tool(shop.add, access=Access.PUBLIC, server="shop")
    operator.serve_tool(shop.state, server="shop")
    async with open_gateway(mesh) as gateway:
        visitor = Visitor(gateway, b"k" * 32, parse_grants(["*"]))
        found = await visitor.find("shop/whoami")
        assert await visitor.search("") == [found]
        assert b"6b6b" in await visitor.peer_like(found.peer).call(found.tool.service, b"{}")
