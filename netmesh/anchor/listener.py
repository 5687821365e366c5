"""An HTTP server with a bound on its connections, and on how long one may say nothing."""

import asyncio
import contextlib
import logging
import socket
import ssl
from collections.abc import AsyncIterator
from typing import Any

from aiohttp import web

from netmesh.anchor.web import PATIENCE, Site

_MUTED = logging.Logger("aiohttp", logging.CRITICAL)
"""aiohttp quotes a malformed request, which may hold a credential. `Site` logs its own faults."""


class _Server(web.Server):
    def __init__(self, site: Site, most: int) -> None:
        super().__init__(
            site.handle,
            access_log=None,
            logger=_MUTED,
            keepalive_timeout=PATIENCE,
            lingering_time=1,
            auto_decompress=False,
        )
        self._site, self._most = site, most
        self._oldest_first: dict[object, asyncio.Transport] = {}

    def connection_made(self, handler: Any, transport: asyncio.Transport) -> None:
        """Past the bound the oldest that carries no session goes, so idlers keep nobody out."""
        super().connection_made(handler, transport)
        self._oldest_first[handler] = transport
        if len(self._oldest_first) > self._most:
            spare = next(each for each in self._oldest_first if each not in self._site.carrying)
            self._oldest_first.pop(spare).abort()

    def connection_lost(self, handler: Any, exc: BaseException | None = None) -> None:
        super().connection_lost(handler, exc)
        self._oldest_first.pop(handler, None)


@contextlib.asynccontextmanager
async def serve_http(
    site: Site, listener: socket.socket, tls: ssl.SSLContext | None, most: int
) -> AsyncIterator[None]:
    http, patience = _Server(site, most), PATIENCE if tls else None
    server = await asyncio.get_running_loop().create_server(
        http,
        sock=listener,
        backlog=1024,
        ssl=tls,
        ssl_handshake_timeout=patience,
        ssl_shutdown_timeout=patience,
    )
    try:
        yield
    finally:
        server.close()
        http.pre_shutdown()
        await http.shutdown(1)
