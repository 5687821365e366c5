"""The HTTP endpoint of `--metrics-addr`.

It runs on the node's own event loop, so an answer to /healthz shows that the loop is turning.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Iterable
from http import HTTPStatus

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector
from prometheus_client.exposition import generate_latest
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from netmesh.base.address import HostPort
from netmesh.base.limits import KIB
from netmesh.base.listener import listen_tcp
from netmesh.node.metrics import gauge

_MAX_REQUEST = 16 * KIB
_MAX_CLIENTS = 64
_PATIENCE = 10.0
_TEXT = "text/plain; charset=utf-8"


class Monitor(Collector):
    def __init__(
        self, metrics: Callable[[], Iterable[Metric]], unready: Callable[[], str | None]
    ) -> None:
        """`unready` gives the reason why /readyz should fail, if there is one."""
        self._metrics = metrics
        self._unready = unready
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def collect(self) -> Iterable[Metric]:
        yield from self._metrics()
        yield gauge("tasks", "Tasks on the event loop.", len(asyncio.all_tasks()))

    @contextlib.asynccontextmanager
    async def serving(self, address: HostPort) -> AsyncIterator[HostPort]:
        async with listen_tcp(
            address, self._answer, "the metrics address", most=_MAX_CLIENTS, limit=_MAX_REQUEST
        ) as bound:
            yield bound

    async def _answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        async with asyncio.timeout(_PATIENCE):
            method, _, rest = (await reader.readuntil(b"\r\n\r\n")).partition(b" ")
            status, kind, body = self._page(method, rest.partition(b" ")[0].partition(b"?")[0])
            head = (
                f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Type: {kind}\r\n"
                f"Content-Length: {len(body)}\r\nConnection: close\r\n\r\n"
            )
            writer.write(head.encode() + (b"" if method == b"HEAD" else body))
            writer.close()
            await writer.wait_closed()

    def _page(self, method: bytes, path: bytes) -> tuple[HTTPStatus, str, bytes]:
        if method not in (b"GET", b"HEAD"):
            return HTTPStatus.METHOD_NOT_ALLOWED, _TEXT, b"use GET\n"
        if path == b"/metrics":
            return HTTPStatus.OK, CONTENT_TYPE_LATEST, generate_latest(self._registry)
        if path == b"/readyz" and (reason := self._unready()):
            return HTTPStatus.SERVICE_UNAVAILABLE, _TEXT, f"{reason}\n".encode()
        if path in (b"/healthz", b"/readyz"):
            return HTTPStatus.OK, _TEXT, b"ok\n"
        return HTTPStatus.NOT_FOUND, _TEXT, b"try /metrics, /healthz or /readyz\n"
