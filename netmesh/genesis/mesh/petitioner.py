"""The caller's side of a governed call: asking the authority for a decision. It blocks."""

import json
from typing import Any

import msgspec

from netmesh.base.errors import CredentialError, NetMeshError
from netmesh.base.text import printable
from netmesh.genesis.client import AuthorityClient, AuthorityRefused, Json
from netmesh.genesis.mesh.permit import Call, Permit, describe_call
from netmesh.genesis.mesh.signer import Signer
from netmesh.services.catalog_index import Capability
from netmesh.services.permits import NoPermit
from netmesh.store.authority_dir import GenesisEnrollment
from netmesh.wire.status import Status

_STATUSES = {401: Status.DENIED, 403: Status.DENIED, 429: Status.BACKPRESSURE}


def attestations_in(state: Any) -> list[Json]:
    """Those of a reply of `/node/state`."""
    return [each["attestation"] for each in state["attestations"]]


def capabilities_of(attestation: Json) -> list[str]:
    listed = attestation["claims"].get("capabilities")
    return listed if isinstance(listed, list) else []


class Petitioner:
    def __init__(self, signer: Signer) -> None:
        self._signer = signer
        self._attestations: list[Json] = []

    def permit(
        self,
        client: AuthorityClient,
        enrollment: GenesisEnrollment,
        capability: Capability,
        request: bytes,
    ) -> bytes:
        """Raises NoPermit."""

        def ask(path: str, body: Json) -> Any:
            return self._signer.ask(client, enrollment, path, body).require()

        try:
            call = describe_call(capability.tool, capability.key.entity_id, request)
            attestation, answer = self._choose(call), None
            if attestation:
                answer = ask("/node/boundary/evaluate", _question(call, attestation))
            if not (answer and answer["decision"]["authorized"]):  # It may have been replaced.
                self._attestations = attestations_in(ask("/node/state", {}))
                if (newer := self._choose(call)) and newer != attestation:
                    attestation = newer
                    answer = ask("/node/boundary/evaluate", _question(call, newer))
            if not (attestation and answer):
                reason = (
                    f"no attestation of {enrollment.sovereign_id} with this node's public key "
                    f"lists the capability {call.capability}; the authority's operator issues one"
                )
                raise NoPermit(Status.DENIED, reason)
            return _encode(answer, attestation, request)
        except NoPermit:
            raise
        except CredentialError as error:
            raise NoPermit(Status.BAD_REQUEST, error) from None
        except AuthorityRefused as error:
            raise NoPermit(_STATUSES.get(error.reply.status, Status.UNREACHABLE), error) from None
        except NetMeshError as error:
            raise NoPermit(Status.UNREACHABLE, f"no decision was obtained: {error}") from None
        except (LookupError, TypeError):
            raise NoPermit(Status.UNREACHABLE, "the authority's answer is malformed") from None

    def _choose(self, call: Call) -> Json | None:
        fitting = (
            each
            for each in self._attestations
            if each["subject_public_key"] == self._signer.public_key
            and call.capability in capabilities_of(each)
        )
        return max(fitting, key=lambda each: str(each["issued_at"]), default=None)


def _question(call: Call, attestation: Json) -> Json:
    return {
        "attestation_id": attestation["attestation_id"],
        "requested_capability": call.capability,
        "context": {"request_parameters": call.parameters, "attributes": call.attributes},
    }


def _encode(answer: Json, attestation: Json, request: bytes) -> bytes:
    decision = answer["decision"]
    if not decision["authorized"]:  # A denial has the same HTTP status.
        reason = printable(str(decision["denial_reason"])[:500])
        raise NoPermit(Status.DENIED, f"the authority denied the call: {reason}")
    inputs = {
        e["gate_name"]: e["inputs"] for e in answer["justification_proof"]["trace"]["entries"]
    }
    requested_at = inputs["attestation_validity"]["requested_at"]
    permit = Permit(
        json.dumps(decision).encode(), json.dumps(attestation).encode(), requested_at, request
    )
    return msgspec.msgpack.encode(permit)
