"""Doing on the mesh what a page asks for, as that page."""

import contextlib
from collections.abc import Iterator
from functools import partial
from typing import Protocol

import msgspec
from msgspec import Raw

from netmesh.anchor import messages
from netmesh.anchor.refusals import Refusal
from netmesh.anchor.visitor import Visitor
from netmesh.authority.channel import ChannelRights, parse_channel
from netmesh.base import ids
from netmesh.base.errors import UsageError
from netmesh.base.limits import RECONNECT_TIMEOUT
from netmesh.contracts.tool import NATIVE
from netmesh.mcp import client, jsonrpc, native_calls, payloads, revisions
from netmesh.mcp.jsonrpc import Code, Fields, JsonRpcError, Malformed
from netmesh.mcp.payloads import Note
from netmesh.rpc.errors import RpcError
from netmesh.rpc.peer import Peer
from netmesh.services.catalog_index import Capability
from netmesh.services.channels.publisher import Publisher
from netmesh.services.channels.route import Route
from netmesh.services.channels.subscription import ChannelGap, Event, Subscription
from netmesh.wire.status import NOT_OFFERED

_VALUE = msgspec.json.Decoder(Raw)
_encode = msgspec.json.Encoder().encode
_EVENTS_IN_AN_ITEM = 64
_MAX_PUBLISHERS = 64


class Exchange(Protocol):
    """The way back to the page, for one request."""

    def progress(self, report: object) -> None: ...

    async def item(self, item: object) -> None: ...


class _Progress:
    """A page hears a server's progress, and is asked none of its questions."""

    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange

    def request_to(self, capability: Capability) -> payloads.Request:
        return payloads.Request(progress=True)

    def tell(self, note: Note) -> None:
        if note.method == revisions.PROGRESS:
            told = ("progress", "total", "message")
            self._exchange.progress({key: note.params[key] for key in told if key in note.params})

    async def ask(self, capability: Capability, questions: dict[str, Note]) -> Fields:
        raise JsonRpcError(Code.METHOD_NOT_FOUND, "it needs more input, and a browser has none")


class _GuestRoute(Route):
    def explained(self, error: RpcError, right: ChannelRights) -> RpcError:
        if error.status in NOT_OFFERED:
            raise Refusal("denied", f"{self.channel} is not served to this anchor's browsers")
        return error


class Operations:
    def __init__(self, visitor: Visitor) -> None:
        self._visitor, self._gateway = visitor, visitor.gateway
        self._publishers: dict[tuple[str, str | None], Publisher] = {}

    async def perform(self, request: messages.Request, exchange: Exchange) -> object:
        match request:
            case messages.Call():
                return await self._call(request, exchange)
            case messages.Search():
                found = await self._visitor.search(request.query)
                page = found[request.offset : request.offset + request.limit]
                return {
                    "capabilities": [client.search_row(each) | _names(each) for each in page],
                    "total": len(found),
                    "incomplete": self._gateway.is_incomplete,
                }
            case messages.Describe():
                capability = await self._visitor.find(request.tool)
                return client.description(capability) | _names(capability)
            case messages.Stream():
                await self._stream(request, exchange)
            case messages.Publish():
                await self._publish(request)
            case messages.Subscribe():
                await self._subscribe(request, exchange)
        return None

    async def _prepare(self, request: messages.Call | messages.Stream) -> tuple[Capability, Peer]:
        capability = await self._visitor.find(request.tool)
        if isinstance(request, messages.Stream) and not capability.tool.streaming:
            raise UsageError(f"{request.tool} is not a stream; use call()")
        self._gateway.check_arguments(capability, request.arguments)
        return capability, self._visitor.peer_like(capability.peer)

    async def _call(self, request: messages.Call, exchange: Exchange) -> object:
        capability, peer = await self._prepare(request)
        if capability.tool.streaming:  # Generated bindings take its items as a list.
            own = capability._replace(peer=peer)
            with _usable():
                gathered = await native_calls.call(own, request.arguments, RECONNECT_TIMEOUT, None)
            return gathered | {"content": Raw(b"[]")}
        service, arguments = capability.tool.service, _encode(request.arguments)
        if capability.tool.compat_tier == NATIVE:
            value = _json(await peer.call(service, arguments))
            return {"content": (), "structuredContent": value, "isError": False}
        callbacks, listener = self._gateway.callbacks, _Progress(exchange)
        call = listener.request_to(capability) if request.progress else payloads.Request()
        call.arguments = Raw(arguments)
        if request.progress:
            call.ticket = next(callbacks.tickets)
            callbacks.open[call.ticket] = capability, listener
        try:
            reply = await peer.call(service, _encode(call))
        finally:
            callbacks.open.pop(call.ticket, None)
        with _usable():
            result = payloads.decode_reply(reply)
        if "structuredContent" in result and not (request.whole or payloads.is_error(result)):
            result["content"] = Raw(b"[]")
        return result

    async def _stream(self, request: messages.Stream, exchange: Exchange) -> None:
        capability, peer = await self._prepare(request)
        async with peer.stream(capability.tool.service) as stream:
            await stream.send(_encode(request.arguments))
            async for item in stream:
                await exchange.item(_json(item))

    async def _publish(self, request: messages.Publish) -> None:
        """A publisher keeps the order of a channel's messages."""
        publisher = self._publishers.get(key := (request.channel, request.via))
        if publisher is None or publisher.failure:
            route = self._route(request)
            if len(self._publishers) >= _MAX_PUBLISHERS:
                del self._publishers[next(iter(self._publishers))]
            publisher = self._publishers[key] = Publisher(route, self._gateway.mesh.switchboard)
        await publisher.send(request.data)
        await publisher.flush()

    async def _subscribe(self, request: messages.Subscribe, exchange: Exchange) -> None:
        """Each item is a list of events. The first, which is empty, says that it was admitted."""
        async with Subscription(self._route(request), self._gateway.mesh.switchboard) as feed:
            await exchange.item(())
            while True:
                events = list(map(_event, await feed.receive()))
                for start in range(0, len(events), _EVENTS_IN_AN_ITEM):
                    await exchange.item(events[start : start + _EVENTS_IN_AN_ITEM])

    def _route(self, request: messages.Publish | messages.Subscribe) -> Route:
        channel, rights = parse_channel(request.channel), self._visitor.rights
        publishes = isinstance(request, messages.Publish)
        if not (rights.may_publish if publishes else rights.may_subscribe)(channel):
            right = "publish" if publishes else "subscribe"
            raise Refusal("denied", f"the credential does not name {right}:{channel}")
        via = request.via and ids.parse_hex(request.via, "`via`")
        find = partial(self._serving, channel, via or None)
        return _GuestRoute(channel, find, self._gateway.mesh.verifier)

    async def _serving(self, channel: str, via: bytes | None) -> Peer:
        return self._visitor.peer_like(await self._gateway.mesh.channels.serving(channel, via))


def _names(capability: Capability) -> dict[str, object]:
    return {
        "cap_id": capability.key.cap_id,
        "tool_id": capability.key.tool_id,
        "streaming": capability.tool.streaming,
        **client.provider_names(capability),
    }


def _event(event: Event) -> dict[str, object]:
    if isinstance(event, ChannelGap):
        return {"type": "gap", **msgspec.structs.asdict(event)}
    return {"type": "message", **msgspec.structs.asdict(event), "publisher": event.publisher.hex()}


@contextlib.contextmanager
def _usable() -> Iterator[None]:
    try:
        yield
    except Malformed as error:
        raise Refusal("tool_error", f"its result is unusable: {error}", may_have_run=True) from None


def _json(reply: bytes) -> Raw:
    """Checked, so that a provider cannot add to the message that carries it."""
    with _usable():
        return jsonrpc.decode(reply, _VALUE)
