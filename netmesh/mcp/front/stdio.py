"""Serving one host on standard input and output."""

import asyncio
import contextlib

from netmesh.base.limits import MIB
from netmesh.mcp import jsonrpc, revisions
from netmesh.mcp.channel import LineChannel
from netmesh.mcp.front.host import Host
from netmesh.mcp.front.session import Session
from netmesh.mcp.front.storefront import Storefront

MAX_UNREAD = 64 * MIB
"""Bytes of answers that the host has yet to read, above which its requests wait."""
FINISH_TIMEOUT = 10.0
"""Seconds that requests in progress get after the end of the input."""
FLUSH_TIMEOUT = 1.0
_EXPENDABLE = tuple(
    jsonrpc.notification(method).removesuffix(b"{}}")
    for method in (revisions.PROGRESS, revisions.LOG)
)
"""Pausing the host's requests does not slow these, so they are lost instead."""


class _Outlet:
    def __init__(self, channel: LineChannel) -> None:
        self._channel, self._send = channel, channel.send

    def send(self, line: bytes) -> None:
        if self._channel.backlog <= MAX_UNREAD or not line.startswith(_EXPENDABLE):
            self._send(line)

    def finish(self, answer: bytes | None, code: int = 0) -> None:
        if answer:
            self._send(answer)


async def serve_stdio(storefront: Storefront, stdin: int = 0, stdout: int = 1) -> None:
    """Return when the input has ended and its requests are answered."""
    ended = asyncio.Event()
    channel = LineChannel(
        stdin, stdout, lambda line: session.receive(line, out), ended.set, pause_above=MAX_UNREAD
    )
    host, out = Host(storefront, channel.send), _Outlet(channel)
    session = Session(host)
    try:
        async with storefront.open():
            await ended.wait()
        host.end_subscriptions()
        # A script closes its output and reads on; a host that died has closed both ends.
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(FINISH_TIMEOUT):
                while not session.is_idle and channel.is_heard():
                    await asyncio.sleep(0.02)
        await session.close()
        await channel.flush()
    finally:
        host.end_subscriptions()
        try:
            await session.close()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(channel.flush(), FLUSH_TIMEOUT)
        finally:
            channel.close()
