"""Attestations, treaties between sovereigns, and the graph that they make."""

from netmesh.genesis.server.routes.fields import (
    COUNT,
    FLAG,
    HOURS,
    KEY,
    KEYS,
    OBJECT,
    ROLES,
    TEXT,
    TEXTS,
    TIME,
    TRUSTED_KEYS,
    about,
    choice,
    many,
    record,
)
from netmesh.genesis.server.routes.route import govern, inspect, operate, public, verify
from netmesh.genesis.server.tool import closed

_ATTESTATION = record("sovereign.MembershipAttestation")
_TREATY = record("sovereign.RecognitionTreaty")
_POLICY = record("sovereign.RecognitionPolicy")
_STATUS = about(TEXT, "Such as active or revoked")
_REASON = closed({"reason": TEXT})
_SIGNAL = closed({"code": TEXT, "severity": TEXT, "detail": {"type": "string"}}, "code", "severity")
_TRUST_DECISION = closed(
    {
        "source_sovereign_id": TEXT,
        "target_sovereign_id": TEXT,
        "verdict": choice("allow", "warn", "block", "escalate"),
        "reason": {"type": "string"},
        "requested_roles": TEXTS,
        "trusted": FLAG,
        "trust_path": many(OBJECT),
        "hop_count": COUNT,
        "signals": many(_SIGNAL),
        "evaluated_at": TIME,
    },
    "source_sovereign_id",
    "target_sovereign_id",
    "verdict",
)


ROUTES = (
    govern(
        "attestations_issue_attestation",
        "POST /admin/attestations",
        "Attest a subject's membership, roles and capabilities.",
        closed(
            {
                "subject_id": about(TEXT, "For an edge node, its node_sovereign_id"),
                "roles": ROLES,
                "subject_public_key": KEY,
                "claims": about(OBJECT, "claims.capabilities lists what the subject may request"),
                "validity_hours": HOURS,
                "issuer_sovereign_id": about(TEXT, "Must be this sovereign"),
            },
            "subject_id",
            "roles",
        ),
    ),
    govern(
        "attestations_revoke_attestation",
        "POST /admin/attestations/<attestation_id>/revoke",
        "Revoke a membership attestation.",
        _REASON,
        destructive=True,
    ),
    public(
        "attestations_get_attestation",
        "GET /attestations/<attestation_id>",
        "Get a membership attestation and its status.",
    ),
    public(
        "attestations_list_attestations",
        "GET /attestations",
        "Count membership attestations.",
        query=closed({"status": _STATUS}),
    ),
    inspect(
        "attestations_roster",
        "GET /attestations",
        "List membership attestations, with their subjects.",
        query=closed({"status": _STATUS, "subject_id": TEXT, "issuer_sovereign_id": TEXT}),
    ),
    verify(
        "attestations_verify_attestation",
        "POST /attestations/verify",
        "Verify an attestation under a recognition policy, by default the authority's.",
        closed({"attestation": _ATTESTATION, "recognition_policy": _POLICY}, "attestation"),
    ),
    govern(
        "attestations_save_recognition_policy",
        "POST /admin/recognition-policy",
        "Replace the policy that says whose attestations are recognized.",
        closed({"recognition_policy": _POLICY, "policy_id": TEXT}, "recognition_policy"),
        destructive=True,
    ),
    public(
        "attestations_get_recognition_policy",
        "GET /recognition-policy",
        "Get the active recognition policy.",
    ),
    public(
        "attestations_sovereign_revocation_feed",
        "GET /sovereign-revocation-feed",
        "Get the signed feed of this sovereign's revoked attestations and grants.",
        query=closed({"issuer_sovereign_id": TEXT}),
    ),
    govern(
        "treaties_import_sovereign_revocation_feed",
        "POST /admin/sovereign-revocation-feeds/import",
        "Import another sovereign's revocation feed.",
        closed(
            {
                "feed": record("sovereign.SovereignRevocationFeed"),
                "issuer_public_keys": TRUSTED_KEYS,
                "expected_issuer_sovereign_id": TEXT,
            },
            "feed",
        ),
        destructive=True,
    ),
    govern(
        "treaties_issue_treaty",
        "POST /admin/recognition-treaties",
        "Recognize another sovereign by a treaty.",
        closed(
            {
                "subject_sovereign_id": TEXT,
                "subject_public_keys": KEYS | {"minItems": 1},
                "scope": record("sovereign.RecognitionTreatyScope"),
                "validity_hours": HOURS,
                "metadata": OBJECT,
                "issuer_sovereign_id": TEXT,
            },
            "subject_sovereign_id",
            "subject_public_keys",
        ),
    ),
    govern(
        "treaties_revoke_treaty",
        "POST /admin/recognition-treaties/<treaty_id>/revoke",
        "Revoke a recognition treaty.",
        _REASON,
        destructive=True,
    ),
    public(
        "treaties_get_treaty",
        "GET /recognition-treaties/<treaty_id>",
        "Get a treaty and its status.",
    ),
    public(
        "treaties_list_treaties",
        "GET /recognition-treaties",
        "List recognition treaties.",
        query=closed(
            {"issuer_sovereign_id": TEXT, "subject_sovereign_id": TEXT, "status": _STATUS}
        ),
    ),
    verify(
        "treaties_verify_treaty",
        "POST /recognition-treaties/verify",
        "Verify a treaty, and that this authority has not revoked it.",
        closed(
            {
                "treaty": _TREATY,
                "issuer_public_keys": TRUSTED_KEYS,
                "expected_issuer_sovereign_id": TEXT,
                "expected_subject_sovereign_id": TEXT,
            },
            "treaty",
        ),
    ),
    verify(
        "treaties_verify_attestation_with_treaty",
        "POST /attestations/verify-with-treaty",
        "Verify another sovereign's attestation under a treaty.",
        closed(
            {
                "attestation": _ATTESTATION,
                "treaty": _TREATY,
                "treaty_issuer_public_keys": TRUSTED_KEYS,
            },
            "attestation",
            "treaty",
        ),
    ),
    public(
        "treaties_recognition_graph",
        "GET /recognition-graph",
        "Export the graph of sovereigns and treaties.",
    ),
    public(
        "treaties_connectome_json",
        "GET /connectome.json",
        "Get the Connectome, a summary of the recognition graph.",
    ),
    public(
        "treaties_connectome_trust_path",
        "GET /connectome/trust-path",
        "Explain whether one sovereign trusts another.",
        query=closed({"from": about(TEXT, "A sovereign id"), "to": TEXT}, "from", "to"),
    ),
    operate(
        "evidence_build",
        "POST /admin/trust-evidence",
        "Sign trust evidence for a trust decision, which is not a boundary decision.",
        closed({"decision": _TRUST_DECISION, "graph_digest": TEXT}, "decision"),
        judges=True,
    ),
    verify(
        "evidence_verify",
        "POST /trust-evidence/verify",
        "Verify trust evidence.",
        closed(
            {
                "evidence": record("evidence.TrustEvidence"),
                "issuer_public_keys": TRUSTED_KEYS,
                "expected_graph_digest": TEXT,
            },
            "evidence",
        ),
        judges=True,
    ),
)
