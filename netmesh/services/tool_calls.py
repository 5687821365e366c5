"""Calling any tool with Python values, whether a function or an MCP server is behind it."""

import functools
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from typing import Any, TypeVar

import msgspec
from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import PydanticSerializationError, from_json, to_json

from netmesh.base.errors import UsageError
from netmesh.contracts.signature import faults_of
from netmesh.contracts.tool import MCP_BRIDGE, NATIVE, ContractError
from netmesh.rpc.errors import RpcError
from netmesh.services.catalog_index import Capability
from netmesh.services.permits import Petition, permitted
from netmesh.wire.status import Status

T = TypeVar("T")


class _McpResult(msgspec.Struct, rename="camel"):
    content: list[dict[str, Any]] = []
    structured_content: msgspec.Raw = msgspec.Raw()
    is_error: bool | None = False


class Tools:
    """A tool is named by its id, or as `SERVER/TOOL`. A call is made at most once.

    `arguments` is a mapping, a pydantic model or a dataclass.
    """

    def __init__(
        self,
        peek: Callable[[str], Capability | None],
        find: Callable[[str, bool], Awaitable[Capability]],
        petition: Petition | None = None,
    ) -> None:
        """`find` is told whether a stream is wanted. `peek` answers if it can without waiting."""
        self._at_hand = peek
        self._find = find
        self._petition = petition

    def call(
        self, tool: str, arguments: object = None, *, timeout: float | None = None
    ) -> Coroutine[Any, Any, Any]:
        """The result as JSON values. An MCP tool's is its structured content, if it has any."""
        return self._call(tool, arguments, from_json, timeout)

    def call_typed(
        self, tool: str, arguments: object, response: type[T], *, timeout: float | None = None
    ) -> Coroutine[Any, Any, T]:
        """The result, checked against a model or any other type that pydantic knows."""
        return self._call(tool, arguments, parser_of(response), timeout)

    async def stream(
        self, tool: str, arguments: object = None, item: Any = Any, *, timeout: float | None = None
    ) -> AsyncIterator[Any]:
        """Yield the items of a generator tool. Closing the iterator stops the generator."""
        capability = self._at_hand(tool) or await self._find(tool, True)
        if not capability.tool.streaming:
            raise UsageError(f"{tool} is not a stream; use call()")
        parse, request = parser_of(item), encode_arguments(arguments)
        if capability.tool.governed:
            request, timeout = await permitted(self._petition, capability, request, timeout)
        async with capability.peer.stream(capability.tool.service, timeout=timeout) as stream:
            await stream.send(request)
            async for each in stream:
                yield parsed(parse, each, tool)

    async def _call(
        self, tool: str, arguments: object, parse: Callable[[bytes], T], timeout: float | None
    ) -> T:
        capability = self._at_hand(tool) or await self._find(tool, False)
        described, peer = capability.tool, capability.peer
        request = encode_arguments(arguments)
        if described.streaming:
            raise UsageError(f"{tool} is a stream; use stream()")
        if is_bridged := described.compat_tier == MCP_BRIDGE:
            request = b'{"arguments":%b}' % request
        elif described.compat_tier != NATIVE:
            raise ContractError(f"this version cannot call {described.compat_tier} tools")
        if described.governed:
            request, timeout = await permitted(self._petition, capability, request, timeout)
        reply = await peer.call(described.service, request, timeout=timeout)
        if is_bridged:
            reply = _value_of(reply, tool)
        try:
            return parse(reply)
        except ValueError as error:
            raise _misfit(tool, error) from None


def encode_arguments(arguments: object) -> bytes:
    try:
        return b"{}" if arguments is None else _writer_of(type(arguments))(arguments, by_alias=True)
    except PydanticSerializationError as error:
        raise UsageError(f"the arguments cannot be written as JSON: {error}") from None


def _new_writer(kind: type) -> Callable[..., bytes]:
    """A model's own serializer is quicker than having `to_json` find it each time."""
    return kind.__pydantic_serializer__.to_json if issubclass(kind, BaseModel) else to_json


_writer_of: Callable[[type], Callable[..., bytes]] = functools.lru_cache(1024)(_new_writer)


def _new_parser(kind: Any) -> Callable[[bytes], Any]:
    return TypeAdapter[Any](kind).validator.validate_json


parser_of: Callable[[Any], Callable[[bytes], Any]] = functools.lru_cache(1024)(_new_parser)


def parsed(parse: Callable[[bytes], T], reply: bytes, tool: str) -> T:
    try:
        return parse(reply)
    except ValueError as error:
        raise _misfit(tool, error) from None


def _misfit(tool: str, error: ValueError) -> RpcError:
    reason = faults_of(error) if isinstance(error, ValidationError) else error
    return RpcError(Status.INTERNAL, f"the result of {tool} does not fit: {reason}")


_read_result = msgspec.json.Decoder(_McpResult).decode


def _value_of(reply: bytes, tool: str) -> bytes:
    result = parsed(_read_result, reply, tool)
    if result.is_error:
        said = [str(block["text"]) for block in result.content if "text" in block]
        raise RpcError(Status.HANDLER_ERROR, "\n".join(said) or f"{tool} reported an error")
    return bytes(result.structured_content) or reply
