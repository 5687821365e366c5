"""One endpoint's catalogue as a consumer holds it: screened, bounded, and kept current.

A direct target pushes its changes down a stream. A listed provider is asked once for each revision
that it announces, and costs nothing in between.
"""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

import msgspec

from netmesh.base.changes import wait_for_event
from netmesh.base.errors import NetMeshError
from netmesh.contracts.announcement import PROTECTED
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
from netmesh.services.roster import Provider
from netmesh.wire.status import NOT_OFFERED, Status

log = logging.getLogger(__name__)

RETRY_AFTER_LOSS = 0.5
RETRY_AFTER_REFUSAL = 30.0
FETCH_TIMEOUT = 120.0

_LARGEST_PAGE = 2 * PAGE_BYTES + MAX_TOOL_BYTES
_PAGE = msgspec.json.Decoder(Page)


class Feed:
    """A list outlives a lost connection, since a call reconnects by itself, but not a refusal."""

    def __init__(self, peer: Peer, on_change: Callable[["Feed"], None]) -> None:
        self.peer = peer
        self.node_id = peer.contact.node_id
        self.entity_id = b""
        self.member: str | None = None
        """None unless a directory lists the endpoint."""
        self.tools: list[Tool] = []
        self.failure: RpcError | ContractError | None = None
        self.answered_at = 0.0
        self.retry_at = 0.0
        self.asked_at: float | None = None
        """Since when someone has been waiting for a list or a failure."""
        self._clock = asyncio.get_running_loop().time
        self._on_change = on_change

    def offers(self, name: str) -> bool:
        return any(tool.server == name for tool in self.tools)

    @property
    def is_lost(self) -> bool:
        return isinstance(self.failure, RpcError) and self.failure.status not in NOT_OFFERED

    @property
    def problem(self) -> NetMeshError | None:
        """Why some of its tools may be missing. A node without a catalogue has none to miss."""
        if self.failure is None and self.asked_at is not None:
            return RpcError(Status.UNREACHABLE, "it has not sent its catalogue")
        if isinstance(self.failure, RpcError) and self.failure.status == Status.NOT_FOUND:
            return None
        return self.failure

    def _accept(self, tools: list[Tool]) -> None:
        self.tools, self.failure = tools, None
        self.answered_at, self.asked_at = self._clock(), None
        self._on_change(self)

    def _fail(self, error: RpcError | ContractError) -> None:
        log.debug("no catalogue from provider %d: %s", self.node_id, error)
        self.failure, self.asked_at = error, None
        self.tools = self.tools if self.is_lost else []
        self.retry_at = self._clock() + (RETRY_AFTER_LOSS if self.is_lost else RETRY_AFTER_REFUSAL)
        self._on_change(self)

    async def _lists(self, stream: Stream) -> AsyncGenerator[list[Tool], None]:
        arriving: list[Tool] = []
        count = size = 0
        async for item in stream:
            page = _decode_page(item)
            count += len(page.tools)
            size += sum(map(len, page.tools))
            if count > MAX_TOOLS or size > MAX_CATALOG_BYTES:
                raise ContractError("its catalogue is larger than a catalogue may be")
            for entry in page.tools:
                try:
                    arriving.append(decode_tool(entry))
                except ContractError as error:
                    log.debug("ignored a tool of provider %d: %s", self.node_id, error)
            if page.last:
                yield arriving
                arriving, count, size = [], 0, 0
            await asyncio.sleep(0)  # Pages that are already here must not starve calls.
        raise RpcError(Status.UNREACHABLE, "the provider closed its catalogue")


class LiveFeed(Feed):
    def __init__(self, peer: Peer, on_change: Callable[[Feed], None]) -> None:
        super().__init__(peer, on_change)
        self.asked_at = self._clock()
        self._retry = asyncio.Event()

    def ask_again(self) -> None:
        """Cut short the pause after a failure."""
        if self.failure and self.asked_at is None and not self.peer.is_closed:
            self.asked_at = self._clock()
            self._retry.set()

    async def run(self) -> None:
        while not (self.failure and self.peer.is_closed):
            try:
                self.entity_id = (await self.peer.link()).caller.entity_id
                async with (
                    self.peer.stream(CATALOG_SERVICE) as stream,
                    aclosing(self._lists(stream)) as lists,
                ):
                    async for tools in lists:
                        self._accept(tools)
            except (RpcError, ContractError) as error:
                self._fail(error)
            self._retry.clear()
            await wait_for_event(self._retry, self.retry_at - self._clock())
        self._fail(self.failure)


class ListedFeed(Feed):
    def __init__(self, provider: Provider, on_change: Callable[[Feed], None]) -> None:
        super().__init__(provider.peer, on_change)
        self.entity_id, self.member = provider.entity_id, provider.member
        self.provider = provider
        """As listed now."""
        self.asked_of: Provider | None = None
        """As listed when the last fetch began."""

    def offers(self, name: str) -> bool:
        return name in self.provider.services or (self.hides_names and super().offers(name))

    @property
    def hides_names(self) -> bool:
        """Only its catalogue says what its servers are called."""
        return PROTECTED in self.provider.services

    @property
    def is_stale(self) -> bool:
        """It was never asked, has announced a change, or has moved since it failed."""
        if self.asked_of is self.provider:
            return False
        return bool(
            not self.asked_of or self.failure or self.asked_of.services != self.provider.services
        )

    async def fetch(self) -> None:
        self.asked_of = self.provider
        try:
            async with (
                self.peer.stream(CATALOG_SERVICE, timeout=FETCH_TIMEOUT) as stream,
                aclosing(self._lists(stream)) as lists,
            ):
                tools = await anext(lists)
        except (RpcError, ContractError) as error:
            if not (isinstance(error, RpcError) and error.status in NOT_OFFERED):
                self._fail(error)
                return
            tools = []  # It admits this node, so what it announces is not tools.
        self._accept(tools)


def _decode_page(item: bytes) -> Page:
    if len(item) > _LARGEST_PAGE:
        raise ContractError("a page of its catalogue is too large")
    try:
        return _PAGE.decode(item)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise ContractError(f"its catalogue is malformed: {error}") from None
