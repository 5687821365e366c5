"""A stream server with a bound on its clients, none of which outlives it."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Awaitable, Callable

from netmesh.base.address import HostPort
from netmesh.base.errors import ConnectError, explain
from netmesh.base.limits import KIB
from netmesh.base.tasks import stop_tasks

Serve = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]


def tcp_socket(address: HostPort) -> socket.socket:
    """A listening socket, or OSError."""
    family, *_, found = socket.getaddrinfo(*address, type=socket.SOCK_STREAM)[0]
    try:
        return socket.create_server(found, family=family, dualstack_ipv6=address.host == "::")
    except OSError as error:  # Its text repeats the address as a Python tuple.
        raise OSError(error.errno, str(error.strerror).partition(" (")[0]) from None


def bind_tcp(address: HostPort, what: str) -> tuple[socket.socket, HostPort]:
    """A listening socket and its address, or ConnectError about `what`."""
    try:
        listener = tcp_socket(address)
    except OSError as error:
        raise ConnectError(f"cannot bind {what} {address}: {explain(error)}") from None
    return listener, HostPort(*listener.getsockname()[:2])


@contextlib.asynccontextmanager
async def listen_tcp(
    address: HostPort, serve: Serve, what: str, *, most: int, limit: int = 64 * KIB
) -> AsyncIterator[HostPort]:
    listener, bound = bind_tcp(address, what)
    async with listen(listener, serve, most=most, limit=limit):
        yield bound


@contextlib.asynccontextmanager
async def listen(
    listener: socket.socket, serve: Serve, *, most: int, limit: int = 64 * KIB
) -> AsyncIterator[None]:
    """Serve each client in a task. Past `most` the oldest goes, so idlers cannot block others."""
    clients: dict[asyncio.Task[None], None] = {}

    async def attend(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError, EOFError, asyncio.LimitOverrunError):
            await serve(reader, writer)

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        def done(task: asyncio.Task[None]) -> None:
            clients.pop(task, None)
            writer.transport.abort()

        task = asyncio.create_task(attend(reader, writer))
        task.add_done_callback(done)
        clients[task] = None
        if len(clients) > most:
            oldest = next(iter(clients))
            del clients[oldest]
            oldest.cancel()

    server = await asyncio.start_server(accept, sock=listener, limit=limit)
    try:
        yield
    finally:
        server.close()
        await stop_tasks(clients)
