"""A channel. The publisher and each subscriber are nodes, admitted on credentials of their own."""

import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from loadtests.bench import fan_out, keys
from loadtests.bench.job import Job
from loadtests.bench.meter import Driver
from netmesh import Channels, Mesh, Peer, Subscription
from netmesh.authority.channel import ChannelRights, ChannelToken, channel_hash
from netmesh.base.background import background
from netmesh.store.authority_dir import Held
from netmesh.store.identity_file import load_identity

_NAME = "telemetry"


@asynccontextmanager
async def serve(job: Job) -> AsyncIterator[str]:
    async with Mesh(bind="127.0.0.1:0", psk=keys.PSK) as mesh:
        mesh.channels.serve(_NAME, load_identity(keys.PROVIDER).entity_id)
        yield str(mesh.contact)


@asynccontextmanager
async def _holder(right: ChannelRights, address: str) -> AsyncIterator[tuple[Channels, Peer]]:
    root, now = load_identity(keys.PROVIDER), int(time.time())
    async with Mesh(bind="127.0.0.1:0", psk=keys.PSK) as mesh:
        token = ChannelToken(
            issuer=root.entity_id,
            subject=mesh.identity.entity_id,
            rights=int(right),
            channel=channel_hash(_NAME),
            generation=0,
            not_before=now - 60,
            not_after=now + 3600,
            depth=0,
            nonce=0,
        )
        mesh.verifier.hold([Held("channel", _NAME, token.signed_by(root).encode())])
        yield mesh.channels, await mesh.connect(address)


async def _read(subscription: Subscription, inbox: fan_out.Inbox) -> None:
    async for message in subscription:
        inbox.add(message.data)


@asynccontextmanager
async def connect(job: Job, address: str) -> AsyncIterator[Driver]:
    inboxes = fan_out.inboxes(job)
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        for inbox in inboxes:
            channels, peer = await enter(_holder(ChannelRights.SUBSCRIBE, address))
            await enter(background(_read(await enter(channels.subscribe(_NAME, via=peer)), inbox)))
        channels, peer = await enter(_holder(ChannelRights.PUBLISH, address))
        yield fan_out.bursts(channels.publisher(_NAME, via=peer).send, inboxes)
