"""The tools that a host is offered: the five meta-tools, then one for each approved pin.

Whatever goes wrong in a tool becomes a result with `isError`, which the model gets to read.
"""

import logging
import shlex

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
from netmesh.mcp.failover import Failover
from netmesh.mcp.jsonrpc import Fields
from netmesh.mcp.meta_tools import META_TOOLS
from netmesh.mcp.payloads import data_result, text_result
from netmesh.services.catalog_index import Capability
from netmesh.store.pins import APPROVED

log = logging.getLogger(__name__)

_PROBLEMS_SHOWN = 5
_LONGEST_SUMMARY = 2000
_TEXT = msgspec.json.Decoder(str)
_NUMBER = msgspec.json.Decoder(float)


class Toolbox:
    def __init__(
        self, client: Client, consent: Consent, *, verbatim: bool = False, failover: bool = False
    ) -> None:
        self._failover = Failover(client, consent) if failover else None
        self._invoke = (self._failover or client).call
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
        capability = self._listed([pin])[0] if pin else None
        return capability.tool.input_schema if capability else {}

    async def call(self, name: str, arguments: Fields, listener: Listener | None = None) -> Fields:
        try:
            if name == meta_tools.INVOKE:
                cap_id, inner = self._invocation(arguments)
                return await self._invoke(cap_id, inner, self._require_consent, listener)
            if name in META_TOOLS:
                return await self._call_meta_tool(name, arguments)
            if pin := self._consent.pinned().get(name):
                return await self._invoke(pin.target, arguments, self._require_consent, listener)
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
            return await self._search(arguments)
        if name == meta_tools.LIST_PINNED:
            return data_result({"pinned": [pin.cap_id for pin in self._consent.pinned().values()]})
        cap_id = str(CapId.parse(jsonrpc.decode(arguments["cap_id"], _TEXT)))
        if name == meta_tools.DESCRIBE:
            found = await self._client.find(cap_id)
            self._consent.bind(self._view)
            needs_approval = not self._consent.allows(found)
            return data_result(description(found) | {"requires_approval": needs_approval})
        return await self._request_pin(cap_id)

    async def _search(self, arguments: Fields) -> Fields:
        query = jsonrpc.decode(arguments["query"], _TEXT)
        limit = int(jsonrpc.decode(arguments.get("limit", b"%d" % meta_tools.PAGE), _NUMBER))
        offset = int(jsonrpc.decode(arguments.get("offset", b"0"), _NUMBER))
        if not 1 <= limit <= meta_tools.LARGEST_PAGE or offset < 0:
            raise UsageError(
                f"'limit' is from 1 to {meta_tools.LARGEST_PAGE}, and 'offset' is not negative"
            )
        await self._view.gather()
        merged = self._failover.leaders() if self._failover else None
        page, total = self._view.ranked(query, offset, limit, merged)
        if total:
            self._consent.bind(self._view)
            result: JsonObject = {"capabilities": [self._row(each) for each in page]}
            if len(page) < total:
                result["total"] = total
            if offset + limit < total:
                result["next_offset"] = offset + limit
            return data_result(result)
        problems = map(str, self._client.problems()[:_PROBLEMS_SHOWN])
        return text_result("\n".join([f"No capability matches {query[:100]!r}.", *problems]))

    def _row(self, capability: Capability) -> JsonObject:
        """Equivalent tools share a row, whose id is that of the first with consent."""
        group = self._failover.listed_with(capability) if self._failover else [capability]
        allowed = next(filter(self._consent.allows, group), None)
        row = search_row(allowed or capability)
        row["requires_approval"] = allowed is None
        row["providers"] = list(dict.fromkeys(each.peer.contact.node_id for each in group))
        if len(row["description"] or "") > _LONGEST_SUMMARY:
            row["description"] = row["description"][:_LONGEST_SUMMARY] + "..."
        return row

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
        # A second pin, under another id, would offer a change for approval without showing it.
        is_pinned = capability and any(
            pin.key == capability.key for pin in self._consent.pinned().values()
        )
        if not is_pinned and await self._consent.request(wanted, capability) != APPROVED:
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
            if self._consent.allows(capability):
                return
        except (NetMeshError, OSError):
            pass  # Consent for this run may yet cover it. If not, the error is raised again.
        self._consent.bind(self._view)
        if self._consent.allows(capability):
            return
        cap_id = capability.cap_id
        advice = f"given with `{self._pin_command('approve', cap_id)}`"
        if outdated := self._consent.outdated(capability):
            pin_id, parts = outdated
            advice = (
                f"because it has changed since it was approved ({', '.join(parts)}). The user can "
                + (f"see how with `{self._pin_command('list')}`, and " if pin_id else "")
                + f"accept that with `{self._pin_command('approve', pin_id or cap_id)}`"
            )
        elif any(pin.cap_id == cap_id and pin.key for pin in self._consent.pinned().values()):
            advice = (
                "because its pin was given to another provider's key or another server. The user "
                f"can run `{self._pin_command('reject', cap_id)}`, and then approve it again"
            )
        raise NetMeshError(f"this needs the user's approval, {advice}")

    def _pin_command(self, verb: str, cap_id: str = "") -> str:
        store = self._consent.pins.path
        option = [] if store == paths.pin_store() else ["--pin-store", str(store.absolute())]
        home = self._consent.home
        if verb == "approve" and home and home.directory != paths.state_dir("default"):
            option += ["--joined", str(home.directory)]
        words = [*option, "--", cap_id] if cap_id.startswith("-") else [cap_id, *option]
        return shlex.join(["net-mesh", "mcp", "pin", verb, *filter(None, words)])

    def _pinned(self) -> list[tuple[str, str, Tool]]:
        self._consent.bind(self._view)
        pins = self._pins()
        listed = zip(pins.items(), self._listed(list(pins.values())), strict=True)
        return [(name, pin.cap_id, each.tool) for (name, pin), each in listed if each]

    def _listed(self, pins: list[Approval]) -> list[Capability | None]:
        """Each pin's tool or a stand-in for it. A changed one is hidden from the model."""
        held = (self._view.held(pin.key) for pin in pins if pin.key)
        found = {each.key: each for each in self._consent.among(held)}
        if self._failover:
            for key in {pin.key for pin in pins if pin.key} - found.keys():
                if stand_ins := self._failover.stand_ins(key):
                    found[key] = stand_ins[0]
        return [found.get(pin.key) if pin.key else None for pin in pins]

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
