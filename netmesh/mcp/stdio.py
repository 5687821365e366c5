"""Serving one host on standard input and output."""

import asyncio
import contextlib

from netmesh.base.background import background
from netmesh.base.limits import MIB
from netmesh.mcp.channel import LineChannel
from netmesh.mcp.host import Host
from netmesh.mcp.session import Session
from netmesh.mcp.toolbox import Toolbox

MAX_UNREAD = 64 * MIB
"""Bytes of answers that the host has yet to read, above which its requests wait."""
FINISH_TIMEOUT = 10.0
"""Seconds that requests in progress get after the end of the input."""
FLUSH_TIMEOUT = 1.0


async def serve_stdio(toolbox: Toolbox, stdin: int = 0, stdout: int = 1) -> None:
    """Return when the input has ended and its requests are answered."""
    ended = asyncio.Event()
    channel = LineChannel(
        stdin, stdout, lambda line: session.receive(line), ended.set, pause_above=MAX_UNREAD
    )
    host = Host(toolbox, channel.send)
    session = Session(host.answer, channel.send)
    try:
        async with background(toolbox.watch(host.announce_tools_changed)):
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
        try:
            await session.close()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(channel.flush(), FLUSH_TIMEOUT)
        finally:
            channel.close()
