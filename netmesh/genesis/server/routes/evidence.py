"""The evidence store, grants, changes made out of band, and their remediation."""

from netmesh.genesis.server.routes import node
from netmesh.genesis.server.routes.fields import (
    COUNT,
    KEY,
    POSITIVE,
    SOME_TEXTS,
    TEXT,
    TIME,
    about,
    choice,
    many,
    mapping,
    page,
    record,
    text,
)
from netmesh.genesis.server.routes.route import (
    as_node,
    govern,
    inspect,
    operate,
    submit,
)
from netmesh.genesis.server.tool import closed

_OBSERVATION = record("out_of_band.ObservationRecord")
_FILTERS = (
    "vendor_id",
    "attestation_id",
    "capability",
    "resource_id",
    "outcome",
    "entry_kind",
    "decision_id",
    "grant_id",
)
_NEXT_BEFORE = "The last page's next_before"


ROUTES = (
    submit(
        "evidence_store_submit_execution",
        "POST /evidence/execution",
        "Submit signed evidence of an execution.",
        closed({"evidence": record("execution.ExecutionEvidence")}, "evidence"),
    ),
    inspect(
        "evidence_store_search",
        "GET /admin/evidence",
        "Search the evidence store.",
        query=closed(
            {
                **dict.fromkeys(_FILTERS, TEXT),
                "since": TIME,
                "until": TIME,
                "after_sequence": COUNT,
                "limit": page(1000),
            }
        ),
    ),
    inspect(
        "evidence_store_status",
        "GET /admin/evidence/status",
        "Show the evidence store's mode, size and last sequence.",
    ),
    inspect(
        "evidence_store_verify",
        "GET /admin/evidence/verify",
        "Have the authority verify its whole evidence store.",
    ),
    inspect(
        "evidence_store_export",
        "GET /admin/evidence/export",
        "Export a page of evidence events as JSON Lines, to verify offline.",
        query=closed({"since_sequence": COUNT, "limit": page(1000)}),
        format="ndjson",
    ),
    inspect(
        "evidence_store_resource_history",
        "GET /admin/evidence/resources/<path:resource_id>",
        "Get the verified history of one resource.",
    ),
    inspect(
        "evidence_store_resource_head",
        "GET /admin/evidence/resource-heads/<path:resource_id>",
        "Get the head that a resource's next record must link to.",
    ),
    as_node(
        "edge_node_resource_head",
        "POST /node/evidence/resource-head",
        "Get the head of a resource under the edge node's prefix.",
        closed({"cert_id": TEXT, "resource_id": TEXT}, "cert_id", "resource_id"),
        send=node.signed,
    ),
    inspect(
        "evidence_store_vendor_history",
        "GET /admin/evidence/vendors/<vendor_id>",
        "Get a vendor's decisions and the evidence under them.",
    ),
    inspect(
        "evidence_store_list_executor_keys",
        "GET /admin/evidence/executor-keys",
        "List executor and observer keys, retired ones too.",
    ),
    govern(
        "evidence_store_register_executor_key",
        "POST /admin/evidence/executor-keys",
        "Register the public key of an executor or observer.",
        closed(
            {
                "key_id": TEXT,
                "public_key": KEY,
                "executor_sovereign_id": TEXT,
                "role": choice("executor", "observer"),
                "resource_prefix": text(256),
            },
            "key_id",
            "public_key",
            "executor_sovereign_id",
        ),
    ),
    govern(
        "evidence_store_retire_executor_key",
        "POST /admin/evidence/executor-keys/<key_id>/retire",
        "Retire an executor key. Its old records still verify.",
        destructive=True,
    ),
    inspect(
        "evidence_store_list_anchors",
        "GET /admin/evidence/anchors",
        "List the signed anchors of the evidence store.",
        query=closed({"after_anchor": COUNT, "limit": page(1000)}),
    ),
    operate(
        "evidence_store_create_anchor",
        "POST /admin/evidence/anchors",
        "Anchor the evidence store: sign its current head.",
        tier="read",
    ),
    inspect(
        "evidence_store_audit_pack",
        "POST /admin/evidence/audit-pack",
        "Build an audit pack of the range between two anchors.",
        closed(
            {"from_sequence": POSITIVE, "until_sequence": POSITIVE, "since": TIME, "until": TIME}
        ),
    ),
    inspect(
        "evidence_store_list_archives",
        "GET /admin/evidence/archives",
        "List the audit packs that are recorded as archived.",
    ),
    govern(
        "evidence_store_record_archive",
        "POST /admin/evidence/archives",
        "Record that an audit pack is safe in an archive.",
        closed(
            {"manifest": record("audit_pack.AuditPackManifest"), "location": text(1024)},
            "manifest",
            "location",
        ),
    ),
    govern(
        "evidence_store_apply_retention",
        "POST /admin/evidence/retention/apply",
        "Delete old evidence behind a signed checkpoint. Give one bound or both.",
        closed({"older_than_days": POSITIVE, "through_sequence": POSITIVE}),
        destructive=True,
    ),
    govern(
        "grants_issue_grant",
        "POST /admin/grants",
        "Issue a grant for offline use, under either an agreement or an attestation_id.",
        closed(
            {
                "bearer_key_id": about(TEXT, "A registered executor key"),
                "capabilities": SOME_TEXTS,
                "agreement": record("agreement.AgreementRecord"),
                "attestation_id": TEXT,
                "valid_from": TIME,
                "valid_until": TIME,
                "max_uses": POSITIVE,
                "max_uses_per_time_token": POSITIVE,
                "parameter_envelope": mapping(record("grants.EnvelopeParameter")),
                "context_freshness_seq": COUNT,
            },
            "bearer_key_id",
            "capabilities",
            "valid_until",
            "max_uses",
        ),
    ),
    inspect(
        "grants_list_grants",
        "GET /admin/grants",
        "List grants, newest first.",
        query=closed(
            {
                "status": choice("active", "expired", "revoked"),
                "bearer_key_id": TEXT,
                "limit": page(500),
                "before": about(TEXT, _NEXT_BEFORE),
            }
        ),
    ),
    inspect("grants_get_grant", "GET /admin/grants/<grant_id>", "Get a grant and its state."),
    inspect(
        "grants_list_grant_uses",
        "GET /admin/grants/<grant_id>/uses",
        "List the uses of a grant, newest first.",
        query=closed({"limit": page(500), "before": about(POSITIVE, _NEXT_BEFORE)}),
    ),
    govern(
        "grants_revoke_grant",
        "POST /admin/grants/<grant_id>/revoke",
        "Revoke a grant.",
        closed({"reason": TEXT}),
        destructive=True,
    ),
    submit(
        "grants_time_token",
        "POST /grants/time-tokens",
        "Get a time token, by a request that a grant's bearer signed.",
        closed({"request": record("grants.TimeTokenRequest")}, "request"),
    ),
    submit(
        "grants_submit_grant_execution",
        "POST /evidence/grant-executions",
        "Submit a signed use of a grant.",
        closed({"evidence": record("grants.GrantExecutionEvidence")}, "evidence"),
    ),
    submit(
        "out_of_band_submit_observation",
        "POST /evidence/observations",
        "Submit a signed observation of a change.",
        closed({"observation": _OBSERVATION}, "observation"),
        judges=True,
    ),
    submit(
        "out_of_band_submit_observations",
        "POST /evidence/observations/batch",
        "Submit up to 100 signed observations. Each has its own result.",
        closed(
            {"observations": many(_OBSERVATION) | {"minItems": 1, "maxItems": 100}}, "observations"
        ),
        judges=True,
    ),
    submit(
        "out_of_band_submit_break_glass",
        "POST /evidence/break-glass",
        "Submit a signed break-glass record of an emergency change.",
        closed({"record": record("out_of_band.BreakGlassRecord")}, "record"),
        judges=True,
    ),
    operate(
        "out_of_band_judge_observation",
        "POST /admin/evidence/observations/<observation_id>/judge",
        "Judge an observed change against the policies of its time.",
        judges=True,
    ),
    operate(
        "out_of_band_judge_break_glass",
        "POST /admin/evidence/break-glass/<break_glass_id>/judge",
        "Judge a break-glass change against the policies of its time.",
        judges=True,
    ),
    inspect(
        "out_of_band_resource_changes",
        "GET /admin/evidence/changes/<path:resource_id>",
        "List each change to a resource, and how it was governed.",
        query=closed({"after_sequence": COUNT, "limit": POSITIVE}),
    ),
    inspect(
        "remediation_due_queue",
        "GET /admin/evidence/remediations",
        "List remediations and reviews: those in one state, or else the open ones.",
        query=closed(
            {
                "state": about(TEXT, "Such as remediation_due, overdue, waived or review_pending"),
                "limit": page(500),
                "after": about(TEXT, "The last page's next_after"),
            }
        ),
    ),
    inspect(
        "remediation_get_remediation",
        "GET /admin/evidence/remediations/<subject_id>",
        "Get the remediation state of a judgement or decision.",
    ),
    operate(
        "remediation_record_notice",
        "POST /admin/evidence/remediations/<subject_id>/notified",
        "Record that the actor was told of a remediation.",
        closed({"channel": text(64)}),
    ),
    submit(
        "remediation_submit_remediation",
        "POST /evidence/remediations",
        "Submit a signed record of a remediation.",
        closed({"record": record("remediation.RemediationRecord")}, "record"),
    ),
    operate(
        "remediation_request_review",
        "POST /admin/evidence/reviews",
        "Ask a second key holder to review a judgement or decision.",
        closed(
            {
                "subject_kind": choice("judgement", "decision"),
                "subject_id": TEXT,
                "justification": text(1024),
            },
            "subject_kind",
            "subject_id",
            "justification",
        ),
    ),
    inspect(
        "remediation_get_review",
        "GET /admin/evidence/reviews/<review_id>",
        "Get a review, pending or decided.",
    ),
    govern(
        "remediation_decide_review",
        "POST /admin/evidence/reviews/<review_id>/decide",
        "Decide a review that another key holder requested.",
        closed(
            {
                "verdict": choice("uphold", "deny", "waive_until"),
                "waive_until": TIME,
                "note": text(1024),
            },
            "verdict",
        ),
        destructive=True,
    ),
)
