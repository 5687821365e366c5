"""What all the hosts of one `mcp serve` share: the offer, and word of each change to it."""

import asyncio
import contextlib
import itertools
from collections.abc import AsyncIterator, Callable

from netmesh.base.background import background
from netmesh.contracts.tool import MCP_PROMPT, MCP_RESOURCES
from netmesh.mcp.client import Client
from netmesh.mcp.consent import Consent
from netmesh.mcp.front.exchange import Trust
from netmesh.mcp.front.library import Library
from netmesh.mcp.front.questions import Parking
from netmesh.mcp.front.toolbox import Toolbox

PIN_POLL = 1.0
"""Seconds between looks at the pin file, for the sake of notifications only."""
_GATHER = 0.02
"""Seconds for which changes gather, since a search brings one from every provider."""


class Storefront:
    def __init__(
        self,
        client: Client,
        consent: Consent,
        trust: Trust,
        *,
        verbatim: bool = False,
        failover: bool = False,
    ) -> None:
        self.toolbox = Toolbox(client, consent, verbatim=verbatim, failover=failover)
        self.library = Library(client, consent)
        self.parking = Parking()
        self.trust = trust
        self.host_numbers = itertools.count(1)
        self.watchers: set[Callable[[str], None]] = set()
        """Each is told which list has changed, whether a pin or a provider changed it."""
        self._view = client.view

    @contextlib.asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        try:
            async with background(self._watch()):
                yield
        finally:
            await self.parking.close()

    def _lists(self) -> dict[str, object]:
        def of(tier: str) -> object:
            return [(each.key, each.tool) for each in self.library.granted(tier)]

        tools = self.toolbox.pinned_tools()
        return {"tools": tools, "prompts": of(MCP_PROMPT), "resources": of(MCP_RESOURCES)}

    async def _watch(self) -> None:
        listed = self._lists()
        while True:
            if await self._view.changed(PIN_POLL):
                await asyncio.sleep(_GATHER)
            before, listed = listed, self._lists()
            for kind in listed:
                for watcher in list(self.watchers) if listed[kind] != before[kind] else ():
                    watcher(kind)
