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
from netmesh.base.errors import ExitCode, NetMeshError, SdkError
from netmesh.base.listener import listen
from netmesh.node.control import VERSION, NodeControl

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
            async with listen(listener, partial(_attend, find), most=_MAX_CLIENTS):
                yield
    finally:
        path.unlink(missing_ok=True)


async def _attend(
    find: Callable[[str], Operation], reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    line = await reader.readuntil(b"\n")
    try:
        request = _decode(line)
        answer = {"result": await find(request.operation)(**request.arguments)}
    except NetMeshError as error:
        answer = {"error": str(error), "code": error.exit_code}
    except OSError as error:
        answer = {"error": f"{error.filename}: {error.strerror}", "code": ExitCode.GENERIC}
    writer.write(json.dumps(answer).encode() + b"\n")
    await reader.read(1)  # The client hangs up once it has read it all.


def _decode(line: bytes) -> _Request:
    with contextlib.suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        request = msgspec.json.decode(line, type=_Request)
        if request.version == VERSION:
            return request
    raise SdkError("the running node is of another version of net-mesh; restart it")
