"""The ways to reach a provider's tools, and the record of each call."""

import asyncio
import json
import random
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

from loadtests.soak import VAULT, WRITE, records
from loadtests.soak.records import Call, Outcome
from netmesh import Mesh, RpcError, Status

Send = Callable[[dict[str, str]], Awaitable[Any]]

_PADDING, _WEIGHTS = (0, 3_000, 200_000), (80, 18, 2)
"""A datagram, a record of several, and a message of several records."""
_ERROR_LENGTH = 200
_VISITOR_PATIENCE = 5.0


async def recorded(caller: str, route: str, send: Send) -> Outcome:
    id, began = f"{caller}/{secrets.token_hex(8)}", time.time()
    [size] = random.choices(_PADDING, _WEIGHTS)
    outcome, error = Outcome.UNKNOWN, "cancelled"
    try:
        reply = await send({"id": id, "padding": "." * size})
        outcome, error = Outcome.ACKNOWLEDGED if reply == {"id": id} else Outcome.WRONG_REPLY, ""
    except Exception as failure:
        outcome, error = _outcome_of(failure), f"{type(failure).__name__}: {failure}"
    finally:
        records.append(Call(id, route, began, time.time(), outcome, error[:_ERROR_LENGTH]))
    return outcome


def _outcome_of(failure: Exception) -> Outcome:
    if not isinstance(failure, RpcError):  # An MCP host has only words to go by.
        return Outcome.NOT_RUN if "The tool did not run." in str(failure) else Outcome.UNKNOWN
    if failure.may_have_run:
        return Outcome.UNKNOWN
    return Outcome.DENIED if failure.status == Status.DENIED else Outcome.NOT_RUN


def write(mesh: Mesh, provider: str) -> Send:
    return lambda arguments: mesh.call(f"{provider}/{WRITE}", arguments)


def try_the_vault(mesh: Mesh, provider: str) -> Send:
    """By its service's name: a caller that goes by the catalogue would never ask."""

    async def send(arguments: dict[str, str]) -> Any:
        request = {"arguments": arguments} if provider == "provider" else arguments
        peer = await mesh.find(provider)
        reply = await peer.call(f"tool/{provider}/{VAULT}", json.dumps(request).encode())
        return (result := json.loads(reply)).get("structuredContent", result)

    return send


class Visitor:
    """Writes as whichever device `link` leads to, and goes on trying once that is evicted."""

    def __init__(self, link: Path, provider: str) -> None:
        self._link = link
        self._provider = provider
        self._exits = AsyncExitStack()
        self._opened: tuple[Path, Mesh] | None = None

    async def call(self, route: str) -> Outcome | None:
        if not self._link.exists():
            return None
        directory = self._link.resolve()

        async def send(arguments: dict[str, str]) -> Any:
            mesh = await self._mesh_of(directory)
            async with asyncio.timeout(_VISITOR_PATIENCE):
                return await write(mesh, self._provider)(arguments)

        return await recorded(directory.name, route, send)

    async def _mesh_of(self, directory: Path) -> Mesh:
        if self._opened is None or self._opened[0] != directory:
            self._opened = None
            await self._exits.aclose()
            self._opened = directory, await self._exits.enter_async_context(Mesh.joined(directory))
        return self._opened[1]
