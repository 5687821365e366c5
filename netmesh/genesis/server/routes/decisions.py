"""Agreements, the policies and decisions under them, consensus, disclosure and data usage."""

from netmesh.genesis.server.routes import node
from netmesh.genesis.server.routes.fields import (
    COUNT,
    FLAG,
    KEY,
    OBJECT,
    POSITIVE,
    SOME_TEXTS,
    TEXT,
    TEXTS,
    TIME,
    TRUSTED_KEYS,
    about,
    many,
    mapping,
    record,
)
from netmesh.genesis.server.routes.route import (
    as_node,
    govern,
    inspect,
    operate,
    public,
    verify,
)
from netmesh.genesis.server.tool import closed

_OFFER = record("agreement.CapabilityOffer")
_AGREEMENT = record("agreement.AgreementRecord")
_JUSTIFICATION = record("justification.JustificationProof")
_COMMITMENT = record("selective_disclosure.CapabilityCommitment")
_MEMBERSHIP = record("selective_disclosure.CapabilityMembershipProof")
_VERSION = closed({"version": POSITIVE}, "version")
_CONTEXT = {
    "context_id": TEXT,
    "parent_kind": TEXT,
    "requester_sovereign_id": TEXT,
    "provider_sovereign_id": TEXT,
    "request_parameters": OBJECT,
    "context_freshness_seq": COUNT,
}
_POLICY_CONTEXT = closed(_CONTEXT | {"attributes": OBJECT})
_POLICY = closed(
    {
        "policy_id": TEXT,
        "description": {"type": "string"},
        "valid_from": TIME,
        "valid_until": TIME,
        "selector": record("boundary_policy.PolicySelector"),
        "gates": about(
            many(record("boundary_policy.GateSpec")),
            "gm_offline_context_gate_types lists the types",
        ),
        "remediation": about(mapping(record("boundary_policy.GateRemediation")), "By gate id"),
        "review_required": FLAG,
        "emergency": record("boundary_policy.EmergencyCapability"),
    },
    "policy_id",
    "valid_from",
    "valid_until",
)


ROUTES = (
    operate(
        "agreement_build_offer",
        "POST /admin/agreements/offer",
        "Sign an offer of capabilities to another sovereign.",
        closed(
            {
                "responder_sovereign_id": TEXT,
                "capabilities": SOME_TEXTS,
                "scope": OBJECT,
                "valid_from": TIME,
                "valid_until": TIME,
                "expires_at": about(TIME, "When the offer lapses"),
            },
            "responder_sovereign_id",
            "capabilities",
            "valid_from",
            "valid_until",
            "expires_at",
        ),
    ),
    govern(
        "agreement_build_counter",
        "POST /admin/agreements/counter",
        "Sign a counter-offer, which consents to an agreement on its terms.",
        closed(
            {
                "offer": _OFFER,
                "capabilities": SOME_TEXTS,
                "scope": OBJECT,
                "valid_from": TIME,
                "valid_until": TIME,
            },
            "offer",
            "capabilities",
            "valid_from",
            "valid_until",
        ),
    ),
    govern(
        "agreement_accept",
        "POST /admin/agreements/accept",
        "Make an agreement: accept an offer, or a counter with its original_offer.",
        closed(
            {
                "offer": _OFFER,
                "counter": record("agreement.CapabilityCounter"),
                "original_offer": _OFFER,
            }
        ),
    ),
    verify(
        "agreement_verify",
        "POST /agreements/verify",
        "Verify both signatures of an agreement.",
        closed(
            {
                "agreement": _AGREEMENT,
                "offerer_public_keys": TRUSTED_KEYS,
                "responder_public_keys": TRUSTED_KEYS,
            },
            "agreement",
        ),
    ),
    operate(
        "boundary_decide",
        "POST /admin/boundary/decide",
        "Decide a request under an agreement alone, with no boundary policy.",
        closed(
            {"agreement": _AGREEMENT, "requested_capability": TEXT, "context": closed(_CONTEXT)},
            "agreement",
            "requested_capability",
        ),
    ),
    operate(
        "boundary_policy_evaluate",
        "POST /admin/boundary/evaluate",
        "Get a signed policy decision, under either an agreement or an attestation_id.",
        closed(
            {
                "agreement": _AGREEMENT,
                "attestation_id": TEXT,
                "requested_capability": TEXT,
                "context": _POLICY_CONTEXT,
            },
            "requested_capability",
        ),
    ),
    as_node(
        "edge_node_boundary_evaluate",
        "POST /node/boundary/evaluate",
        "Get a signed policy decision for the edge node, under its own attestation.",
        closed(
            {
                "cert_id": TEXT,
                "attestation_id": TEXT,
                "requested_capability": TEXT,
                "context": _POLICY_CONTEXT,
            },
            "cert_id",
            "attestation_id",
            "requested_capability",
        ),
        send=node.signed,
    ),
    verify(
        "boundary_verify",
        "POST /boundary/verify",
        "Verify a boundary decision. It permits only if both accepted and authorized.",
        closed(
            {"decision": record("context.BoundaryDecision"), "operator_public_keys": TRUSTED_KEYS},
            "decision",
        ),
    ),
    operate(
        "boundary_policy_validate_policy",
        "POST /admin/boundary-policies/validate",
        "Check a draft boundary policy, and store nothing.",
        _POLICY,
    ),
    govern(
        "boundary_policy_publish_policy",
        "POST /admin/boundary-policies",
        "Sign and store a version of a boundary policy, inactive until activated.",
        _POLICY,
    ),
    govern(
        "boundary_policy_activate_policy",
        "POST /admin/boundary-policies/<policy_id>/activate",
        "Activate a version of a boundary policy, or roll back to it.",
        _VERSION,
        destructive=True,
    ),
    govern(
        "boundary_policy_deactivate_policy",
        "POST /admin/boundary-policies/<policy_id>/deactivate",
        "Deactivate a version of a boundary policy.",
        _VERSION,
        destructive=True,
    ),
    inspect(
        "boundary_policy_list_policies",
        "GET /admin/boundary-policies",
        "List every version of every boundary policy.",
        tier="standard",
    ),
    inspect(
        "boundary_policy_active_policies",
        "GET /admin/boundary-policies/active",
        "List the active boundary policies, with their health.",
        tier="standard",
    ),
    inspect(
        "boundary_policy_policy_history",
        "GET /admin/boundary-policies/<policy_id>/history",
        "Get every version of one boundary policy.",
        tier="standard",
    ),
    verify(
        "boundary_policy_verify_policy",
        "POST /boundary-policies/verify",
        "Verify a signed boundary policy.",
        closed(
            {
                "policy": record("boundary_policy.BoundaryPolicy"),
                "issuer_public_keys": TRUSTED_KEYS,
            },
            "policy",
        ),
    ),
    operate(
        "consensus_vote",
        "POST /admin/consensus/vote",
        "Sign the authority's vote on one of its own justification proofs.",
        closed(
            {"justification_proof": _JUSTIFICATION, "vote": FLAG, "reason": TEXT},
            "justification_proof",
            "vote",
        ),
    ),
    operate(
        "consensus_proof",
        "POST /admin/consensus/proof",
        "Assemble validators' votes into a consensus proof.",
        closed(
            {
                "justification_proof": _JUSTIFICATION,
                "votes": many(record("consensus.ValidatorVote")),
                "required_threshold": POSITIVE,
                "validator_sovereign_ids": SOME_TEXTS,
            },
            "justification_proof",
            "votes",
            "required_threshold",
            "validator_sovereign_ids",
        ),
    ),
    verify(
        "consensus_verify",
        "POST /consensus/verify",
        "Verify a consensus proof and its threshold.",
        closed(
            {
                "proof": record("consensus.ConsensusProof"),
                "validator_public_keys": about(mapping(KEY), "By sovereign id"),
                "assembler_public_keys": TRUSTED_KEYS,
            },
            "proof",
            "validator_public_keys",
        ),
    ),
    operate(
        "disclosure_commit",
        "POST /admin/disclosure/commit",
        "Sign a commitment to an agreement's capabilities, for selective disclosure.",
        closed({"capabilities": SOME_TEXTS, "agreement": _AGREEMENT}, "capabilities", "agreement"),
    ),
    verify(
        "disclosure_prove",
        "POST /disclosure/prove",
        "Prove one capability of a commitment without showing the rest.",
        closed(
            {
                "capability": TEXT,
                "capabilities": SOME_TEXTS,
                "commitment": _COMMITMENT,
                "prover_sovereign_id": TEXT,
            },
            "capability",
            "capabilities",
            "commitment",
            "prover_sovereign_id",
        ),
    ),
    verify(
        "disclosure_verify",
        "POST /disclosure/verify",
        "Verify a capability proof against its commitment.",
        closed(
            {"proof": _MEMBERSHIP, "commitment": _COMMITMENT, "issuer_public_keys": TRUSTED_KEYS},
            "proof",
            "commitment",
        ),
    ),
    operate(
        "disclosure_nullifier",
        "POST /admin/disclosure/nullifier",
        "Sign a single-use nullifier for a capability proof.",
        closed({"proof": _MEMBERSHIP}, "proof"),
    ),
    govern(
        "data_usage_create_policy",
        "POST /admin/data-usage/policy",
        "Sign and activate a data license policy.",
        closed(
            {
                "licensee_sovereign_id": TEXT,
                "allowed_source_ids": TEXTS,
                "allowed_access_types": TEXTS,
                "max_volume_bytes_per_session": COUNT,
                "prohibited_classification_tags": TEXTS,
                "valid_from": TIME,
                "valid_until": TIME,
            },
            "licensee_sovereign_id",
            "allowed_source_ids",
            "allowed_access_types",
            "valid_from",
            "valid_until",
        ),
        destructive=True,
    ),
    public(
        "data_usage_get_policy", "GET /data-usage/policy", "Get the active data license policy."
    ),
    operate(
        "data_usage_create_intent",
        "POST /admin/data-usage/intent",
        "Sign an intent to access data.",
        closed(
            {
                "sources": many(record("data_usage.DataSourceDescriptor")),
                "access_types": SOME_TEXTS,
                "decision_id": TEXT,
                "estimated_volume_bytes": COUNT,
            },
            "sources",
            "access_types",
        ),
    ),
    verify(
        "data_usage_verify",
        "POST /data-usage/verify",
        "Verify a data access intent against a license policy.",
        closed(
            {
                "intent": record("data_usage.DataAccessIntent"),
                "policy": record("data_usage.DataLicensePolicy"),
                "agent_public_keys": TRUSTED_KEYS,
            },
            "intent",
            "policy",
        ),
    ),
)
