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
from netmesh.contracts.names import published_id
from netmesh.contracts.tool import MCP_PROMPT, MCP_RESOURCES, JsonObject, Tool
from netmesh.mcp import jsonrpc, meta_tools
from netmesh.mcp.callbacks import Listener
from netmesh.mcp.client import Client, description, search_row
from netmesh.mcp.consent import Approval, Consent
from netmesh.mcp.definitions import to_definition
from netmesh.mcp.jsonrpc import Fields
from netmesh.mcp.meta_tools import META_TOOLS
from netmesh.mcp.payloads import data_result, text_result
from netmesh.services.catalog_index import Capability
from netmesh.store.pins import APPROVED

log = logging.getLogger(__name__)

_PROBLEMS_SHOWN = 5
_TEXT = msgspec.json.Decoder(str)


class Toolbox:
    def __init__(self, client: Client, consent: Consent, *, verbatim: bool = False) -> None:
        self._verbatim = verbatim
        self._client = client
        self._view = client.view
        self._consent = consent
        self._pin_fault: str | None = None

    async def definitions(self, *, modern: bool = False) -> list[JsonObject]:
        if len(self._pinned()) < len(self._pins()):
            await self._view.settle(self._pinned)
        pinned = (
            to_definition(tool, name, cap_id, modern=modern, verbatim=self._verbatim)
            for name, cap_id, tool in self.pinned_tools()
        )
        return [*META_TOOLS.values(), *pinned]

    def pinned_tools(self) -> list[tuple[str, str, Tool]]:
        """The name, id and descriptor of each, as far as they are known now."""
        others = (MCP_PROMPT, MCP_RESOURCES)
        return [each for each in self._pinned() if each[2].compat_tier not in others]

    def input_schema(self, name: str) -> JsonObject:
        """Of a pinned tool, or else empty."""
        pin = self._pins().get(name)
        capability = self._view.held(pin.key) if pin and pin.key else None
        return capability.tool.input_schema if capability else {}

    async def call(self, name: str, arguments: Fields, listener: Listener | None = None) -> Fields:
        try:
            if name == meta_tools.INVOKE:
                cap_id, inner = self._invocation(arguments)
                return await self._client.call(cap_id, inner, self._require_consent, listener)
            if name in META_TOOLS:
                return await self._call_meta_tool(name, arguments)
            if pin := self._consent.pinned().get(name):
                return await self._client.call(
                    pin.target, arguments, self._require_consent, listener
                )
            raise UsageError(
                f"there is no tool {name[:100]!r}, so nothing ran. If it was pinned, the pin is "
                f"gone; {meta_tools.SEARCH} shows what is available."
            )
        except (NetMeshError, OSError) as error:
            return text_result(str(error), error=True)

    def _invocation(self, arguments: Fields) -> tuple[str, Fields]:
        """Decoding is the check. The schema is consulted only to word an error."""
        if len(arguments) != 2 or "arguments" not in arguments:
            _check_meta_arguments(meta_tools.INVOKE, arguments)
        try:
            cap_id = jsonrpc.decode(arguments.get("cap_id", b""), _TEXT)
            inner = jsonrpc.decode(arguments.get("arguments", jsonrpc.EMPTY), jsonrpc.FIELDS)
        except jsonrpc.Malformed:
            _check_meta_arguments(meta_tools.INVOKE, arguments)
            raise
        return cap_id if cap_id in self._view.resolved else str(CapId.parse(cap_id)), inner

    async def _call_meta_tool(self, name: str, arguments: Fields) -> Fields:
        _check_meta_arguments(name, arguments)
        if name == meta_tools.SEARCH:
            return await self._search(jsonrpc.decode(arguments["query"], _TEXT))
        if name == meta_tools.LIST_PINNED:
            return data_result({"pinned": [pin.cap_id for pin in self._consent.pinned().values()]})
        cap_id = str(CapId.parse(jsonrpc.decode(arguments["cap_id"], _TEXT)))
        if name == meta_tools.DESCRIBE:
            found = [await self._client.find(cap_id)]
            return data_result(self._with_consent(found, description)[0])
        return await self._request_pin(cap_id)

    async def _search(self, query: str) -> Fields:
        if found := await self._view.search(query):
            return data_result({"capabilities": self._with_consent(found, search_row)})
        problems = map(str, self._client.problems()[:_PROBLEMS_SHOWN])
        return text_result("\n".join([f"No capability matches {query[:100]!r}.", *problems]))

    async def _request_pin(self, cap_id: str) -> Fields:
        """A tool that is out of reach can be requested too, and is bound when first seen."""
        wanted, capability = published_id(CapId.parse(cap_id)), None
        try:
            capability = await self._view.find(cap_id)
            wanted = CapId.parse(capability.cap_id)
        except UsageError as error:
            raise self._client.explain(cap_id, error) from None
        except NetMeshError as error:
            log.debug("requesting a pin for a tool that is not in sight: %s", error)
        if await self._consent.request(wanted, capability) != APPROVED:
            return text_result(
                f"A pin for {wanted} is pending. Only the user can approve it, "
                f"by running: {self._pin_command('approve', str(wanted))}"
            )
        if capability:
            self._require_consent(capability)
        elif all(pin.cap_id != str(wanted) for pin in self._consent.pinned().values()):
            raise NetMeshError(f"the pin {wanted} was approved for another mesh")
        return text_result(f"{wanted} is approved already.")

    def _require_consent(self, capability: Capability) -> None:
        try:
            if self._consent.allows(capability.key):
                return
        except (NetMeshError, OSError):
            pass  # Consent for this run may yet cover it. If not, the error is raised again.
        self._consent.bind(self._view.peek)
        if self._consent.allows(capability.key):
            return
        cap_id = capability.cap_id
        advice = f"given with `{self._pin_command('approve', cap_id)}`"
        if any(pin.cap_id == cap_id and pin.key for pin in self._consent.pinned().values()):
            advice = (
                "because its pin was given to another provider's key or another server. The user "
                f"can run `{self._pin_command('reject', cap_id)}`, and then approve it again"
            )
        raise NetMeshError(f"this needs the user's approval, {advice}")

    def _pin_command(self, verb: str, cap_id: str) -> str:
        store = self._consent.pins.path
        option = [] if store == paths.pin_store() else ["--pin-store", str(store.absolute())]
        home = self._consent.home
        if verb == "approve" and home and home.directory != paths.state_dir("default"):
            option += ["--joined", str(home.directory)]
        words = [*option, "--", cap_id] if cap_id.startswith("-") else [cap_id, *option]
        return shlex.join(["net-mesh", "mcp", "pin", verb, *words])

    def _with_consent(
        self, capabilities: list[Capability], describe: Callable[[Capability], JsonObject]
    ) -> list[JsonObject]:
        self._consent.bind(self._view.peek)
        allows = self._consent.allows
        return [describe(c) | {"requires_approval": not allows(c.key)} for c in capabilities]

    def _pinned(self) -> list[tuple[str, str, Tool]]:
        self._consent.bind(self._view.peek)
        return [
            (name, pin.cap_id, capability.tool)
            for name, pin in self._pins().items()
            if pin.key and (capability := self._view.held(pin.key))
        ]

    def _pins(self) -> dict[str, Approval]:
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
