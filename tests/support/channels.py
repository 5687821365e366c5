"""Channel credentials, and nodes that hold them."""

import asyncio

from netmesh.authority.channel import ChannelCredential, ChannelToken, channel_hash
from netmesh.store.authority_dir import Held, Wallet
from tests.support.authority import Root

NAME = "fleet.telemetry"
PUBLISH, SUBSCRIBE, BOTH = 1, 2, 3


class ChannelRoot(Root):
    def held(self, subject, rights=BOTH, channel=NAME, **fields):
        usual = {"issuer": self.id, "subject": subject, "rights": rights, "depth": 0}
        token = self.issue(ChannelToken, channel=channel_hash(channel), **usual | fields)
        return Held("channel", channel, ChannelCredential(token).encode())


def hold(mesh, *held):
    """Replace a joined node's wallet."""
    mesh.state.authority.wallet.write(Wallet(list(held)))
    mesh.verifier.reload()


async def take(subscription, count, within=30):
    async with asyncio.timeout(within):
        return [await anext(subscription) for _ in range(count)]


async def pending(subscription):
    """Whatever arrives within a second."""
    try:
        async with asyncio.timeout(1):
            await asyncio.sleep(0.9)
            return list(await subscription.receive())
    except TimeoutError:
        return []
