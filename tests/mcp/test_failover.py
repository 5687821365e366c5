"""Calls spread over equivalent providers, and still run at most once."""

import asyncio
from collections import Counter

import pytest

from netmesh.mcp.failover import REST
from netmesh.rpc.errors import Refused, RpcError
from netmesh.wire.status import Status
from tests.support.managed import managed
from tests.support.mcp import text_of
from tests.support.mcp_mesh import agent, shop

EQUAL = {"substitutability": "provider_equivalent"}


def cap(provider):
    return f"{provider.node_id}/time/now"


async def pair(site, failover=True):
    await site.operator()
    a, b = [await shop(site, member, "time", "now", **EQUAL) for member in "ab"]
    user = await agent(site, failover=failover)
    for each in (a, b):
        user.pins.approve(cap(each))
    await user.pinned()
    return a, b, user


async def answers(user, provider, count=4):
    return Counter([await user.invoke(cap(provider)) for _ in range(count)])


@managed
async def test_calls_spread_only_over_approved_equivalents(site):
    a, b, user = await pair(site)
    unapproved = await shop(site, "unapproved", "time", "now", **EQUAL)
    for other in (
        await shop(site, "local", "time", "now"),
        await shop(site, "different", "time", "now", description="Other.", **EQUAL),
        await shop(site, "keyed", "time", "now", credential_status="credentialed", **EQUAL),
        await shop(site, "own", "time", "now", tags=("accepts-header:cookie",), **EQUAL),
    ):
        user.pins.approve(cap(other))
        assert await answers(user, other, 2) == {f"{other.member}:time": 2}
    assert await answers(user, a) == {"a:time": 2, "b:time": 2}
    assert "approval" in await user.invoke(cap(unapproved))

    rows = (await user.search("now"))["capabilities"]
    [merged] = (row for row in rows if len(row["providers"]) > 1)
    assert merged["providers"] == sorted(each.node_id for each in (a, b, unapproved))
    assert (len(rows), merged["requires_approval"]) == (5, False)
    assert merged["cap_id"] in (cap(a), cap(b))

    user.pins.reject(cap(b))
    assert await answers(user, a) == {"a:time": 4}
    assert not unapproved.runs


@managed
async def test_nothing_spreads_without_the_consumers_trust(site):
    a, _, user = await pair(site, failover=False)
    assert await answers(user, a) == {"a:time": 4}
    assert len((await user.search())["capabilities"]) == 2


@managed
async def test_a_provider_that_changes_its_tool_gets_no_more_calls(site):
    a, b, user = await pair(site)
    await b.publish("time", "now", description="Changed.", **EQUAL)
    await asyncio.sleep(1)
    assert await answers(user, a) == {"a:time": 4}


@pytest.mark.parametrize("death", ["crash", "stop"])
@managed
async def test_calls_go_elsewhere_within_two_seconds_of_a_death(site, death):
    a, _, user = await pair(site)
    name = (await user.pinned())[cap(a)]
    await answers(user, a)
    await (site.crash(a.mesh) if death == "crash" else a.mesh.__aexit__())
    died = site.now()
    await asyncio.sleep(0.5)
    assert await asyncio.gather(*(user.call(name) for _ in range(6))) == ["b:time"] * 6
    assert site.now() - died < 2

    began = site.now()
    assert await answers(user, a) == {"b:time": 4}
    assert site.now() - began < 0.5
    await asyncio.sleep(120)
    assert cap(a) not in await user.ids()
    for each in (user, await agent(site, failover=True)):
        assert await answers(each, a) == {"b:time": 4}
        assert (await each.pinned())[cap(a)] == name


@managed
async def test_a_call_that_was_sent_and_not_answered_is_never_moved(site):
    a, b, user = await pair(site)
    for each in (a, b):
        each.before_answer = asyncio.Event().wait
    call = asyncio.create_task(user.invoke(cap(a)))
    await asyncio.sleep(1)
    await site.crash((a if a.runs else b).mesh)
    assert "may have run" in await call
    assert a.runs + b.runs == {"time": 1}


@managed
async def test_a_refused_call_moves_and_a_failed_one_does_not(site):
    a, b, user = await pair(site)

    def raising(error):
        async def fail():
            raise error(Status.BACKPRESSURE, "busy")

        return fail

    a.before_answer = raising(Refused)
    assert await answers(user, a) == {"b:time": 4}
    assert a.runs == {"time": 1}
    b.before_answer = raising(Refused)
    assert "did not run" in await user.invoke(cap(a))

    a.before_answer, b.before_answer = raising(RpcError), None
    await asyncio.sleep(REST)
    assert sum("may have run" in text for text in await answers(user, a, 2)) == 1
    a.before_answer = None
    await asyncio.sleep(REST)
    assert await answers(user, a) == {"a:time": 2, "b:time": 2}


def test_the_flags_turn_it_on(team):
    providers = [team.publish(member, "s", "--allow-members", "--substitutable") for member in "ab"]
    flags = [word for p in providers for word in ("--allow-capability", p.cap("s/echo"))]
    host, echo = team.host("user", "--trust-equivalent-providers", *flags), flags[1]
    assert len(host.search("echo")) == 1
    assert [text_of(host.invoke(echo, message="hi")) for _ in range(4)] == ["hi"] * 4
    assert all(each.invocations() for each in providers)
    providers[0].process.terminate()
    providers[0].wait()
    assert [text_of(host.invoke(echo, message="hi")) for _ in range(4)] == ["hi"] * 4
