"""`members TOKEN DIRECTORY`: whole nodes that join, announce a service and watch the directory."""

import asyncio
import sys
from collections.abc import Callable
from pathlib import Path

from loadtests.bench import crowd, deployment, network
from loadtests.bench.processes import ChildError
from netmesh import Access, Mesh

_JOINING_AT_ONCE = 16


class Members:
    def __init__(self, token: str, directory: str) -> None:
        self._directory = Path(directory)
        self._token = token
        self._all: list[Mesh] = []
        self._announced = 0
        self._attachments: dict[Mesh, int] = {}

    async def grow(self, total: int) -> None:
        numbers = iter(range(len(self._all), total))

        async def add_some() -> None:
            for number in numbers:
                host = network.own_host(number)
                mesh = await deployment.device(self._token, host, self._directory)
                self._all.append(await mesh.__aenter__())
                mesh.discovery.watch()
                await self._announce(mesh)

        await asyncio.gather(*(add_some() for _ in range(_JOINING_AT_ONCE)))
        await self._until(self._lists_everything)

    async def mark(self) -> None:
        self._attachments = {mesh: mesh.attachment.attachments for mesh in self._all}

    async def check_unmoved(self) -> None:
        """Since the mark, nobody may have lost the operator."""
        if lost := sum(self._is_back(m) or not m.attachment.is_attached for m in self._all):
            raise ChildError(f"{lost} of {len(self._all)} idle members lost the operator")

    async def await_return(self) -> None:
        await self._until(self._is_back)

    async def spread_news(self) -> None:
        """One member announces a service, all must list it, and another must be able to call it."""
        name = await self._announce(self._all[0])
        await self._until(self._lists_everything)
        peer = await self._all[-1].find(name)
        if await peer.call(name, b"ping") != name.encode() + b"ping":
            raise ChildError(f"a wrong reply from {name}")

    async def _announce(self, mesh: Mesh) -> str:
        self._announced += 1
        name = f"service-{self._announced}"

        async def answer(request: bytes) -> bytes:
            return name.encode() + request

        mesh.serve(name, answer, access=Access.PUBLIC)
        await mesh.announce(name, Access.PUBLIC)
        return name

    def _is_back(self, mesh: Mesh) -> bool:
        attachment = mesh.attachment
        return attachment.is_attached and attachment.attachments > self._attachments[mesh]

    def _lists_everything(self, mesh: Mesh) -> bool:
        listing = mesh.discovery.listing
        return listing.is_current and len(listing.entries) == self._announced

    async def _until(self, holds: Callable[[Mesh], bool]) -> None:
        while not all(map(holds, self._all)):
            await asyncio.sleep(0.02)


if __name__ == "__main__":
    crowd.obey(Members(*sys.argv[1:]))
