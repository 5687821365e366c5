"""What a governed call carries, and the check that its decision is for that very call. No I/O.

The core's verifier says only that the authority signed a decision: it accepts a signed denial,
and knows nothing of the call. So the provider rebuilds the context from the call that it got, and
requires the digest that the authority signed.
"""

import hashlib
from typing import Annotated, Any, NamedTuple

import msgspec
from genesis_mesh.models.context import BoundaryDecision, ContextRecord
from genesis_mesh.models.key_succession import NAKeyHistory
from genesis_mesh.models.sovereign import MembershipAttestation
from genesis_mesh.trust.context import verify_boundary_decision

from netmesh.base.errors import CredentialError
from netmesh.base.limits import KIB
from netmesh.contracts.tool import NATIVE, Tool
from netmesh.genesis import key_files
from netmesh.genesis.mesh import records
from netmesh.mcp import jsonrpc, payloads

_MAX_DISCLOSED = 8 * KIB
_Record = Annotated[bytes, msgspec.Meta(max_length=256 * KIB)]


class Permit(msgspec.Struct, array_like=True):
    """Sent as MessagePack, in the place of the request."""

    decision: _Record
    attestation: _Record
    requested_at: Annotated[str, msgspec.Meta(max_length=64)]
    """The authority chooses it, and it is part of the context."""
    request: bytes


class Call(NamedTuple):
    """All that a decision is bound to besides its caller."""

    capability: str
    parameters: dict[str, Any]
    attributes: dict[str, Any]


class Allowed(NamedTuple):
    decision: BoundaryDecision
    context: ContextRecord


def decode_permit(data: bytes) -> Permit:
    try:
        return msgspec.msgpack.decode(data, type=Permit)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise CredentialError("the tool is governed, and the call carries no decision") from None


def describe_call(tool: Tool, provider: bytes, request: bytes) -> Call:
    try:
        arguments = (
            request
            if tool.compat_tier == NATIVE
            else bytes(payloads.decode_request(request).arguments)
        )
    except jsonrpc.Malformed as error:
        raise CredentialError(f"the request is unusable: {error}") from None
    parameters: dict[str, Any] = {"arguments_sha256": hashlib.sha256(arguments).hexdigest()}
    if tool.disclosed:
        parameters["arguments"] = _disclose(tool.disclosed, arguments)
    attributes = {"provider_public_key": key_files.encode(provider)}
    return Call(f"{tool.server}/{tool.tool_id}", parameters, attributes)


def _disclose(names: tuple[str, ...], arguments: bytes) -> dict[str, Any]:
    """The tool must not read another value than the policy saw, whatever its parser."""
    if not isinstance(given := records.loads(arguments, "the arguments' text"), dict):
        raise CredentialError("the arguments are not an object")
    if {key.casefold() for key in given.keys() - names} & set(map(str.casefold, names)):
        raise CredentialError("an argument differs from a disclosed one only by case")
    shown = {name: given[name] for name in names if name in given}
    if len(msgspec.json.encode(shown)) > _MAX_DISCLOSED:
        raise CredentialError(f"the disclosed arguments exceed {_MAX_DISCLOSED // KIB} KiB")
    return shown


def check(permit: Permit, call: Call, caller: bytes, history: NAKeyHistory, now: float) -> Allowed:
    """Raise CredentialError unless the permit allows this caller this call now."""
    decision = records.parse(BoundaryDecision, records.loads(permit.decision, "the decision"))
    attestation = records.parse(
        MembershipAttestation, records.loads(permit.attestation, "the attestation")
    )
    verdict = verify_boundary_decision(
        decision, history, now=records.moment(now), expected_attestation=attestation
    )
    if not (verdict.accepted and verdict.authorized):
        raise CredentialError(f"the decision does not allow the call: {verdict.reason}")
    if attestation.subject_public_key != key_files.encode(caller):
        raise CredentialError("the decision is for another caller")
    fields = {
        "context_id": decision.context_id,
        "agreement_id": attestation.attestation_id,
        "attestation_id": attestation.attestation_id,
        "parent_kind": "attestation",
        "requester_sovereign_id": attestation.subject_id,
        "provider_sovereign_id": history.sovereign_id,
        "requested_capability": call.capability,
        "request_parameters": call.parameters,
        "attributes": call.attributes,
        "requested_at": permit.requested_at,
    }
    allowed = Allowed(decision, records.parse(ContextRecord, fields))
    if not is_bound(allowed):
        raise CredentialError("the decision is for another tool, provider or arguments")
    return allowed


def is_bound(allowed: Allowed) -> bool:
    binding = allowed.decision.policy_binding
    return binding is not None and binding.context_digest == allowed.context.digest()
