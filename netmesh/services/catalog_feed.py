"""One provider's catalogue as a consumer holds it: screened, bounded, and fetched again if lost."""

import asyncio
import contextlib
import logging
from collections.abc import Callable
from typing import NamedTuple

import msgspec

from netmesh.contracts.tool import MAX_TOOL_BYTES, ContractError, Tool, decode_tool
from netmesh.rpc.errors import RpcError
from netmesh.rpc.peer import Peer
from netmesh.rpc.stream import Stream
from netmesh.services.catalog import (
    CATALOG_SERVICE,
    MAX_CATALOG_BYTES,
    MAX_TOOLS,
    PAGE_BYTES,
    Page,
)
from netmesh.wire.status import Status

log = logging.getLogger(__name__)

RETRY_AFTER_LOSS = 0.5
RETRY_AFTER_REFUSAL = 30.0

REFUSALS = (Status.DENIED, Status.UNAUTHORIZED, Status.ADMISSION_DENIED, Status.NOT_FOUND)
_LARGEST_PAGE = 2 * PAGE_BYTES + MAX_TOOL_BYTES
_PAGE = msgspec.json.Decoder(Page)


class Capability(NamedTuple):
    cap_id: str
    tool: Tool
    peer: Peer


class CatalogFeed:
    """A list outlives a lost connection, since a call reconnects by itself, but not a refusal."""

    def __init__(self, peer: Peer, on_change: Callable[[], None]) -> None:
        self._peer = peer
        self._on_change = on_change
        self._clock = asyncio.get_running_loop().time
        self._retry = asyncio.Event()
        self.node_id = peer.contact.node_id
        self.capabilities: dict[str, Capability] = {}
        self.failure: RpcError | ContractError | None = None
        self.answered_at = 0.0
        self.asked_at: float | None = self._clock()
        """Since when someone has been waiting for a list or a failure."""

    @property
    def refused(self) -> bool:
        return isinstance(self.failure, RpcError) and self.failure.status in REFUSALS

    def ask_again(self) -> None:
        """Cut short the pause after a failure."""
        if self.failure and self.asked_at is None:
            self.asked_at = self._clock()
            self._retry.set()

    async def run(self) -> None:
        while True:
            try:
                async with self._peer.stream(CATALOG_SERVICE) as stream:
                    await self._follow(stream)
            except (RpcError, ContractError) as error:
                log.debug("no catalogue from provider %d: %s", self.node_id, error)
                self.failure = error
            lost = isinstance(self.failure, RpcError) and not self.refused
            self._settle(self.capabilities if lost else {})
            self._retry.clear()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(RETRY_AFTER_LOSS if lost else RETRY_AFTER_REFUSAL):
                    await self._retry.wait()

    async def _follow(self, stream: Stream) -> None:
        arriving: dict[str, Capability] = {}
        count = size = 0
        async for item in stream:
            page = _decode_page(item)
            count += len(page.tools)
            size += sum(map(len, page.tools))
            if count > MAX_TOOLS or size > MAX_CATALOG_BYTES:
                raise ContractError("its catalogue is larger than a catalogue may be")
            self._screen(page, arriving)
            if page.last:
                self.failure, self.answered_at = None, self._clock()
                self._settle(arriving)
                arriving, count, size = {}, 0, 0
            await asyncio.sleep(0)  # Pages that are already here must not starve calls.
        raise RpcError(Status.UNREACHABLE, "the provider closed its catalogue")

    def _screen(self, page: Page, capabilities: dict[str, Capability]) -> None:
        for entry in page.tools:
            try:
                tool = decode_tool(entry)
            except ContractError as error:
                log.debug("ignored a tool of provider %d: %s", self.node_id, error)
                continue
            # The id comes from the authenticated peer, so nobody can list a tool as another's.
            cap_id = f"{self.node_id}/{tool.tool_id}"
            capabilities[cap_id] = Capability(cap_id, tool, self._peer)

    def _settle(self, capabilities: dict[str, Capability]) -> None:
        self.capabilities, self.asked_at = capabilities, None
        self._on_change()


def _decode_page(item: bytes) -> Page:
    if len(item) > _LARGEST_PAGE:
        raise ContractError("a page of its catalogue is too large")
    try:
        return _PAGE.decode(item)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise ContractError(f"its catalogue is malformed: {error}") from None
