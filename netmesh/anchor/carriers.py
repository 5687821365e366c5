"""The two ways to a page, a data channel and a WebSocket. Each carries a stream of lines."""

import asyncio
import contextlib
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from typing import Any, cast

from aiohttp import WSMsgType, web
from aiortc import (
    RTCCertificate,
    RTCDataChannel,
    RTCDataChannelParameters,
    RTCDtlsFingerprint,
    RTCDtlsParameters,
    RTCDtlsTransport,
    RTCSctpCapabilities,
    RTCSctpTransport,
)
from cryptography.exceptions import InvalidTag

from netmesh.anchor.handshake import Keys
from netmesh.anchor.ice import IcePath
from netmesh.anchor.sdp import MAX_PIECE, SCTP_PORT, Offer
from netmesh.base.background import background
from netmesh.base.changes import wait_for_event
from netmesh.base.limits import KIB, MIB
from netmesh.mcp.lines import LineSplitter, LongLine

MAX_REQUEST = 8 * MIB
MAX_FRAME = 512 * KIB
"""Bytes in one WebSocket message, before sealing."""
SILENCE = 30.0
"""Seconds without a sign of life after which a page counts as gone."""

OnLine = Callable[["Carrier", bytes | LongLine], None]


class Carrier(ABC):
    name: str
    _piece: int

    def __init__(self, on_line: OnLine) -> None:
        self.backlog = 0
        self.flushed = asyncio.Event()
        self.flushed.set()
        self._on_line = on_line
        self._splitter = LineSplitter(MAX_REQUEST)
        self._unsent: deque[bytes] = deque()
        self._queued = asyncio.Event()

    def send(self, line: bytes) -> None:
        """Queue a line, with its line break. Those of one turn of the loop travel together."""
        self._unsent.append(line)
        self.backlog += len(line)
        self._queued.set()
        self.flushed.clear()

    @abstractmethod
    async def run(self, on_open: Callable[[], None]) -> None:
        """Return when the page is gone. Cancelling it hangs up."""

    @abstractmethod
    async def _write(self, piece: memoryview) -> None: ...

    def _receive(self, piece: bytes) -> None:
        for line in self._splitter.feed(piece):
            self._on_line(self, line)

    async def _write_all(self) -> None:
        while True:
            await self._queued.wait()
            self._queued.clear()
            data = memoryview(b"".join(self._unsent))
            self._unsent.clear()
            for start in range(0, len(data), self._piece):
                await self._write(piece := data[start : start + self._piece])
                self.backlog -= len(piece)
            del data, piece
            if not self._unsent:
                self.flushed.set()


class DataChannel(Carrier):
    name, _piece = "webrtc", MAX_PIECE

    def __init__(
        self,
        on_line: OnLine,
        path: IcePath,
        offer: Offer,
        certificate: RTCCertificate,
        clock: Callable[[], float],
    ) -> None:
        super().__init__(on_line)
        self._path, self._offer, self._clock = path, offer, clock
        self._dtls = RTCDtlsTransport(cast(Any, path), [certificate])
        self._sctp = RTCSctpTransport(self._dtls, SCTP_PORT)
        self._channel = RTCDataChannel(self._sctp, RTCDataChannelParameters(negotiated=True, id=0))
        self._channel.bufferedAmountLowThreshold = MAX_PIECE
        self._has_room, self._ended = asyncio.Event(), asyncio.Event()

    async def run(self, on_open: Callable[[], None]) -> None:
        channel, offer, ended = self._channel, self._offer, self._ended
        channel.on("open", on_open)
        channel.on("message", self._take)
        channel.on("bufferedamountlow", self._has_room.set)
        channel.on("close", ended.set)
        self._sctp.on("datachannel", lambda _: ended.set())  # A page has the one channel.
        try:
            fingerprint = RTCDtlsFingerprint("sha-256", offer.fingerprint)
            await self._dtls.start(RTCDtlsParameters([fingerprint]))
            if self._dtls.state != "connected":
                return
            await self._sctp.start(RTCSctpCapabilities(MAX_PIECE), offer.sctp_port)
            async with background(self._write_all()):
                while (left := self._path.checked_at + SILENCE - self._clock()) > 0:
                    if await wait_for_event(ended, left):
                        return
        finally:
            await self._sctp.stop()
            await self._dtls.stop()

    def _take(self, message: bytes | str) -> None:
        self._receive(message if isinstance(message, bytes) else message.encode())

    async def _write(self, piece: memoryview) -> None:
        while self._channel.bufferedAmount > MAX_PIECE:
            self._has_room.clear()
            await self._has_room.wait()
        if self._channel.readyState == "open":
            self._channel.send(bytes(piece))


class SealedSocket(Carrier):
    """It counts as open from the first frame that has the session's seal."""

    name, _piece = "websocket", MAX_FRAME

    def __init__(self, on_line: OnLine, socket: web.WebSocketResponse, keys: Keys) -> None:
        super().__init__(on_line)
        self._socket, self._keys = socket, keys

    async def run(self, on_open: Callable[[], None]) -> None:
        with contextlib.suppress(InvalidTag):
            async with background(self._write_all()):
                async for message in self._socket:
                    if message.type is WSMsgType.BINARY:  # Text is a candidate: not needed.
                        piece = self._keys.to_anchor.open(message.data)
                        on_open()
                        self._receive(piece)

    async def _write(self, piece: memoryview) -> None:
        await self._socket.send_bytes(self._keys.to_browser.close(piece))
