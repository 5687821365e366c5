"""A provider and a consumer on the simulated network."""

import asyncio
import functools
import inspect
from collections import Counter
from contextlib import AsyncExitStack

from netmesh import Access, Identity, Mesh
from netmesh.transport.simulator import Faults, Simulator

PSK = bytes(range(32))
PROVIDER, CONSUMER, PORT = "10.0.0.1", "10.0.0.2", 7700


class World(AsyncExitStack):
    """`runs` is the provider's own record of what its handlers were given."""

    def __init__(self, simulator):
        super().__init__()
        self.net = simulator
        self.faults = simulator.faults
        self.now = simulator.loop.time
        self.runs = Counter()
        self.cancelled = []
        self.identity = Identity.generate()

    async def node(self, host, **options):
        host = self.net.host(host) if isinstance(host, str) else host
        return await self.enter_async_context(Mesh(**{"psk": PSK, "network": host, **options}))

    async def start_provider(self, host=PROVIDER):
        self.provider_host = self.net.host(host) if isinstance(host, str) else host
        bind = f"0.0.0.0:{PORT}"
        self.provider = await self.node(self.provider_host, bind=bind, identity=self.identity)
        self.provider.serve("echo", self.echo, access=Access.PUBLIC)
        self.provider.serve("sleep", self.sleep, access=Access.PUBLIC)
        return self.provider

    async def start(self, provider=PROVIDER, consumer=CONSUMER):
        await self.start_provider(provider)
        self.consumer_host = self.net.host(consumer) if isinstance(consumer, str) else consumer
        self.consumer = await self.node(self.consumer_host)
        self.peer = await self.consumer.connect(str(self.provider.contact))
        return self.peer

    async def echo(self, request):
        self.runs[request] += 1
        return request

    async def sleep(self, request):
        self.runs[request] += 1
        try:
            await asyncio.sleep(float(request))
        except asyncio.CancelledError:
            self.cancelled.append(request)
            raise
        return request

    def record(self):
        """Return a list that fills with each (datagram, source, destination) sent."""
        seen = []
        self.net.observer = lambda *sent: seen.append(sent)
        return seen

    async def until(self, condition, within=5):
        async with asyncio.timeout(within):
            while not condition():
                await asyncio.sleep(0.001)


def simulate(scenario, seed=0, **faults):
    """Run `scenario(world)` in virtual time. An exception in any loop callback fails it."""
    simulator = Simulator(seed, Faults(**faults))
    surprises = []
    simulator.loop.set_exception_handler(lambda _, context: surprises.append(context))

    async def main():
        async with World(simulator) as world:
            result = await scenario(world)
        assert asyncio.all_tasks() == {asyncio.current_task()}
        return result

    result = simulator.run(main())
    assert not surprises
    return result


def simulated(test):
    """Make `async def test(world, ...)` a pytest test. A `seed` parameter seeds the network."""

    @functools.wraps(test)
    def run(**arguments):
        simulate(functools.partial(test, **arguments), arguments.get("seed", 0))

    signature = inspect.signature(test)
    run.__signature__ = signature.replace(parameters=list(signature.parameters.values())[1:])
    del run.__wrapped__
    return run
