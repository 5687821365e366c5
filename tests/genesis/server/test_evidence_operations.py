"""The evidence store's operations against a real authority: a success and a refusal of each."""

from datetime import UTC, datetime

from genesis_mesh.crypto.node_auth import executor_key_id
from genesis_mesh.models.context import BoundaryDecision
from genesis_mesh.models.grants import CapabilityGrant, GrantExecutionEvidence, TimeTokenRequest
from genesis_mesh.models.out_of_band import BreakGlassRecord, ObservationRecord
from genesis_mesh.models.remediation import RemediationRecord
from genesis_mesh.trust.execution import record_execution

from netmesh.genesis.client import public_key
from netmesh.genesis.server.routes import evidence
from tests.genesis.server.stage import Signer, hours, playing, window

EXECUTOR, OBSERVER, STRANGER = Signer("executor"), Signer("observer"), Signer("executor")
REFUSAL = (401, 403, 422)


def test_evidence(tmp_path):
    with playing(evidence.ROUTES, tmp_path) as na:
        for signer in (EXECUTOR, OBSERVER):
            key = {"key_id": signer.key_id, "public_key": signer.public, "role": signer.key_id}
            na.ok("evidence_store_register_executor_key", key | {"executor_sovereign_id": "vendor"})
        attestation = na.attest(claims={"capabilities": ["read"]})["attestation_id"]
        execute(na, attestation)
        use_a_grant(na, attestation)
        remediate(na, *observe(na))
        break_glass(na, attestation)
        audit(na)


def executed(na, attestation, key, resource, *, key_id="executor", sovereign="vendor"):
    ask = {"attestation_id": attestation, "requested_capability": "read"}
    decision = BoundaryDecision.model_validate(na.ok("boundary_policy_evaluate", ask)["decision"])
    change = {"resource_id": resource, "resource_action": "create", "issued_by": key_id}
    record = record_execution(decision, sovereign, "read", "success", key, **change)
    return {"evidence": record.model_dump(mode="json")}


def execute(na, attestation):
    submit, resource = "evidence_store_submit_execution", {"resource_id": "store/a b?c"}
    body = executed(na, attestation, EXECUTOR.key, resource["resource_id"])
    assert na.ok(submit, body)["status"] == "recorded"
    assert na.ok(submit, body)["status"] == "duplicate"
    na.rejected(submit, REFUSAL, executed(na, attestation, STRANGER.key, "x"))
    its = body["evidence"]["evidence_id"]
    assert its in str(na.ok("evidence_store_search", query=resource | {"limit": 5}))
    assert its in str(na.ok("evidence_store_resource_history", path=resource))
    assert its in str(na.ok("evidence_store_vendor_history", path={"vendor_id": "vendor"}))
    assert na.ok("evidence_store_resource_head", path=resource)["resource_sequence"] == 1

    certificate, edge = na.enroll_edge()
    own, key = {"cert_id": certificate["cert_id"]}, na.tools.session.key("executor_key_file")
    who = {"key_id": executor_key_id(public_key(key)), "sovereign": "edge"}
    na.ok(submit, executed(na, edge["attestation_id"], key, "edge/a", **who))
    head = na.ok("edge_node_resource_head", own | {"resource_id": "edge/a"})
    assert head["resource_sequence"] == 1
    na.rejected("edge_node_resource_head", [403], own | resource)


def use_a_grant(na, attestation):
    terms = {"capabilities": ["read"], "valid_until": hours(1), "max_uses": 5}
    basis = {"bearer_key_id": "executor", "attestation_id": attestation}
    grant = CapabilityGrant.model_validate(na.ok("grants_issue_grant", terms | basis)["grant"])
    its = {"grant_id": grant.grant_id}
    request = TimeTokenRequest(**its, use_sequence=0, requested_at=datetime.now(UTC))
    na.rejected("grants_time_token", REFUSAL, {"request": STRANGER.sign(request)})
    token = na.ok("grants_time_token", {"request": EXECUTOR.sign(request)})["time_token"]
    use = GrantExecutionEvidence(
        **its,
        grant_digest=grant.digest(),
        use_sequence=1,
        executor_sovereign_id="vendor",
        capability="read",
        executed_at=datetime.now(UTC),
        time_token=token,
        outcome="success",
    )
    na.rejected("grants_submit_grant_execution", REFUSAL, {"evidence": STRANGER.sign(use)})
    na.ok("grants_submit_grant_execution", {"evidence": EXECUTOR.sign(use)})
    assert len(na.ok("grants_list_grant_uses", path=its, query={"limit": 9})["uses"]) == 1
    na.ok("grants_revoke_grant", {"reason": "done"}, path=its)
    assert len(na.ok("grants_list_grants", query={"status": "revoked"})["grants"]) == 1
    assert "revoked" in str(na.ok("grants_get_grant", path=its))


def observation(resource, size):
    now = datetime.now(UTC)
    seen = {"changed_at": now, "observed_at": now, "source": "log", "source_event_id": resource}
    change = {"resource_id": resource, "action": "update", "capability": "grow"}
    return ObservationRecord(
        observer_sovereign_id="vendor", metadata={"size": size}, **change, **seen
    )


def observe(na):
    """The id of an observed change that a policy forbids, and that of its judgement."""
    limit = {"path": "request_parameters.size", "max": 1}
    gate = {"gate_id": "size", "gate_type": "max_value.v1", "order": 1, "config": limit}
    policy = {"policy_id": "p", "selector": {"capabilities": ["grow"]}, "gates": [gate]}
    policy["remediation"] = {"size": {"mode": "alert_only", "grace_seconds": 600}}
    na.ok("boundary_policy_publish_policy", policy | window())
    na.ok("boundary_policy_activate_policy", {"version": 1}, path={"policy_id": "p"})

    small = [observation(name, 1) for name in ("a", "b", "c")]
    one, many = "out_of_band_submit_observation", "out_of_band_submit_observations"
    na.rejected(one, REFUSAL, {"observation": STRANGER.sign(small[0])})
    na.ok(one, {"observation": OBSERVER.sign(small[0])})
    na.ok(many, {"observations": [OBSERVER.sign(small[1])]})
    na.ok(many, {"observations": [STRANGER.sign(small[2])]}, outcome="incomplete")
    na.ok("out_of_band_judge_observation", path={"observation_id": small[0].observation_id})
    assert len(na.ok("out_of_band_resource_changes", path={"resource_id": "a"})["changes"]) == 1

    large = observation("d", 2)
    na.denied(one, {"observation": OBSERVER.sign(large)})
    its = {"observation_id": large.observation_id}
    judged = na.denied("out_of_band_judge_observation", path=its)
    return large.observation_id, judged["payload"]["judgement_id"]


def remediate(na, change, judgement):
    its = {"subject_id": judgement}
    subject = its | {"subject_kind": "judgement"}
    assert na.ok("remediation_record_notice", {"channel": "mail"}, path=its)["notified_at"]
    review = na.ok("remediation_request_review", subject | {"justification": "It was needed."})
    review = {"review_id": review["review_id"]}
    assert na.ok("remediation_due_queue", query={"state": "review_pending"})["count"] == 1
    assert "It was needed." in str(na.ok("remediation_get_review", path=review))
    na.ok("remediation_decide_review", {"verdict": "deny"}, path=review)
    record = RemediationRecord(
        **subject,
        executor_sovereign_id="vendor",
        change_kind="observation",
        change_id=change,
        resource_id="d",
        outcome="alerted",
        steps="none",
        remediated_at=datetime.now(UTC),
    )
    na.rejected("remediation_submit_remediation", REFUSAL, {"record": STRANGER.sign(record)})
    na.ok("remediation_submit_remediation", {"record": EXECUTOR.sign(record)})
    assert "remediated" in str(na.ok("remediation_get_remediation", path=its))


def break_glass(na, attestation):
    record = BreakGlassRecord(
        executor_sovereign_id="vendor",
        resource_id="e",
        resource_action="update",
        capability="read",
        attestation_id=attestation,
        justification="The authority was down.",
        evaluation_request_digest="0" * 64,
        evaluation_failure="timeout",
        executed_at=datetime.now(UTC),
        outcome="success",
    )
    na.rejected("out_of_band_submit_break_glass", REFUSAL, {"record": STRANGER.sign(record)})
    na.ok("out_of_band_submit_break_glass", {"record": EXECUTOR.sign(record)})
    na.ok("out_of_band_judge_break_glass", path={"break_glass_id": record.break_glass_id})


def audit(na):
    assert not na.ok("evidence_store_retire_executor_key", path={"key_id": "observer"})["active"]
    assert len(na.ok("evidence_store_list_executor_keys")["executor_keys"]) == 3
    assert na.ok("evidence_store_verify")["verified"]
    assert na.ok("evidence_store_status")["evidence_store"] == "on"
    assert len(na.ok("evidence_store_export", query={"limit": 3}).splitlines()) == 3
    assert na.last["response_format"] == "ndjson"
    anchor = na.ok("evidence_store_create_anchor")["anchor"]
    assert anchor in na.ok("evidence_store_list_anchors")["anchors"]
    assert na.ok("evidence_store_audit_pack")["files"]
    archive = {"manifest": f"{na.last['handle']}/manifest", "location": "shelf 4"}
    assert na.ok("evidence_store_record_archive", archive)["status"] == "recorded"
    assert len(na.ok("evidence_store_list_archives")["archives"]) == 1
    assert na.ok("evidence_store_apply_retention", {"older_than_days": 365})["removed_count"] == 0
