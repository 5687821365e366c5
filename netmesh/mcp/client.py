"""Finding, describing and calling capabilities, for hosts and for the command line alike.

A call is made at most once, and every failure says whether the tool may have run.
"""

from collections.abc import Callable
from typing import cast

import msgspec
from msgspec import Raw

from netmesh.base.cap_id import ToolKey
from netmesh.base.errors import ExitCode, NetMeshError, SdkError, UsageError
from netmesh.base.ids import format_id
from netmesh.base.limits import RECONNECT_TIMEOUT
from netmesh.contracts.arguments import argument_problem
from netmesh.contracts.tool import MCP_BRIDGE, MCP_PROMPT, MCP_RESOURCES, NATIVE, JsonObject
from netmesh.contracts.validation import ArgumentCheck
from netmesh.mcp import jsonrpc, native_calls, payloads
from netmesh.mcp.callbacks import Callbacks, Listener
from netmesh.mcp.forwarder import Forwarder
from netmesh.mcp.jsonrpc import Fields, JsonRpcError, Malformed
from netmesh.rpc.errors import RpcError
from netmesh.services.catalog_index import Capability
from netmesh.services.catalog_view import CatalogView
from netmesh.services.permits import NoPermit, Petition, permitted
from netmesh.wire.status import DENIALS, Status

_CHECKS_KEPT = 1024
_OWN_FAULTS = (Status.BAD_REQUEST, Status.TOO_LARGE)
_encode = msgspec.json.Encoder().encode


class CapabilityError(NetMeshError):
    def __init__(self, message: str, exit_code: ExitCode) -> None:
        super().__init__(message)
        self.exit_code = exit_code


class NotTaken(CapabilityError):
    """The provider never got the call, or refused it. Another might take it."""


class Client:
    def __init__(
        self,
        view: CatalogView,
        origin_hash: int | None,
        callbacks: Callbacks | None = None,
        forwarder: Forwarder | None = None,
        petition: Petition | None = None,
    ) -> None:
        """`origin_hash` is our own, for the advice in a denial. A temporary identity has none."""
        self.view = view
        self._callbacks = callbacks
        self._forwarder = forwarder
        self._petition = petition
        self._checks: dict[ToolKey, ArgumentCheck] = {}
        self._advice = (
            "This run has a temporary identity; pass `--identity` with one that it admits"
            if origin_hash is None
            else "No pin can change that; its operator can admit this identity with "
            f"`--allow {format_id(origin_hash)}`"
        )

    async def find(self, cap_id: str) -> Capability:
        try:
            return await self.view.find(cap_id)
        except NetMeshError as error:
            raise self.explain(cap_id, error) from None

    async def call(
        self,
        cap_id: str,
        arguments: Fields,
        require_consent: Callable[[Capability], None],
        listener: Listener | None = None,
        capability: Capability | None = None,
        patience: float = RECONNECT_TIMEOUT,
    ) -> Fields:
        """Return the tool's result. `require_consent` raises to stop the call unsent.

        A `capability` takes the place of the one that the id means.
        """
        sent = False
        try:
            if capability is None:
                capability = self.view.resolved.get(cap_id) or await self.view.find(cap_id)
            tool = capability.tool
            if tool.compat_tier not in (MCP_BRIDGE, NATIVE, MCP_PROMPT, MCP_RESOURCES):
                raise SdkError(f"this version cannot call tools of the kind {tool.compat_tier}")
            try:
                require_consent(capability)
            except NetMeshError:  # Without consent, nothing in a stranger's schema is run.
                if problem := argument_problem(tool.input_schema, arguments):
                    raise UsageError(f"the argument {problem}") from None
                raise
            check = self._checks.get(capability.key)
            if check is None or check.schema is not tool.input_schema:
                check = self._renew_check(capability)
            if problem := check.problem(arguments):
                raise UsageError(f"the argument {problem}")
            sent = True
            if tool.compat_tier == MCP_BRIDGE:
                reply = await self._send(capability, "", arguments, listener, patience)
                return payloads.decode_reply(reply)
            if tool.compat_tier == NATIVE:
                return await native_calls.call(capability, arguments, patience, self._petition)
            if tool.compat_tier == MCP_PROMPT:
                arguments = {"arguments": Raw(_encode(arguments))}
            return payloads.data_result(await self._fetch(capability, "", arguments, listener))
        except JsonRpcError as error:
            return payloads.text_result(f"{cap_id}: {error.message}", error=True)
        except Malformed as error:
            raise SdkError(f"{cap_id}: its result is unusable: {error}. The tool ran.") from None
        except NetMeshError as error:
            unsure = sent and (not isinstance(error, RpcError) or error.may_have_run)
            outcome = "may have run, and was not called again" if unsure else "did not run"
            failure = self.explain(cap_id, error, f". The tool {outcome}.")
            if isinstance(error, RpcError) and not unsure and error.status not in _OWN_FAULTS:
                failure = NotTaken(str(failure), failure.exit_code)
            raise failure from None

    def _renew_check(self, capability: Capability) -> ArgumentCheck:
        schema, check = capability.tool.input_schema, self._checks.pop(capability.key, None)
        if check is None or _encode(check.schema) != _encode(schema):
            check = ArgumentCheck(schema)
        if len(self._checks) >= _CHECKS_KEPT:
            del self._checks[next(iter(self._checks))]
        check.schema, self._checks[capability.key] = schema, check
        return check

    async def request(
        self, capability: Capability, method: str, params: Fields, listener: Listener | None
    ) -> Fields:
        """Ask about a prompt or resources that have consent. A server's error is passed on."""
        try:
            return await self._fetch(capability, method, params, listener)
        except (RpcError, Malformed) as error:
            raise self.explain(capability.cap_id, error) from None

    async def _fetch(
        self, capability: Capability, method: str, params: Fields, listener: Listener | None
    ) -> Fields:
        reply = await self._send(capability, method, params, listener)
        outcome = jsonrpc.decode(reply, payloads.OUTCOME)
        if outcome.error:
            raise jsonrpc.relayed(outcome.error)
        return payloads.without_era(outcome.result or {})

    async def _send(
        self,
        capability: Capability,
        method: str,
        arguments: Fields,
        listener: Listener | None,
        patience: float = RECONNECT_TIMEOUT,
    ) -> bytes:
        """Every request to a bridged server leaves through here."""
        request = listener.request_to(capability) if listener else payloads.Request()
        request.method, request.arguments = method, cast(Raw, arguments)  # It encodes the same.
        if capability.tool.tags and self._forwarder:
            request.headers = await self._forwarder.headers_for(capability)
        if listener and self._callbacks:
            request.ticket = next(self._callbacks.tickets)
            self._callbacks.open[request.ticket] = (capability, listener)
        try:
            data = _encode(request)
            if capability.tool.governed:
                data, _ = await permitted(self._petition, capability, data)
            return await capability.peer.call(capability.tool.service, data, patience=patience)
        finally:
            if listener and self._callbacks:
                del self._callbacks.open[request.ticket]

    def explain(self, subject: str, error: NetMeshError, ending: str = "") -> CapabilityError:
        reason = str(error)
        if isinstance(error, NoPermit):
            reason = error.message
        elif isinstance(error, RpcError):
            reason = error.message
            if error.status == Status.NOT_FOUND:
                reason = "the provider does not serve this"
            elif error.status in DENIALS:
                reason = f"denied by the provider. {self._advice}"
            elif error.status == Status.UNAUTHORIZED:
                reason = f"the provider does not accept this node's membership: {reason}"
            elif error.status == Status.UNREACHABLE:
                reason = f"the provider is unreachable: {reason}"
        return CapabilityError(f"{subject}: {reason.rstrip('.')}{ending}", error.exit_code)

    def problems(self) -> list[NetMeshError]:
        """Why a search may have missed something."""
        found = self.view.problems()
        problems: list[NetMeshError] = [
            self.explain(f"provider {node_id}", found[node_id]) for node_id in sorted(found)
        ]
        try:
            self.view.require_directory()
        except NetMeshError as error:
            problems.insert(0, error)
        return problems


def search_row(capability: Capability) -> JsonObject:
    return _summary(capability) | {"providers": [capability.peer.contact.node_id]}


def description(capability: Capability) -> JsonObject:
    tool = capability.tool
    return _summary(capability) | {
        "input_schema": tool.input_schema,
        "output_schema": tool.output_schema,
        "substitutability": tool.substitutability,
        "version": tool.version,
        **({"governed": True} if tool.governed else {}),
    }


def provider_names(capability: Capability) -> JsonObject:
    return {"service": capability.key.server, "member": capability.member or None}


def _summary(capability: Capability) -> JsonObject:
    """A direct target's has exactly the keys that the Rust `net-mesh` gives a host."""
    tool = capability.tool
    return {
        "cap_id": capability.cap_id,
        "compat_tier": tool.compat_tier,
        "credential_status": tool.credential_status,
        "description": tool.description,
        "name": tool.name,
        **({} if capability.member is None else provider_names(capability)),
    }
