"""The locust users. Each says what to send, and a lane on the shared loop sends it."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import ClassVar

import gevent
import msgspec
from locust import User, task

from loadtests import echo
from loadtests.generator.lane import Exchange, Lane
from loadtests.generator.mcp_host import Host, hosting
from loadtests.generator.messages import Message, echoes
from loadtests.generator.run import Run, Settings
from netmesh import Peer, UsageError
from netmesh.base.background import background
from netmesh.base.cap_id import CapId
from netmesh.base.limits import KIB, MIB
from netmesh.mcp import jsonrpc

_SMALL = 64
_STREAM_SIZE = 4 * MIB
_ITEM_SIZE = 64 * KIB


class MeshUser(User):
    abstract = True
    kind: ClassVar[str]
    """The report's `Type` column."""

    @classmethod
    def check(cls, settings: Settings) -> None:
        """Raise what is wrong with the settings, without any traffic."""
        _ = settings.own_message, settings.attachment

    async def exchanges(self, run: Run) -> Sequence[Exchange]:
        """Connect, and return what this user sends, in turn and over again."""
        raise NotImplementedError

    def on_start(self) -> None:
        run: Run = self.environment.mesh_run
        options = run.settings.options

        async def prepare() -> Sequence[Exchange]:
            self.check(run.settings)
            return await self.exchanges(run)

        self._lane = Lane(
            self.kind, prepare, run.tally, timeout=options.request_timeout, pace=options.pace
        )
        run.add(self._lane)

    def on_stop(self) -> None:
        self._lane.stop()

    @task
    def stand_by(self) -> None:
        """The greenlet only stands for the lane in locust's count of users."""
        gevent.sleep(1)


class RpcUser(MeshUser):
    """Calls a service, with each of `--sizes` in turn."""

    kind = "rpc"

    async def exchanges(self, run: Run) -> Sequence[Exchange]:
        settings = run.settings
        service = settings.options.service or echo.SERVICE
        peer = await run.share("peer", settings.attachment.connect)
        send = partial(peer.call, service)
        return [
            Exchange(f"{service} {len(message.request)} B", send, message)
            for size in settings.options.sizes
            for message in _messages(settings, size)
        ]


class StreamUser(MeshUser):
    """Opens a stream, and writes to it while it reads the reply."""

    kind = "stream"

    async def exchanges(self, run: Run) -> Sequence[Exchange]:
        settings = run.settings
        service = settings.options.service or echo.STREAM_SERVICE
        peer = await run.share("peer", settings.attachment.connect)
        send = partial(_through_stream, peer, service)
        return [
            Exchange(f"{service} {len(message.request)} B", send, message)
            for message in _messages(settings, _STREAM_SIZE)
        ]


class ChurnUser(MeshUser):
    """Opens a node, makes a handshake and one call, and closes it."""

    kind = "churn"

    async def exchanges(self, run: Run) -> Sequence[Exchange]:
        settings = run.settings
        service = settings.options.service or echo.SERVICE

        async def send(request: bytes) -> bytes:
            async with settings.attachment.connect() as peer:
                return await peer.call(service, request)

        return [Exchange(service, send, message) for message in _messages(settings, _SMALL)]


class McpUser(MeshUser):
    """Calls a tool as an MCP host does, through `net-mesh mcp serve`."""

    kind = "mcp"

    @classmethod
    def check(cls, settings: Settings) -> None:
        super().check(settings)
        _capability(settings, provider_id=1)
        _equivalents(settings)
        if not settings.attachment.has_identity:
            raise UsageError("McpUser needs an --identity that the provider allows")
        if settings.own_message:
            try:
                jsonrpc.decode(settings.own_message.request, jsonrpc.FIELDS)
            except jsonrpc.Malformed as error:
                raise UsageError(f"a tool's --request must be a JSON object: {error}") from None

    async def exchanges(self, run: Run) -> Sequence[Exchange]:
        settings = run.settings
        host = await run.share("host", partial(_hosting, settings))
        name = host.cap_id.partition("/")[2]
        if settings.own_message:
            return [Exchange(name, host.invoke, settings.own_message)]
        return [
            Exchange(name, host.invoke, Message(msgspec.json.encode({"text": text.decode()}), same))
            for text, same in echoes(_SMALL)
        ]


def _messages(settings: Settings, size: int) -> list[Message]:
    return [settings.own_message] if settings.own_message else echoes(size)


@asynccontextmanager
async def _hosting(settings: Settings) -> AsyncIterator[Host]:
    cap_id = _capability(settings, await settings.attachment.provider_id())
    flags = list(settings.attachment.cli_flags)
    if others := _equivalents(settings):
        flags += ["--trust-equivalent-providers", *(f"--allow-capability={o}" for o in others)]
    async with hosting(flags, cap_id) as host:
        yield host


def _equivalents(settings: Settings) -> list[str]:
    named = settings.options.failover_to
    return [str(CapId.parse(each.strip())) for each in named.split(",")] if named else []


def _capability(settings: Settings, provider_id: int) -> str:
    text = settings.options.capability or echo.TOOL
    if "/" not in text:
        text = f"{provider_id}/{text}"
    return str(CapId.parse(text))


async def _through_stream(peer: Peer, service: str, request: bytes) -> bytes:
    async with peer.stream(service) as stream:

        async def write() -> None:
            for start in range(0, len(request), _ITEM_SIZE):
                await stream.send(request[start : start + _ITEM_SIZE])
            stream.end()

        async with background(write()):
            items = [item async for item in stream]
        await stream.finish()
    return b"".join(items)
