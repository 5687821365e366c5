"""When a live capture ends, with providers that start in any order."""

import asyncio
from types import SimpleNamespace

import pytest

from netmesh import Access
from netmesh.cli.capture import capture
from netmesh.cli.runner import Session
from netmesh.typegen.snapshot import Query
from tests.support.managed import managed


async def early() -> None: ...
async def late() -> None: ...


async def captured(mesh, tools=(), wait=0):
    without_timeout = SimpleNamespace(time_left=lambda: None)
    session = Session(mesh, None, True, lambda: None)
    found = await capture(without_timeout, Query(tools=tools), wait, session)
    return [each.tool_id for each in found]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["early"]),
        ({"tools": ("early", "late")}, ["early", "late"]),
        ({"wait": 8}, ["early", "late"]),
    ],
)
@managed
async def test_a_late_provider_is_awaited_when_asked_for(site, options, expected):
    await site.operator()
    (await site.device("first")).serve_tool(early, access=Access.PUBLIC, server="first")
    capturing = asyncio.create_task(captured(await site.device("user"), **options))
    await asyncio.sleep(6 if "wait" in options else 2)
    (await site.device("second")).serve_tool(late, access=Access.PUBLIC, server="second")
    assert await capturing == expected


@managed
async def test_providers_get_time_to_return_to_a_restarted_operator(site):
    host = site.host()
    operator = await site.operator(host)
    hosts = {name: site.host() for name in ("first", "second", "user")}
    for name, each in hosts.items():
        await site.join(name, each)
    await operator.__aexit__()
    await site.operator(host)

    async def serve(name, function):
        (await site.open(name, hosts[name])).serve_tool(function, access=Access.PUBLIC, server=name)

    await serve("first", early)
    capturing = asyncio.create_task(captured(await site.open("user", hosts["user"])))
    await asyncio.sleep(1)
    await serve("second", late)
    assert await capturing == ["early", "late"]
