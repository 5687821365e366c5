"""The one way into a node's operations, from its control socket and from the mesh alike.

Whether the asker is an operator is decided here, before any operation runs or is passed on. A
request and its answer travel on a stream, so that one which waits for news holds up no drain.
"""

import inspect
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from contextvars import ContextVar
from typing import Any, NamedTuple

import msgspec

from netmesh.base import ids
from netmesh.base.answers import answer_of, result_of
from netmesh.base.errors import ConnectError, NetMeshError, SdkError, UsageError
from netmesh.base.limits import MIB
from netmesh.rpc.access import Access
from netmesh.rpc.context import current_caller
from netmesh.rpc.errors import RpcError
from netmesh.rpc.gate import Gate
from netmesh.rpc.stream import Stream
from netmesh.services.operations.refusals import not_an_operator
from netmesh.wire.status import Status

SERVICE = "netmesh.operations"
MAX_REQUEST = 4 * MIB
LONGEST_WAIT = 30.0
"""Seconds for which an operation may wait for news before it answers that there is none."""

Operation = Callable[..., Awaitable[object]]
Opening = AbstractAsyncContextManager[Stream]

ASKER: ContextVar[bytes] = ContextVar("netmesh asker")
"""Inside an operation: the entity that asked. Over the control socket it is the node's own."""


class Request(msgspec.Struct):
    operation: str
    arguments: dict[str, Any] = {}
    node: str | None = None
    """The id or name of the node that should answer, if not the one that is asked."""


class _Offered(NamedTuple):
    operation: Operation
    signature: inspect.Signature
    to_members: bool


class Exchange:
    def __init__(self, owner: bytes) -> None:
        self.owner = owner
        self.operators: frozenset[bytes] = frozenset()
        """Of the mesh. A node's own identity may ask it anything too."""
        self.route: Callable[[Request], Opening | None] = lambda _: None
        """The way to the node that should answer, or None if this one should."""
        self.on_refusal: Callable[[bytes, str, NetMeshError], None] = lambda *_: None
        self._offered: dict[str, _Offered] = {}

    def offer(self, name: str, operation: Operation, *, to_members: bool = False) -> None:
        """Its arguments are checked against its annotations. It returns JSON data or structs."""
        signature = inspect.signature(operation, eval_str=True)
        self._offered[name] = _Offered(operation, signature, to_members)

    def serve(self, gate: Gate) -> None:
        # Open to members, since a refusal must be explained and audited.
        gate.serve_stream(SERVICE, self._attend, access=Access.PUBLIC)

    async def perform(self, request: Request, asker: bytes) -> Any:
        offered = self._offered.get(request.operation)
        is_open = offered and offered.to_members and request.node is None
        if not (is_open or asker == self.owner or asker in self.operators):
            self.on_refusal(asker, request.operation, refusal := not_an_operator(asker.hex()))
            raise refusal
        if onward := self.route(request):
            return await ask(onward, request)
        if offered is None:
            node = ids.format_id(ids.node_id(self.owner))
            raise SdkError(f"the node {node} does not offer {request.operation[:60]!r}")
        asked = ASKER.set(asker)
        try:
            return msgspec.to_builtins(
                await offered.operation(**_checked(offered.signature, request)), str_keys=True
            )
        finally:
            ASKER.reset(asked)

    async def _attend(self, stream: Stream) -> None:
        async def work() -> object:
            try:
                request = msgspec.json.decode(item[:MAX_REQUEST], type=Request)
            except (msgspec.DecodeError, UnicodeError, RecursionError):
                raise UsageError("the request is malformed or too large") from None
            return await self.perform(request, current_caller().entity_id)

        item = await anext(stream, b"")
        await stream.send(msgspec.json.encode(await answer_of(work())))


async def ask(opening: Opening, request: Request) -> Any:
    """The result of an operation at the far end of a stream to `SERVICE`."""
    try:
        async with opening as stream:
            await stream.send(msgspec.json.encode(request))
            item = await anext(stream, b"")
    except RpcError as error:
        if error.status in (Status.NOT_FOUND, Status.DENIED):  # `up` opens it to every member.
            raise ConnectError("the node is still starting, or is not `net-mesh up`") from None
        failure = ConnectError(f"the node did not answer: {error.message}")
        failure.exit_code = error.exit_code
        raise failure from None
    try:
        return result_of(msgspec.json.decode(item, type=dict))
    except (msgspec.DecodeError, ValueError, KeyError, RecursionError):
        raise SdkError("the node's answer is malformed") from None


def _checked(signature: inspect.Signature, request: Request) -> dict[str, Any]:
    try:
        signature.bind(**request.arguments)
        return {
            name: msgspec.convert(value, signature.parameters[name].annotation, str_keys=True)
            for name, value in request.arguments.items()
        }
    except (TypeError, msgspec.ValidationError) as error:
        raise UsageError(f"the arguments of {request.operation} are wrong: {error}") from None
