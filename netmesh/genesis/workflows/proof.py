"""A live proof that one authority accepts another's attestation, and refuses it once revoked."""

from datetime import UTC, datetime
from typing import Any

from genesis_mesh.workflows.proof import inspect_proof_bundle

from netmesh.genesis.server.config import DEFAULT
from netmesh.genesis.server.session import Authority, Call
from netmesh.genesis.server.tool import Json, Result
from netmesh.genesis.workflows import journal, treaties
from netmesh.genesis.workflows.federation import histories_of, recognition, trust_path
from netmesh.genesis.workflows.journal import Operation, OperationId
from netmesh.genesis.workflows.parties import AuthorityName, administered

_REASON = {"reason": "remote_sovereign_proof_revocation"}


def proof_remote(
    call: Call,
    operation_id: OperationId,
    issuer: AuthorityName,
    acceptor: AuthorityName = DEFAULT,
    role: str = "role:service:proof",
) -> Result:
    """Issues an attestation and a one-hour treaty, and revokes both, so no trust is left behind.

    The acceptor keeps the issuer's revocation feed.
    """
    parties = administered(call, acceptor, "acceptor"), administered(call, issuer, "issuer")
    return journal.run(call, parties, lambda operation: _prove(operation, *parties, role))


def _prove(operation: Operation, acceptor: Authority, issuer: Authority, role: str) -> Json:
    ours, theirs = histories_of(acceptor, issuer)
    subject = {"subject_id": f"proof-{operation.name}", "roles": [role], "validity_hours": 1}
    attestation = operation.step(
        "issue_attestation", lambda: issuer.admin("POST", "/admin/attestations", body=subject)
    )
    treaty = treaties.issue(
        operation, "issue_treaty", acceptor, recognition(theirs, [role], None, 1)
    )

    def verdict() -> Json:
        body = {"attestation": attestation, "treaty": treaty}
        reply = acceptor.client.request("POST", "/attestations/verify-with-treaty", body=body)
        return {key: reply.require()[key] for key in ("accepted", "reason")}

    before = operation.remember("verify_before", verdict)
    feed = _revoke(operation, issuer, attestation["attestation_id"])
    body = {"feed": feed, "expected_issuer_sovereign_id": theirs.sovereign_id}
    operation.step(
        "import_feed",
        lambda: acceptor.admin("POST", "/admin/sovereign-revocation-feeds/import", body=body),
    )

    def summary() -> Json:
        return {
            "proof": "remote-sovereign-recognition-revocation",
            "created_at": datetime.now(UTC).isoformat(),
            "acceptor": _party(acceptor, ours),
            "issuer": _party(issuer, theirs),
            "attestation_id": attestation["attestation_id"],
            "treaty_id": treaty["treaty_id"],
            "feed_id": feed["feed_id"],
            "feed_sequence": feed["sequence"],
            "pre_revocation": before,
            "post_revocation": verdict(),
            "trust_path": trust_path(acceptor, ours, theirs),
            "connectome_summary": acceptor.get("/connectome.json").require()["summary"],
        }

    bundle = operation.remember("verify_after", summary)
    treaties.revoke(operation, acceptor, treaty["treaty_id"], _REASON["reason"])
    inspection = inspect_proof_bundle(bundle)
    return {"valid": inspection["valid"], "errors": inspection["errors"], "bundle": bundle}


def _revoke(operation: Operation, issuer: Authority, attestation_id: str) -> Any:
    """Returns the feed that tells of it."""

    def find() -> Json | None:
        status = issuer.get(f"/attestations/{attestation_id}").require()["status"]
        return {"status": status} if status == "revoked" else None

    path = f"/admin/attestations/{attestation_id}/revoke"
    operation.step("revoke_attestation", lambda: issuer.admin("POST", path, body=_REASON), find)
    return operation.remember(
        "read_feed", lambda: issuer.get("/sovereign-revocation-feed").require()
    )


def _party(authority: Authority, history: Any) -> Json:
    return {
        "network_name": history.sovereign_id,
        "endpoint": authority.client.origin,
        "na_public_key_prefix": history[-1][:24],
    }
