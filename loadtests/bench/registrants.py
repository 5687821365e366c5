"""`registrants RELAY`: endpoints that stay registered, each with a key, an address and a socket.

Each runs a node's own relay link, and nothing else of a node.
"""

import asyncio
import os
import random
import sys

from loadtests.bench import crowd, network
from loadtests.bench.processes import ChildError
from netmesh import Identity
from netmesh.authority.passes import RelayPass, RelayProof, Role
from netmesh.base.address import HostPort
from netmesh.protocol.path import Address
from netmesh.transport.relay_link import KEEPALIVE, RelayLink
from netmesh.transport.router import Router
from netmesh.transport.udp import UdpNetwork
from netmesh.wire.relay import relay_id

_ARRIVALS_PER_SECOND = 1000
_SAMPLE = 200
_ENDPOINT = bytes(8)


class _Registrant:
    def __init__(self, udp: UdpNetwork, host: str, relay: HostPort, issuer: Identity) -> None:
        self._key = Identity.generate()
        self._pass = RelayPass(self._key.entity_id, Role.MEMBER, 0).signed_by(issuer)
        self.name = relay_id(self._key.entity_id, _ENDPOINT)
        self.inbox: asyncio.Queue[bytes] = asyncio.Queue()
        router = Router(udp, HostPort(host, 0), self._deliver)
        self.link = router.relays[str(relay)] = RelayLink(router, [relay], self._prove)
        self._task = asyncio.create_task(self.link.run())

    def _prove(self, cookie: bytes) -> bytes:
        return RelayProof(self._pass, cookie, _ENDPOINT, _ENDPOINT).signed_by(self._key)

    def _deliver(self, train: bytes, size: int, source: Address) -> None:
        self.inbox.put_nowait(train)


class Registrants:
    def __init__(self, relay: str) -> None:
        self._relay = HostPort.parse(relay)
        self._udp = UdpNetwork()
        self._issuer = Identity.generate()
        self._all: list[_Registrant] = []

    async def grow(self, total: int) -> None:
        """Arrivals are spread over whole keepalive periods, as those of real machines would be."""
        numbers = range(len(self._all), total)
        span = KEEPALIVE * -(-len(numbers) // (KEEPALIVE * _ARRIVALS_PER_SECOND))
        clock = self._udp.clock
        began = clock()
        for done, number in enumerate(numbers):
            await asyncio.sleep(began + span * done / len(numbers) - clock())
            host = network.own_host(number)
            self._all.append(_Registrant(self._udp, host, self._relay, self._issuer))
        while any(each.link.transport != "udp" for each in self._all):
            await asyncio.sleep(0.1)

    async def check(self) -> int:
        """Send through the relay to a sample, and return its size."""
        if lapsed := sum(each.link.transport != "udp" for each in self._all):
            raise ChildError(f"{lapsed} of {len(self._all)} are no longer registered over UDP")
        sample = random.sample(self._all, min(_SAMPLE, len(self._all)))
        for sender, receiver in zip(sample, [*sample[1:], sample[0]], strict=True):
            message = os.urandom(64)
            sender.link.send(message, len(message), receiver.name)
            if await asyncio.wait_for(receiver.inbox.get(), 5) != message:
                raise ChildError("the relay delivered something else")
        return len(sample)


if __name__ == "__main__":
    crowd.obey(Registrants(*sys.argv[1:]))
