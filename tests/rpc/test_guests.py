"""Guests at the gate: an anchor's word admits them only where that anchor is named."""

import asyncio

import pytest

from netmesh import Access, RpcError, current_caller
from netmesh.authority.bearer import Proof
from netmesh.authority.guest import Guest
from netmesh.node.draining import calls_running, drain
from netmesh.rpc.peer import Peer
from netmesh.wire.status import DENIALS
from tests.support.managed import managed

BROWSER = Guest(b"k" * 32, "tab")


def as_guest(anchor, provider, guest=BROWSER):
    return Peer(anchor.switchboard, provider.contact, anchor.verifier.vouching(guest))


async def assert_denied(peer, service):
    with pytest.raises(RpcError) as caught:
        await peer.call(service)
    assert caught.value.status in DENIALS


async def cast(site):
    await site.operator()
    provider, anchor = await site.device("provider"), await site.device("anchor")
    seen = []

    async def record(_):
        seen.append(current_caller())
        return b"ran"

    named = Access.anchor(anchor.identity.entity_id)
    policies = {
        "named": named,
        "named and members": named | Access.PUBLIC,
        "members": Access.PUBLIC,
        "the anchor itself": Access.allow(anchor.identity.entity_id),
        "another anchor": Access.anchor(b"a" * 32),
        "owner": Access.OWNER,
    }
    for name, access in policies.items():
        provider.serve(name, record, access=access)
    return provider, anchor, seen, policies


@managed
async def test_a_guest_passes_only_where_its_anchor_is_named(site):
    provider, anchor, seen, policies = await cast(site)
    peer = as_guest(anchor, provider)
    for service in policies:
        if service.startswith("named"):
            assert await peer.call(service) == b"ran"
        else:
            await assert_denied(peer, service)
    who = [(each.guest, each.anchor, each.name) for each in seen]
    assert who == [(BROWSER, anchor.identity.entity_id, "guest:tab")] * 2


@managed
async def test_naming_an_anchor_gives_the_anchor_itself_nothing(site):
    provider, anchor, seen, _ = await cast(site)
    await assert_denied(await anchor.connect(provider.contact), "named")
    assert not seen


@managed
async def test_a_guest_is_never_the_member_whose_key_it_claims(site):
    provider, anchor, seen, _ = await cast(site)
    owner = provider.identity.entity_id
    peer = as_guest(anchor, provider, Guest(owner))
    await assert_denied(peer, "owner")
    await peer.call("named")
    assert seen[0].entity_id not in (owner, anchor.identity.entity_id)


@managed
async def test_a_guest_of_the_owner_is_not_the_owner(site):
    provider, _, seen, _ = await cast(site)
    await assert_denied(as_guest(await site.open("provider", site.host()), provider), "owner")
    assert not seen


@managed
async def test_a_guests_connection_cannot_be_taken_back(site):
    provider, anchor, _, _ = await cast(site)
    peer = as_guest(anchor, provider)
    with pytest.raises(RpcError):
        await anchor.verifier.show(await peer.link(), Proof())
    await assert_denied(peer, "members")


@managed
async def test_the_directory_shows_an_anchor_what_is_for_its_guests(site):
    provider, anchor, _, policies = await cast(site)
    await provider.announce("for-browsers", policies["named"])
    other = await site.device("other")
    assert (await anchor.find("for-browsers")).contact.node_id == provider.identity.node_id
    assert await anext(other.providers()) == []


async def slow_call(site):
    """A guest's call that has begun, and takes five seconds."""
    provider, anchor, _, policies = await cast(site)
    begun = asyncio.Event()

    async def slow(_):
        begun.set()
        await asyncio.sleep(5)
        return b"done"

    provider.serve("slow", slow, access=policies["named"])
    call = asyncio.ensure_future(as_guest(anchor, provider).call("slow"))
    await begun.wait()
    return provider, call


@managed
async def test_a_provider_that_stops_waits_for_a_guests_call(site):
    provider, call = await slow_call(site)
    began = asyncio.get_running_loop().time()
    assert calls_running(provider) == 1
    assert await drain(provider, lambda: began + 60) == 0
    await provider.__aexit__()
    assert await call == b"done"


@managed
async def test_removing_an_anchor_ends_its_guests_calls(site):
    provider, call = await slow_call(site)
    await site.op.remove("anchor")
    with pytest.raises(RpcError):
        await call
    assert calls_running(provider) == 0
