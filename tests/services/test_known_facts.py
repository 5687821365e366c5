"""Revocations in numbers and under faults: what they cost, and that each one arrives."""

import asyncio
import contextlib
import os
from collections import Counter

import msgspec
import pytest

from netmesh import Access, RpcError
from netmesh.authority import layout, org
from netmesh.base.errors import SdkError
from netmesh.base.limits import KIB, MIB
from netmesh.rpc import handlers
from netmesh.rpc.calls import Calls
from netmesh.services import known_facts
from netmesh.store.adoption import keep_facts, stored_facts
from tests.support.authority import Org
from tests.support.managed import managed


async def members(site, count):
    """An operator that is no member of the org, and devices that are."""
    await site.operator()
    site.org = Org(site.op.network.wall_clock)
    found = [site.org.adopt(await site.device(f"m{number}")) for number in range(count)]
    await asyncio.sleep(1)
    return found


def floors(mesh):
    return len(mesh.verifier.trust.facts.org_floors)


def small_bundles(site, count):
    return [site.org.floor(os.urandom(32)) for _ in range(count)]


def large_bundle(site, rows):
    return site.org.fact(org.Floors, floors=tuple((os.urandom(32), 1) for _ in range(rows)))


def fact_files(mesh):
    return sorted((mesh.state.authority.path / "facts-v1").iterdir())


def watch_traffic(monkeypatch):
    """The size of each request about facts, the answer's future, and its connection."""
    sent, call = [], Calls.call

    def spy(self, service, request, timeout):
        number, reply = call(self, service, request, timeout)
        if service == known_facts.SERVICE:
            sent.append((len(request), reply, self._batcher.connection))
        return number, reply

    monkeypatch.setattr(Calls, "call", spy)
    return sent


def volume(sent):
    return sum(size + len(reply.result()) for size, reply, _ in sent)


@managed
async def test_many_small_bundles_take_few_files_and_are_verified_once(site, monkeypatch):
    a, b = await members(site, 2)
    for bundle in small_bundles(site, 70):
        a.verifier.facts.learn([bundle])
    a.verifier.facts.learn(small_bundles(site, 60))
    await site.until(lambda: floors(b) == 130, 20)
    assert max(len(fact_files(each)) for each in (a, b, site.op)) < 30
    monkeypatch.setattr(layout, "is_signed_by", None)
    assert len(stored_facts(a.state.authority).org_floors) == 130
    assert len(stored_facts(b.state.authority).org_floors) == 130


@managed
async def test_catching_up_on_one_fact_does_not_list_all_the_others(site, monkeypatch):
    [a] = await members(site, 1)
    site.op.verifier.facts.learn(small_bundles(site, 800))
    await site.until(lambda: floors(a) == 800, 20)
    await a.__aexit__()
    await asyncio.sleep(1)
    site.op.verifier.facts.learn(small_bundles(site, 1))
    sent = watch_traffic(monkeypatch)
    assert floors(await site.open("m0", a.network)) == 801
    await asyncio.sleep(1)
    assert volume(sent) < 2 * 800 * 16  # Each end compares at least once, and an id has 16 bytes.


@managed
async def test_a_large_bundle_goes_to_few_at_a_time_and_once_over_a_connection(site, monkeypatch):
    crowd = await members(site, 10)
    for each in crowd[1:]:
        await each.connect(str(crowd[0].contact).replace("0.0.0.0", crowd[0].network.ip))
    sent, most = watch_traffic(monkeypatch), 0
    site.op.verifier.facts.learn([bundle := large_bundle(site, 2000)])
    for _ in range(200):
        await asyncio.sleep(0.01)
        busy = Counter(c._owner for size, reply, c in sent if size > 64 * KIB and not reply.done())
        most = max([most, *busy.values()])
    assert [floors(each) for each in crowd] == [2000] * 10
    assert 0 < most <= 8
    # Two neighbours that ask a member at the same moment may both send it, but never back again.
    carriers = Counter(each.session.id for size, _, each in sent if size > len(bundle))
    assert set(carriers.values()) == {1}


@managed
async def test_a_fact_has_only_those_looked_at_again_whom_it_concerns(site, monkeypatch):
    crowd = await members(site, 4)
    for each in crowd:
        await each.announce(each.state.path.name, Access.org(site.org.id))
    providers = crowd[0].providers()
    assert len(await anext(providers)) == 4
    await asyncio.sleep(5)
    judged, admits = [], Access.admits

    def spy(self, caller, owner):
        judged.extend([caller.entity_id] if self.rules else [])
        return admits(self, caller, owner)

    monkeypatch.setattr(Access, "admits", spy)
    site.op.verifier.facts.learn([site.org.fact(org.Floors, floors=()), *small_bundles(site, 1)])
    await asyncio.sleep(5)
    assert not judged
    site.op.verifier.facts.learn([site.org.floor(removed := crowd[0].identity.entity_id)])
    await asyncio.sleep(1)
    assert set(judged) == {removed}
    assert [each.member for each in await anext(providers)] == ["m0"]


@managed
async def test_a_revocation_reaches_a_node_that_was_shedding_load(site, monkeypatch):
    [a] = await members(site, 1)
    monkeypatch.setattr(handlers, "MAX_HELD_BYTES", 0)
    site.op.verifier.facts.learn(small_bundles(site, 1))
    await asyncio.sleep(1)
    assert floors(a) == 0
    monkeypatch.setattr(handlers, "MAX_HELD_BYTES", MIB)
    await site.until(lambda: floors(a) == 1, 2)


@managed
async def test_a_fact_of_an_unknown_kind_holds_up_no_other(site):
    [a] = await members(site, 1)
    link = await a.require_discovery().directory.link()
    note = msgspec.msgpack.encode(
        {"digest": b"", "facts": [b"Z from a later version", *small_bundles(site, 1)]}
    )
    with contextlib.suppress(RpcError):
        await link.call(known_facts.SERVICE, note)
    assert len(stored_facts(site.op.state.authority).org_floors) == 1


@pytest.mark.parametrize("damaged", ["credentials.json", "facts-v1/" + "0" * 32])
@managed
async def test_a_damaged_file_holds_up_no_revocation(site, damaged):
    [a] = await members(site, 1)
    bundles = [site.org.issue(org.Floors, floors=((os.urandom(32), 1),)) for _ in range(8)]
    for each in bundles:
        keep_facts(a.state.authority, [each])
    (a.state.authority.path / damaged).write_text("{")
    with pytest.raises(SdkError, match=damaged):
        a.verifier.reload()
    await site.until(lambda: floors(site.op) == 8, 2)


@managed
async def test_a_revocation_that_could_not_be_stored_is_stored_once_it_can_be(site):
    [a] = await members(site, 1)
    (obstacle := a.state.authority.path / "facts-v1").touch()
    site.op.verifier.facts.learn(small_bundles(site, 1))
    await site.until(lambda: floors(a) == 1, 2)
    obstacle.unlink()
    await site.until(lambda: stored_facts(a.state.authority).org_floors, 5)
