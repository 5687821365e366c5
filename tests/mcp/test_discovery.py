"""What a consumer fetches from the providers of a managed mesh, and when."""

import asyncio

import pytest

from netmesh.base.errors import ExitCode, NetMeshError
from netmesh.rpc.errors import RpcError
from netmesh.services import catalog_fetcher
from netmesh.wire.status import Status
from tests.support.managed import managed
from tests.support.mcp_mesh import Shop, agent, shop


async def shops(site, count):
    return [await shop(site, f"m{n}", f"s{n}", "echo") for n in range(count)]


def connected(user, providers):
    peers = {link.caller.node_id for link in user.mesh.switchboard.members}
    return [each.member for each in providers if each.node_id in peers]


@managed
async def test_only_the_providers_that_are_needed_are_dialled_and_none_is_kept(site):
    await site.operator()
    providers = await shops(site, 6)
    user = await agent(site)
    await user.view.find("s2/echo")
    assert connected(user, providers) == ["m2"]
    assert len(await user.ids()) == 6
    await site.until(lambda: not connected(user, providers), within=4)

    sent = site.world.record()
    assert len(await user.ids()) == 6
    await asyncio.sleep(30)
    reached = {to[0] for _, source, to in sent if source[0] == user.mesh.network.ip}
    assert reached == {site.op.network.ip}


@managed
async def test_a_new_tool_and_a_new_provider_are_visible_within_a_second(site):
    await site.operator()
    provider, late = await shop(site, "m", "s", "old"), await shop(site, "late")
    user = await agent(site)
    user.pins.approve("s/new")
    notices = []
    user.storefront.watchers.add(lambda _: notices.append(site.now()))
    async with user.storefront.open():
        assert await user.ids() == [f"{provider.node_id}/s/old"]
        await site.until(lambda: not connected(user, [provider]), within=4)
        began = site.now()
        await provider.publish("s", "new")
        await late.publish("other", "more")
        await site.until(lambda: notices, within=1)
        assert set(await user.ids()) == {f"{provider.node_id}/s/new", f"{late.node_id}/other/more"}
        assert site.now() - began < 1


@managed
async def test_dead_providers_do_not_starve_a_live_one(site, monkeypatch):
    monkeypatch.setattr(catalog_fetcher, "TURNS", 2)
    await site.operator()
    *dead, live = await shops(site, 9)
    user = await agent(site)
    await user.mesh.discovery.settle()
    for each in dead:
        await site.crash(each.mesh)
    began = site.now()
    assert await user.ids() == [f"{live.node_id}/s8/echo"]
    assert 1 < site.now() - began < 4
    assert user.view.problems().keys() == {each.node_id for each in dead}


@managed
async def test_a_provider_without_tools_is_no_problem(site):
    await site.operator()
    await site.publish(await site.device("plain"))
    user = await agent(site)
    assert (await user.ids(), user.client.problems()) == ([], [])


@managed
async def test_known_providers_are_called_while_the_operator_is_down(site):
    await site.operator()
    await shop(site, "m", "time", "now")
    first = await agent(site)
    await first.ids()
    await asyncio.sleep(3)  # The listing is saved.
    await site.crash(site.op)
    user = await agent(site, "time/now")
    assert await user.invoke("time/now") == "m:time"
    for cap_id in ("other/now", "1/now"):
        with pytest.raises(NetMeshError, match=r"the directory at .* is unreachable") as failure:
            await user.client.find(cap_id)
        assert failure.value.exit_code == ExitCode.CONNECTION
    assert "the directory" in await user.call("net_search_capabilities", query="absent")


@managed
async def test_a_missing_provider_is_waited_for_while_the_directory_fills(site):
    host = site.host()
    await site.operator(host)
    await site.join("m", provider_host := site.host())
    await site.join("agent", site.host())
    await site.op.__aexit__()
    await site.operator(host)
    user = await agent(site, "time/now")
    call = asyncio.create_task(user.invoke("time/now"))
    assert not (await asyncio.wait([call], timeout=3))[0]
    await Shop(await site.open("m", provider_host), "m").publish("time", "now")
    assert await call == "m:time"
    assert "no provider" in await user.invoke("absent/now")


@managed
async def test_a_refused_membership_is_not_called_a_policy_denial(site):
    await site.operator()
    user = await agent(site)
    error = user.client.explain("1/a", RpcError(Status.UNAUTHORIZED, "it has expired"))
    assert error.exit_code == ExitCode.POLICY_REJECTED
    assert "membership: it has expired" in str(error)
    assert "--allow" not in str(error)
