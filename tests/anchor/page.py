"""A page written in Python, and an anchor with a provider for it, all on loopback."""

import asyncio
import itertools
import json
import time
from collections import defaultdict
from contextlib import AsyncExitStack, closing
from dataclasses import replace
from unittest import mock

import aiohttp
import msgspec
from aiortc import RTCConfiguration, RTCPeerConnection, RTCSessionDescription
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

from netmesh import Access, Mesh
from netmesh.anchor.grants import parse_grants
from netmesh.anchor.handshake import Hello, Keys
from netmesh.anchor.limits import Limits
from netmesh.anchor.server import open_anchor
from netmesh.anchor.settings import Settings
from netmesh.authority.browser import BrowserCredential
from netmesh.base.address import HostPort
from netmesh.crypto.identity import Identity
from netmesh.mcp.lines import LineSplitter
from netmesh.store.browser_ledger import BrowserLedger
from tests.anchor import shop

ORIGIN = "https://app.example"
HERE = HostPort("127.0.0.1", 0)
SETTINGS = Settings(
    "http://127.0.0.1:0",
    HERE,
    HERE.host,
    origins=frozenset([ORIGIN]),
    limits=Limits(offers_per_credential_per_minute=100),
)
SDP = "\r\n".join(
    [
        *("v=0", "o=- 1 1 IN IP4 0.0.0.0", "s=-", "t=0 0"),
        "m=application 9 UDP/DTLS/SCTP webrtc-datachannel",
        *("a=mid:0", "a=ice-ufrag:page", "a=ice-pwd:" + "p" * 22, "a=setup:actpass"),
        *("a=fingerprint:sha-256 " + ":".join(["AB"] * 32), "a=sctp-port:5000", ""),
    ]
)


async def eventually(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


class Stage(AsyncExitStack):
    """`provider` is the directory too, and opens the `shop` tools to the anchor's browsers."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.issuer = folder, Identity.generate()

    async def node(self):
        return await self.enter_async_context(Mesh(psk=b"k" * 32, bind=str(HERE)))

    async def member(self):
        mesh = await self.node()
        mesh.attach(await mesh.connect(self.provider.contact))
        return mesh

    async def start(self, **changes):
        self.provider = await self.node()
        self.mesh = await self.member()
        self.access = Access.anchor(self.mesh.identity.entity_id)
        self.provider.serve_tools(shop, access=self.access, server="shop")
        self.ledger = self.enter_context(closing(BrowserLedger(self.folder / "ledger.db")))
        settings, issuers = replace(SETTINGS, **changes), [self.issuer.entity_id]
        self.anchor = await self.enter_async_context(
            open_anchor(self.mesh, settings, self.ledger, issuers, self.issuer)
        )
        self.url, self.host = self.anchor.card.url, settings.listen.host
        self.client(self.host)
        return self

    def mint(self, *allowed, issuer=None, card=None, age=0, **lifetimes):
        rights, now = parse_grants(allowed or ["shop/*"]), time.time() - age
        card = card or self.anchor.card
        return BrowserCredential.mint(issuer or self.issuer, card, rights, now, **lifetimes)

    def client(self, host):
        """Later requests come from this loopback address."""
        connector = aiohttp.TCPConnector(force_close=True, local_addr=(host, 0))
        self.http = aiohttp.ClientSession(self.url, connector=connector)
        self.push_async_callback(self.http.close)

    async def post(self, path, body, origin=ORIGIN):
        data = body if isinstance(body, bytes) else msgspec.json.encode(body)
        headers = {"Origin": origin} if origin else {}
        async with self.http.post(path, data=data, headers=headers) as response:
            return response.status, await response.json()

    async def page(self, *allowed, carrier="websocket", credential=None, key=None):
        page = Page(self, credential or self.mint(*allowed), key)
        await (page.open_socket() if carrier == "websocket" else page.open_channel())
        return page


class Page:
    def __init__(self, stage, credential, key=None):
        self.stage, self.credential, self.key = stage, credential, key or Identity.generate()
        self.replies = defaultdict(asyncio.Queue)
        """By id. What has none, such as the anchor's last words, is under None."""
        self._challenge = X25519PrivateKey.generate()
        self._splitter, self._ids = LineSplitter(), itertools.count(1)

    def hello(self, sdp="", **changes):
        challenge = self._challenge.public_key().public_bytes_raw()
        fields = {"credential": self.credential.text, "challenge": challenge} | changes
        hello = Hello(key=self.key.entity_id, signature=b"", sdp=sdp, **fields)
        hello.signature = self.key.sign(hello.transcript(self.credential.terms))
        return hello

    async def offer(self, sdp=""):
        status, answer = await self.stage.post("/rtc/offer", hello := self.hello(sdp))
        assert status == 200, answer
        anchor, ephemeral, proof = (
            msgspec.convert(answer[each], bytes) for each in ("anchor", "ephemeral", "proof")
        )
        terms = self.credential.terms
        theirs = map(
            X25519PublicKey.from_public_bytes, [bytes.fromhex(terms.anchor.key), ephemeral]
        )
        secret, answered = b"".join(map(self._challenge.exchange, theirs)), anchor + ephemeral
        self.keys = Keys.derive(secret, hello.transcript(terms), answered + answer["sdp"].encode())
        assert self.keys.proof == proof
        self.answer = answer
        return answer

    async def dial(self, origin=ORIGIN):
        path = f"/rtc/trickle?dialog={self.answer['dialog']}"
        return await self.stage.enter_async_context(self.stage.http.ws_connect(path, origin=origin))

    async def open_socket(self, sdp=""):
        await self.offer(sdp)
        self.socket = socket = await self.dial()

        async def write(data):
            for start in range(0, len(data) or 1, 2**19):
                await socket.send_bytes(self.keys.to_anchor.close(data[start : start + 2**19]))

        async def read():
            async for frame in socket:
                self._receive(self.keys.to_browser.open(frame.data))

        self.write, self.close, self.reader = write, socket.close, asyncio.create_task(read())
        self.stage.callback(self.reader.cancel)
        await write(b"")

    async def open_channel(self):
        peer = RTCPeerConnection(RTCConfiguration(iceServers=[]))  # The default is a public one.
        self.stage.push_async_callback(peer.close)
        channel = peer.createDataChannel("netmesh", negotiated=True, id=0)
        channel.on("message", self._receive)
        with mock.patch("aioice.ice.get_host_addresses", return_value=[self.stage.host]):
            await peer.setLocalDescription(await peer.createOffer())
        answer = await self.offer(peer.localDescription.sdp)
        await peer.setRemoteDescription(RTCSessionDescription(answer["sdp"], "answer"))
        await eventually(lambda: channel.readyState == "open")

        async def write(data):
            for start in range(0, len(data), 2**16):
                channel.send(data[start : start + 2**16])

        self.write, self.close, self.peer = write, peer.close, peer

    def _receive(self, piece):
        for reply in map(json.loads, self._splitter.feed(piece)):
            self.replies[reply.get("id")].put_nowait(reply)

    async def send(self, op, id=None, **fields):
        id = id or next(self._ids)
        await self.write(msgspec.json.encode({"id": id, "op": op, **fields}) + b"\n")
        return id

    async def reply(self, id):
        return await asyncio.wait_for(self.replies[id].get(), 30)

    async def ask(self, op, **fields):
        """The result, or the code of the error."""
        reply = await self.reply(await self.send(op, **fields))
        return reply["error"]["code"] if "error" in reply else reply["result"]

    async def call(self, tool, **arguments):
        result = await self.ask("call", tool=tool, arguments=arguments)
        return result if isinstance(result, str) else result["structuredContent"]

    async def found(self, query=""):
        return [each["cap_id"] for each in (await self.ask("search", query=query))["capabilities"]]
