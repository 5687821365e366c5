"""Aggregators and peers' vitals, on the simulated network."""

import asyncio
from functools import partial

import pytest

from netmesh import Access
from netmesh.base.errors import ExitCode, NetMeshError, SdkError
from netmesh.contracts.aggregation import MAX_GROUPS
from netmesh.node.aggregators import Aggregators
from netmesh.node.peer_table import peer_table
from netmesh.services import vitals
from netmesh.services.operations.exchange import SERVICE, Exchange, Request, ask
from netmesh.store.aggregator_files import load_config
from tests.support.links import Estate, scope
from tests.support.managed import managed

TEMPLATES = """
[[template]]
name = "all"
[[template]]
name = "three"
source_subnet = "3"
fold_kinds = [1]
summary_interval_ms = 60000
"""
GROUP = '[[group]]\nname = "fixed"\nreplica_count = {}\n'


class Host:
    """The operator's aggregators, asked as its own identity or by a device."""

    def __init__(self, site, text=TEMPLATES):
        self.mesh, path = site.op, site.root / "aggregators.toml"
        path.write_text(text)
        self.mesh.discovery.watch()
        self.exchange = Exchange(self.mesh.identity.entity_id)
        self.exchange.serve(self.mesh.gate)
        Aggregators(self.mesh, self.exchange, load_config(path), self.mesh.state.path)

    async def __call__(self, verb, asker=None, **arguments):
        request = Request(f"aggregator_{verb}", arguments)
        if asker:
            return await ask(asker.discovery.directory.stream(SERVICE), request)
        return await self.exchange.perform(request, self.exchange.owner)

    async def buckets(self, kind=1, fresh=True):
        summaries = (await self("query", kind=kind, fresh=fresh))["summaries"]
        return {s["source_subnet"]: {k: n for k, n in s["buckets"] if n} for s in summaries}

    async def sizes(self):
        return {g["name"]: g["replica_count"] for g in (await self("ls"))["groups"]}


async def restarted(site, text):
    await site.op.__aexit__()
    await site.operator(site.op.network)
    return Host(site, text)


@managed
async def test_each_subnet_is_summarized_from_live_state(site):
    estate = await Estate(site).start()
    host = Host(site)
    places = {"a": "3.1", "b": "3.1", "c": "3.2"}
    a, b, c = [await estate.device(name, subnet=scope(place)) for name, place in places.items()]
    outside = await estate.device("outside")
    for mesh in (a, b, c, outside):
        await site.publish(mesh, mesh.state.path.name)
    await a.announce("second", Access.PUBLIC)
    await a.announce("private", Access.OWNER)
    await host("spawn", name="wide", template="all", replicas=1)
    await asyncio.sleep(1)
    idle = {"global": {"idle": 5}, "3": {"idle": 4}, "3.1": {"idle": 3}, "3.2": {"idle": 1}}
    assert await host.buckets() == idle

    call = asyncio.create_task((await outside.find("a")).call("sleep", b"5"))
    await site.until(lambda: site.world.runs[b"5"])
    b.vitals.is_cordoned = lambda: True
    c.vitals.failing = lambda: 1
    assert await host.buckets(fresh=False) == idle
    now = await host.buckets()
    assert (now["3.1"], now["3.2"]) == ({"busy": 2, "reserved": 1}, {"faulty": 1})
    assert (await host.buckets(3))["global"] == {"active": 1, "free": 2, "reserved": 1}
    load = (await host("inspect", name=None))["summaries"][0]["load"]
    assert (load["nodes"], load["calls_running"]) == (5, 1)
    await call

    c.vitals.failing = lambda: 0
    await site.crash(b)
    await asyncio.sleep(11)
    assert (await host.buckets(fresh=False))["3.2"] == {"idle": 1}
    assert "reserved" not in (await host.buckets(fresh=False))["3.1"]
    await host("remove", name="wide")
    await host("spawn", name="narrow", template="three", replicas=1)
    assert list(await host.buckets(fresh=False)) == ["3", "3.1", "3.2"]
    with pytest.raises(SdkError, match="kind 0x0003"):
        await host.buckets(3)


@managed
async def test_replicas_take_turns_and_keep_their_generations_when_scaled(site):
    await site.operator()
    host = Host(site)

    async def generations():
        return [each["generation"] for each in (await host("ls"))["groups"][0]["replicas"]]

    await host("spawn", name="g", template="all", replicas=2)
    await asyncio.sleep(21)
    assert await generations() == [3, 2]
    scaled = await host("scale", name="g", template="all", replicas=3)
    assert [each["generation"] for each in scaled["replicas"]] == [3, 2, 0]
    await asyncio.sleep(9)
    assert await generations() == [4, 3, 1]


@managed
async def test_only_listed_operators_change_groups_and_only_readers_read(site):
    await site.operator()
    listed, of_mesh, reader, other = [await site.device(name) for name in "abcd"]
    lists = f'operators = ["{listed.identity.node_id:#x}"]\n'
    lists += f'readers = ["{reader.identity.entity_id.hex()}"]\n'
    host, refusals = Host(site, lists + TEMPLATES), []
    host.exchange.operators = frozenset([of_mesh.identity.entity_id])
    host.exchange.on_refusal = lambda *refusal: refusals.append(refusal[1])
    shape = {"name": "g", "template": "all"}
    await host("spawn", listed, **shape, replicas=1)
    await host("scale", of_mesh, **shape, replicas=2)
    assert (await host("query", reader, kind=1, fresh=False))["summary_count"] == 1
    for attempt in (
        partial(host, "spawn", reader, name="h", template="all", replicas=1),
        partial(host, "scale", reader, **shape, replicas=5),
        partial(host, "remove", reader, name="g"),
        partial(host, "ls", other),
        partial(host, "inspect", other, name=None),
        partial(host, "query", other, kind=1, fresh=True),
    ):
        with pytest.raises(NetMeshError, match="not an operator") as caught:
            await attempt()
        assert caught.value.exit_code == ExitCode.POLICY_REJECTED
    assert (len(refusals), await host.sizes()) == (6, {"g": 2})
    host = await restarted(site, 'readers = "members"')
    await site.until(lambda: other.attachment.attachments == 2, 30)
    assert (await host("ls", other))["group_count"] == 1


@managed
async def test_groups_outlast_a_restart_and_an_edit_of_the_file_wins(site):
    await site.operator()
    host = Host(site, TEMPLATES + GROUP.format(1))
    await host("spawn", name="g", template="all", replicas=2)
    await host("spawn", name="gone", template="all", replicas=2)
    await host("remove", name="gone")
    await host("scale", name="fixed", template="fixed", replicas=4)
    host = await restarted(site, TEMPLATES + GROUP.format(1))
    assert await host.sizes() == {"fixed": 4, "g": 2}
    host = await restarted(site, GROUP.format(3))
    assert await host.sizes() == {"fixed": 3, "g": 2}
    orphan = (await host("ls"))["groups"][1]
    assert orphan["healthy_count"] == 0
    assert "template is not in" in orphan["replicas"][0]["diagnostic"]
    host = await restarted(site, TEMPLATES)
    assert [(g["name"], g["healthy_count"]) for g in (await host("ls"))["groups"]] == [("g", 2)]


@managed
async def test_a_change_that_is_refused_changes_nothing(site):
    await site.operator()
    host = Host(site, TEMPLATES + GROUP.format(1))
    await host("spawn", name="g", template="all", replicas=1)
    for verb, name, template, replicas, cause in (
        ("spawn", "g", "all", 2, "exists"),
        ("spawn", "h", "absent", 2, "it has all, three"),
        ("spawn", "h", "all", 17, "from 1 to 16"),
        ("spawn", "\x1b", "all", 1, "letters"),
        ("scale", "h", "all", 2, "no group"),
        ("scale", "g", "three", 2, "is 'all'"),
        ("scale", "g", "all", 0, "from 1 to 16"),
    ):
        with pytest.raises(NetMeshError, match=cause):
            await host(verb, name=name, template=template, replicas=replicas)
    with pytest.raises(SdkError, match="remove it there"):
        await host("remove", name="fixed")
    (saved := site.op.state.path / "node" / "aggregators.json").unlink()
    saved.mkdir()
    with pytest.raises(OSError, match="aggregators"):
        await host("scale", name="g", template="all", replicas=2)
    saved.rmdir()
    assert await host.sizes() == {"fixed": 1, "g": 1}
    for number in range(MAX_GROUPS - 2):
        await host("spawn", name=f"g{number}", template="all", replicas=16)
    with pytest.raises(SdkError, match="remove one"):
        await host("spawn", name="more", template="all", replicas=1)


@managed
async def test_many_groups_share_the_questions_that_they_ask(site):
    await site.operator()
    device, host, asked = await site.device("a"), Host(site), []
    device.vitals.failing = lambda: asked.append(site.now()) or 0
    for number in range(20):
        await host("spawn", name=f"g{number}", template="all", replicas=1)
    await asyncio.sleep(25)
    assert len(asked) == 3


@managed
async def test_peer_ls_dials_providers_and_says_how_each_is(site):
    await site.operator()
    names = ("well", "resting", "garbled", "dead")
    meshes = [await site.publish(await site.device(name), name) for name in names]
    _, resting, garbled, dead = meshes
    resting.vitals.maintenance = lambda: "Maintenance"
    garbled.withdraw(vitals.SERVICE)
    garbled.serve(vitals.SERVICE, site.world.echo, access=Access.PUBLIC)
    reader = await site.device("reader")
    await reader.discovery.settle()
    await site.crash(dead)
    rows = {row["name"]: row for row in await peer_table(reader)}
    assert {name: (row["health"], row["maintenance"]) for name, row in rows.items()} == {
        "operator": ("Healthy", "Active"),
        "well": ("Healthy", "Active"),
        "resting": ("Healthy", "Maintenance"),
        "garbled": ("Degraded", None),
        "dead": ("Unreachable", None),
    }
    assert rows["well"]["rtt_ms"] == pytest.approx(20, abs=15)
    assert (rows["well"]["capability_count"], rows["well"]["calls_running"]) == (1, 0)
