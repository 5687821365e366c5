"""`supervised TOKEN DIRECTORY`: whole nodes that join and take orders, as `up` does."""

import asyncio
import sys
from contextlib import AsyncExitStack
from pathlib import Path

from loadtests.bench import crowd, deployment, network
from netmesh import Mesh
from netmesh.node.device import Device
from netmesh.node.operations import Operations
from netmesh.services.operations.model import Settings

_JOINING_AT_ONCE = 16


def supervision(mesh: Mesh) -> Operations:
    assert isinstance(mesh, Device)
    return Operations(mesh, mesh.state, mesh.state.path / "store", Settings())


class Supervised:
    def __init__(self, token: str, directory: str) -> None:
        self._token, self._directory = token, Path(directory)
        self._all: dict[int, Operations] = {}
        self._held = AsyncExitStack()

    async def grow(self, total: int) -> list[int]:
        """Return the node ids."""
        numbers = iter(range(len(self._all), total))

        async def add_some() -> None:
            for number in numbers:
                host = network.own_host(number)
                mesh = await deployment.device(self._token, host, self._directory)
                await self._held.enter_async_context(mesh)
                self._all[mesh.identity.node_id] = operations = supervision(mesh)
                mesh.switchboard.start(operations.agent.run(mesh.attachment))
                await operations.agent.has_heard.wait()

        await asyncio.gather(*(add_some() for _ in range(_JOINING_AT_ONCE)))
        return list(self._all)

    async def is_cordoned(self, node: int) -> bool:
        return self._all[node].agent.orders.state.cordoned


if __name__ == "__main__":
    crowd.obey(Supervised(*sys.argv[1:]))
