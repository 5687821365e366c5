"""The tools that a host is offered: the five meta-tools, then one for each approved pin.

Whatever goes wrong in a tool becomes a result with `isError`, which the model gets to read.
"""

import logging
import shlex
from collections.abc import Callable

import msgspec

from netmesh.base import paths
from netmesh.base.cap_id import CapId
from netmesh.base.errors import NetMeshError, UsageError
from netmesh.contracts.arguments import argument_problem
from netmesh.contracts.tool import JsonObject, Tool
from netmesh.mcp import jsonrpc, meta_tools
from netmesh.mcp.client import Client, description, search_row
from netmesh.mcp.consent import Consent
from netmesh.mcp.definitions import to_definition
from netmesh.mcp.jsonrpc import Fields
from netmesh.mcp.meta_tools import META_TOOLS
from netmesh.mcp.payloads import data_result, text_result
from netmesh.store.pins import APPROVED

log = logging.getLogger(__name__)

PIN_POLL = 1.0
"""Seconds between looks at the pin file, for the sake of notifications only."""
_PROBLEMS_SHOWN = 5
_TEXT = msgspec.json.Decoder(str)


class Toolbox:
    def __init__(self, client: Client, consent: Consent) -> None:
        self._client = client
        self._view = client.view
        self._consent = consent
        self._pin_fault: str | None = None

    async def definitions(self) -> list[JsonObject]:
        if any(cap_id not in self._view.capabilities for cap_id in self._pins().values()):
            await self._view.settle()
        pinned = (to_definition(tool, name, cap_id) for name, cap_id, tool in self._pinned_tools())
        return [*META_TOOLS.values(), *pinned]

    async def watch(self, on_change: Callable[[], None]) -> None:
        """Report each change to `definitions`, whether a pin or a provider made it."""
        listed = self._pinned_tools()
        while True:
            await self._view.changed(PIN_POLL)
            if (current := self._pinned_tools()) != listed:
                listed = current
                on_change()

    async def call(self, name: str, arguments: Fields) -> Fields:
        try:
            if name in META_TOOLS:
                return await self._call_meta_tool(name, arguments)
            if cap_id := self._consent.pinned().get(name):
                return await self._client.call(cap_id, arguments, self._require_consent)
            raise UsageError(
                f"there is no tool {name[:100]!r}, so nothing ran. If it was pinned, the pin is "
                f"gone; {meta_tools.SEARCH} shows what is available."
            )
        except (NetMeshError, OSError) as error:
            return text_result(str(error), error=True)

    async def _call_meta_tool(self, name: str, arguments: Fields) -> Fields:
        _check_meta_arguments(name, arguments)
        if name == meta_tools.SEARCH:
            return await self._search(jsonrpc.decode(arguments["query"], _TEXT))
        if name == meta_tools.LIST_PINNED:
            return data_result({"pinned": list(self._consent.pinned().values())})
        cap_id = jsonrpc.decode(arguments["cap_id"], _TEXT)
        if cap_id not in self._view.capabilities:
            cap_id = str(CapId.parse(cap_id))
        if name == meta_tools.INVOKE:
            inner = jsonrpc.decode(arguments.get("arguments", jsonrpc.EMPTY), jsonrpc.FIELDS)
            return await self._client.call(cap_id, inner, self._require_consent)
        if name == meta_tools.DESCRIBE:
            return data_result(self._with_consent(description(await self._client.find(cap_id))))
        return await self._request_pin(cap_id)

    async def _search(self, query: str) -> Fields:
        if found := await self._view.search(query):
            return data_result({"capabilities": [self._with_consent(search_row(c)) for c in found]})
        problems = map(str, self._client.problems()[:_PROBLEMS_SHOWN])
        return text_result("\n".join([f"No capability matches {query[:100]!r}.", *problems]))

    async def _request_pin(self, cap_id: str) -> Fields:
        if await self._consent.request(CapId.parse(cap_id)) == APPROVED:
            return text_result(f"{cap_id} is approved already.")
        return text_result(
            f"A pin for {cap_id} is pending. Only the user can approve it, "
            f"by running: {self._approve_command(cap_id)}"
        )

    def _require_consent(self, cap_id: str) -> None:
        if not self._consent.allows(cap_id):
            raise NetMeshError(
                f"this needs the user's approval, given with `{self._approve_command(cap_id)}`"
            )

    def _approve_command(self, cap_id: str) -> str:
        store = self._consent.pins.path
        option = [] if store == paths.pin_store() else ["--pin-store", str(store.absolute())]
        words = [*option, "--", cap_id] if cap_id.startswith("-") else [cap_id, *option]
        return shlex.join(["net-mesh", "mcp", "pin", "approve", *words])

    def _with_consent(self, row: JsonObject) -> JsonObject:
        return row | {"requires_approval": not self._consent.allows(row["cap_id"])}

    def _pinned_tools(self) -> list[tuple[str, str, Tool]]:
        known = self._view.capabilities
        return [(name, key, known[key].tool) for name, key in self._pins().items() if key in known]

    def _pins(self) -> dict[str, str]:
        """An unreadable pin file approves nothing, and leaves the meta-tools to report why."""
        try:
            pins, fault = dict(self._consent.pinned()), None
        except (NetMeshError, OSError) as error:
            pins, fault = {}, str(error)
        if fault and fault != self._pin_fault:
            log.warning("no pin counts until this is mended: %s", fault)
        self._pin_fault = fault
        return pins


def _check_meta_arguments(name: str, arguments: Fields) -> None:
    schema = META_TOOLS[name]["inputSchema"]
    problem = argument_problem(schema, arguments)
    for key in arguments:
        if key not in schema["properties"]:
            problem = f"{key[:100]!r} is not one of its own"
    if problem:
        raise UsageError(f"{name}: the argument {problem}. Nothing ran.")
