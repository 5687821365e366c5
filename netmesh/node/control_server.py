"""The node's end of the control socket."""

import asyncio
import contextlib
import json
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import Any

import msgspec

from netmesh.base import files
from netmesh.base.answers import answer_of
from netmesh.base.errors import SdkError
from netmesh.base.listener import listen
from netmesh.node.control import VERSION, NodeControl
from netmesh.services.operations.exchange import MAX_REQUEST

Operation = Callable[..., Awaitable[object]]

_MAX_CLIENTS = 128


class _Request(msgspec.Struct):
    version: int
    operation: str
    arguments: dict[str, Any]


@contextlib.asynccontextmanager
async def serve_control(
    control: NodeControl, find: Callable[[str], Operation]
) -> AsyncIterator[None]:
    """Answer requests with the operations that `find` returns. The caller holds the lock."""
    path = control.socket_path
    path.unlink(missing_ok=True)
    try:
        with socket.socket(socket.AF_UNIX) as listener:
            try:
                with control.address() as address:
                    listener.bind(address)
            except OSError as error:
                raise OSError(error.errno, error.strerror, str(path)) from None
            path.chmod(files.PRIVATE)  # Nobody can connect until it listens.
            async with listen(
                listener, partial(_attend, find), most=_MAX_CLIENTS, limit=MAX_REQUEST
            ):
                yield
    finally:
        path.unlink(missing_ok=True)


async def _attend(
    find: Callable[[str], Operation], reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    async def work() -> object:
        request = _decode(line)
        return await find(request.operation)(**request.arguments)

    line = await reader.readuntil(b"\n")
    writer.write(json.dumps(await answer_of(work())).encode() + b"\n")
    await reader.read(1)  # The client hangs up once it has read it all.


def _decode(line: bytes) -> _Request:
    with contextlib.suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        request = msgspec.json.decode(line, type=_Request)
        if request.version == VERSION:
            return request
    raise SdkError("the running node is of another version of net-mesh; restart it")
