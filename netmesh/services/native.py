"""Python functions as tools: each is described in the catalogue, and checked before it runs."""

import asyncio
import contextlib
import hashlib
import inspect
import sys
import threading
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator
from functools import partial, reduce
from operator import or_
from pathlib import PurePath
from typing import Any

from pydantic import ValidationError

from netmesh.base.errors import UsageError
from netmesh.base.threads import Workers
from netmesh.contracts import names
from netmesh.contracts.functions import options_of
from netmesh.contracts.signature import Signature, faults_of
from netmesh.contracts.tool import NATIVE, ContractError, Tool, Traits, decode_tool, encode_tool
from netmesh.rpc.access import Access
from netmesh.rpc.errors import Refused
from netmesh.rpc.stream import Stream
from netmesh.services.attachment import Attachment
from netmesh.services.catalog import Catalog, Offer
from netmesh.services.protected import OrgCaller, Protection
from netmesh.wire.status import Status

Function = Callable[..., Any]

_END = object()


class TypedHandler:
    """A function behind the gate: `answer` for a plain one, `pour` for a generator."""

    def __init__(self, function: Function, workers: Workers, protection: Protection | None) -> None:
        self.signature = Signature(function, OrgCaller)
        if self.signature.context_name and not protection:
            raise UsageError(f"{function.__name__} takes an OrgCaller, so it needs serve_org")
        self._protection = protection if self.signature.context_name else None
        self._function, self._write = function, self.signature.write
        self._workers = workers
        self._is_async = inspect.iscoroutinefunction(function)
        self._is_async_generator = inspect.isasyncgenfunction(function)

    async def answer(self, request: bytes) -> bytes:
        arguments = self._arguments(request)
        if self._is_async:
            return self._write(await self._function(**arguments))
        result = await self._workers.run(partial(self._function, **arguments))
        # A plain decorator hides that the function under it is async.
        return self._write(await result if inspect.isawaitable(result) else result)

    async def pour(self, stream: Stream) -> None:
        start = partial(self._function, **self._arguments(await anext(stream, b"")))
        # A decorator's own code may block.
        items = start() if self._is_async_generator else await self._workers.run(start)
        async with contextlib.aclosing(
            items if inspect.isasyncgen(items) else _off_the_loop(iter(items), self._workers)
        ) as source:
            async for item in source:
                await stream.send(self._write(item))

    def _arguments(self, request: bytes) -> dict[str, Any]:
        try:
            arguments = self.signature.read(request)
        except ValidationError as error:
            raise Refused(Status.BAD_REQUEST, f"bad request: {faults_of(error)}") from None
        if self._protection and (name := self.signature.context_name):
            arguments[name] = self._protection.caller()
        return arguments


async def _off_the_loop(items: Iterator[Any], workers: Workers) -> AsyncGenerator[Any, None]:
    """All of a blocking generator runs on the workers, its `finally` blocks too."""
    turn, is_over = threading.Lock(), False

    def step() -> object:
        with turn:
            item = next(items, _END)
        if is_over:
            close()
        return item

    def close() -> None:
        # A step that is still running cannot be interrupted, and closes when it ends.
        if inspect.isgenerator(items) and turn.acquire(blocking=False):
            try:
                items.close()
            finally:
                turn.release()

    try:
        while (item := await workers.run(step)) is not _END:
            yield item
    except (GeneratorExit, asyncio.CancelledError):
        is_over = True
        workers.run(close)
        raise


class NativeTools:
    """The functions that one endpoint publishes, grouped under the names that it announces."""

    def __init__(self, catalog: Catalog, attachment: Attachment, workers: Workers) -> None:
        self._catalog = catalog
        self._attachment = attachment
        self._workers = workers
        self._servers: dict[str, dict[str, Offer]] = {}
        self._history = hashlib.blake2s(digest_size=7)

    def publish(
        self,
        functions: Iterable[Function],
        access: Access,
        server: str | None = None,
        traits: Traits | None = None,
        name: str | None = None,
        protection: Protection | None = None,
    ) -> list[Tool]:
        """All of them or none."""
        offers: dict[str, Offer] = {}
        for function in functions:
            handler = TypedHandler(function, self._workers, protection)
            tool = describe(function, handler.signature, server, traits or Traits(), name)
            if tool.governed and protection:
                raise UsageError(f"{tool.name} is governed, so serve it with serve_tool")
            if tool.service in offers or tool.tool_id in self._servers.get(tool.server, ()):
                raise UsageError(f"{tool.server} has two tools with the id {tool.tool_id!r}")
            offers[tool.service] = Offer(
                tool, handler.pour if tool.streaming else handler.answer, access
            )
        self._catalog.update(offers.values())
        tools = [offer.tool for offer in offers.values()]
        for offer in offers.values():
            self._servers.setdefault(offer.tool.server, {})[offer.tool.tool_id] = offer
        self._announce(tools)
        return tools

    def withdraw(self, tools: Iterable[Tool]) -> None:
        held = [each for each in tools if self._servers.get(each.server, {}).pop(each.tool_id, 0)]
        self._catalog.update(withdrawn=held)
        self._announce(held)

    def _announce(self, changed: list[Tool]) -> None:
        for tool in changed:
            self._history.update(encode_tool(tool))
        for server in {tool.server for tool in changed}:
            if policies := {offer.access for offer in self._servers[server].values()}:
                revision = int.from_bytes(self._history.digest())
                self._attachment.announce(server, reduce(or_, policies), revision)
            else:
                self._attachment.withdraw(server)


def describe(
    function: Function, signature: Signature, server: str | None, traits: Traits, name: str | None
) -> Tool:
    options = options_of(function)
    name = name or options.name or function.__name__
    tool = Tool(
        tool_id=names.tool_id(name),
        server=names.server_name(server or _module_name(function)),
        name=name,
        version=options.version,
        compat_tier=NATIVE,
        input_schema=signature.input_schema,
        output_schema=signature.output_schema,
        description=options.description or inspect.getdoc(function),
        credential_status=traits.credential_status,
        substitutability=traits.substitutability,
        streaming=signature.streams,
        stateless=options.stateless,
        estimated_time_ms=options.estimated_time_ms,
        tags=options.tags,
        governed=options.governed,
        disclosed=options.disclose,
    )
    if unknown := set(options.disclose) - signature.input_schema.get("properties", {}).keys():
        raise UsageError(f"{name} has no argument {min(unknown)!r} to disclose")
    try:
        return decode_tool(encode_tool(tool))  # as its consumers will
    except ContractError as error:
        raise UsageError(f"{name} cannot be a tool: {error}") from None


def _module_name(function: Function) -> str:
    module = function.__module__ or "tools"
    if module == "__main__":
        return PurePath(getattr(sys.modules[module], "__file__", None) or "tools").stem
    return module
