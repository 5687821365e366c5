"""Tools by name, servers that share a tool id, and consent that stays with one tool."""

import asyncio
import errno
import json
from unittest.mock import ANY

import pytest

from netmesh.base.cap_id import ToolKey
from netmesh.contracts.announcement import parse_service_name
from netmesh.contracts.names import server_name
from netmesh.store.pins import Meaning, Pin, PinStore
from tests.support.managed import managed
from tests.support.mcp_mesh import agent, shop

NEWS = 1
"""Seconds of simulated time in which a change reaches every consumer."""


def test_any_label_gives_a_valid_name_of_its_own():
    assert [server_name(label) for label in ("time", " My Server ")] == ["time", "my-server"]
    odd = ["", "42", "0x10", "天气", "时间", "a/b", "a:b", "-x", "x" * 60, "x" * 61, "\udc80"]
    assert len({parse_service_name(server_name(label)) for label in odd}) == len(odd)


@managed
async def test_consent_by_name_waits_for_its_provider_and_stays_with_it(site):
    await site.operator()
    user = await agent(site, "time/now")
    assert "no provider" in await user.invoke("time/now")
    first = await shop(site, "first", "time", "now", "set")
    await asyncio.sleep(NEWS)
    for cap_id in (f"{first.node_id}/now", "time/now", "TIME/now"):
        assert await user.invoke(cap_id) == "first:time"
    assert "approval" in await user.invoke("time/set")

    await first.mesh.__aexit__()
    second = await shop(site, "second", "time", "now")
    await asyncio.sleep(NEWS)
    for each in (user, await agent(site, "time/now")):
        assert f"belongs to the provider {first.node_id}" in await each.invoke("time/now")
        assert "approval" in await each.invoke(f"{second.node_id}/now")
    assert not second.runs


@managed
async def test_an_ambiguous_name_lists_the_candidates_and_consents_to_neither(site):
    await site.operator()
    providers = [await shop(site, member, "time", "now") for member in ("one", "two")]
    user = await agent(site, "time/now")
    answer = await user.invoke("time/now")
    for each in providers:
        assert f"{each.node_id} ({each.member})" in answer
        assert "approval" in await user.invoke(f"{each.node_id}/now")
    rows = json.loads(await user.call("net_search_capabilities", query="two"))["capabilities"]
    assert [(row["service"], row["member"]) for row in rows] == [("time", "two")]


@managed
async def test_a_pin_by_name_holds_the_key_even_if_the_name_is_given_away(site):
    await site.operator()
    first = await shop(site, "first", "time", "now")
    user = await agent(site)
    user.pins.approve("time/now")
    name = (await user.pinned())["time/now"]
    assert await user.call(name) == "first:time"
    key = ToolKey(first.mesh.identity.entity_id, "time", "now")
    assert user.pins.entries() == {"time/now": Pin("approved", key, "first", definition=ANY)}

    await first.mesh.__aexit__()
    second = await shop(site, "second", "time", "now")
    other = await agent(site, member="other")
    assert "approval" in await other.invoke("time/now")
    assert "did not run" in await other.call(name)
    assert (await other.pinned(), second.runs) == ({}, {})


@managed
async def test_a_pin_with_another_key_for_the_same_id_is_refused(site):
    await site.operator()
    provider = await shop(site, "m", "time", "now")
    user, cap_id = await agent(site), f"{provider.node_id}/time/now"
    user.pins.request(cap_id, Meaning(ToolKey(bytes(32), "time", "now")))
    user.pins.approve(cap_id)
    assert "another provider's key" in await user.invoke(cap_id)
    assert not provider.runs


@managed
async def test_two_servers_with_one_tool_id_stay_apart(site):
    await site.operator()
    provider = await shop(site, "m", "a", "find")
    node = provider.node_id
    user = await agent(site)
    user.pins.approve(f"{node}/find")
    name = (await user.pinned())[f"{node}/find"]

    await provider.publish("b", "find", "only")
    await asyncio.sleep(NEWS)
    assert await user.ids() == [f"{node}/a/find", f"{node}/b/find", f"{node}/b/only"]
    assert f"{node}/a/find, {node}/b/find" in await user.invoke(f"{node}/find")
    assert [await user.call(name), await user.invoke(f"{node}/a/find")] == ["m:a"] * 2
    assert "approval" in await user.invoke("b/find")

    await provider.publish("a")
    await asyncio.sleep(NEWS)
    assert f"pin approve {node}/b/find" in await user.invoke(f"{node}/find")
    assert "did not run" in await user.call(name)
    assert provider.runs == {"a": 2}
    user.pins.approve(f"{node}/b/find")
    assert await user.invoke(f"{node}/find") == "m:b"


@managed
async def test_a_tool_id_that_looks_like_another_servers_tool_stays_apart(site):
    await site.operator()
    provider = await shop(site, "m", "x", "a/b")
    node = provider.node_id
    user = await agent(site, f"{node}/a/b")
    assert await user.invoke(f"{node}/a/b") == "m:x"
    await provider.publish("a", "b")
    await asyncio.sleep(NEWS)
    assert await user.ids() == [f"{node}/a/b", f"{node}/x/a/b"]
    assert "approval" in await user.invoke(f"{node}/a/b")
    assert await user.invoke(f"{node}/x/a/b") == "m:x"


@managed
async def test_consent_to_an_id_that_was_shown_stays_with_its_server(site, caplog):
    await site.operator()
    provider = await shop(site, "m", "notes", "delete")
    short, full = f"{provider.node_id}/delete", f"{provider.node_id}/notes/delete"
    user = await agent(site)
    assert await user.ids() == await user.ids(short) == [full]
    assert json.loads(await user.call("net_describe_capability", cap_id=short))["cap_id"] == full
    assert f"pin approve {full}" in await user.invoke(short)
    assert short in user.view.resolved
    assert await (await agent(site, short)).invoke(short) == "m:notes"
    assert f"in this run it means {full}" in caplog.text

    await provider.publish("notes")
    await provider.publish("proddb", "delete")
    await asyncio.sleep(NEWS)
    assert "approval" in await (await agent(site, full)).invoke(short)
    assert provider.runs == {"notes": 1}


@pytest.mark.parametrize("form", ["{}/getWeather", "{}/sky/getWeather", "sky/getWeather"])
@managed
async def test_a_servers_own_name_for_a_tool_will_do(site, form):
    await site.operator()
    provider = await shop(site, "m", "sky", "getWeather")
    user = await agent(site)
    user.pins.approve(form.format(provider.node_id))
    assert await user.invoke(f"{provider.node_id}/getweather_ddae4e") == "m:sky"
    assert await user.invoke(form.format(provider.node_id)) == "m:sky"


@managed
async def test_a_read_only_pin_file_still_gives_consent(site, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(PinStore, "bind", refuse)
    await site.operator()
    await shop(site, "m", "time", "now")
    user = await agent(site)
    user.pins.approve("time/now")
    assert await user.invoke("time/now") == "m:time"
    user.pins.reject("time/now")
    assert "approval" in await user.invoke("time/now")
