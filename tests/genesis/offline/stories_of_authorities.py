"""What a real authority signs, and what is sent to one."""

import base64
import json

from genesis_mesh.crypto import load_private_key
from genesis_mesh.crypto.admin_auth import sign_admin_request
from genesis_mesh.models.evidence_store import (
    EvidenceStoreEntry,
    RetentionCheckpoint,
    payload_digest,
)
from genesis_mesh.models.grants import CapabilityGrant, GrantExecutionEvidence, TimeToken
from genesis_mesh.models.key_succession import KeySuccessionRecord
from genesis_mesh.models.out_of_band import BreakGlassRecord, ObservationRecord
from genesis_mesh.models.remediation import RemediationRecord, ReviewRecord
from genesis_mesh.trust.key_succession import sign_succession
from genesis_mesh.trust.supply_chain import SUPPLY_CHAIN_MAINTAINER_PROFILE

from netmesh.genesis.server.records import to_wire
from tests.support.genesis import disposable_authority
from tests.support.genesis_mcp import Tools
from tests.support.genesis_offline import at, entry_of

DIGEST = "0" * 64


def story_recognition(t):
    na, keys, role = t.authority, [t.authority.public_key], "role:service:release"
    claims = {"profile": SUPPLY_CHAIN_MAINTAINER_PROFILE, "project_id": "p"}
    claims["delegated_role"] = "release-maintainer"
    subject = {"subject_id": "s", "roles": [role], "claims": claims}
    attestation = na.post("/admin/attestations", subject)
    own = {"subject_sovereign_id": na.network, "subject_public_keys": keys}
    treaty = na.post("/admin/recognition-treaties", own | {"scope": {"allowed_roles": [role]}})
    assert t.ok("treaty_verify_recognition_treaty", treaty=treaty, issuer_public_keys=keys)
    t.denied("treaty_verify_recognition_treaty", treaty=treaty, issuer_public_keys=t.a)
    both = {"attestation": attestation, "treaty": treaty, "treaty_issuer_public_keys": keys}
    assert t.ok("treaty_verify_attestation_with_treaty", **both)["accepted"]
    revoked = [attestation["attestation_id"]]
    t.denied("treaty_verify_attestation_with_treaty", **both, revoked_attestation_ids=revoked)
    issuers = [{"sovereign_id": na.network, "public_keys": keys, "allowed_roles": [role]}]
    for listed, expect in ((issuers, t.ok), ([], t.denied)):
        policy = {"local_sovereign_id": "a", "recognized_issuers": listed}
        expect("attestation_verify_membership_attestation", attestation=attestation, policy=policy)
    basis = {"attestation_id": revoked[0], "attestation": attestation, "issuer_public_keys": keys}
    basis |= {"stored_status": "active", "revocation_seq_checked": 0, "requester_id": "s"}
    t.ok("context_assess_attestation_basis", **basis, feed_revoked=False)
    t.denied("context_assess_attestation_basis", **basis, feed_revoked=True)

    gate, release = "supply_chain_verify_supply_chain_maintainer_gate", {"project_id": "p"}
    assert t.ok(gate, **both, **release, required_role=role)["accepted"]
    na.post(f"/admin/attestations/{revoked[0]}/revoke", {})
    feed = na.get("/sovereign-revocation-feed")
    assert t.ok("treaty_verify_sovereign_revocation_feed", feed=feed, issuer_public_keys=keys)
    t.denied(gate, **both, **release, required_role=role, revocation_feeds=[feed])


def story_key_history(t):
    na, genesis = t.authority, t.authority.get("/genesis")
    assert t.ok("genesis_inspect_genesis", genesis=genesis)["network_name"] == na.network
    succession = KeySuccessionRecord(
        sovereign_id=na.network,
        key_sequence=2,
        previous_key_id="old",
        previous_public_key=na.public_key,
        new_key_id="new",
        new_public_key=t.b[0],
        issued_at=at(),
        effective_at=at(hours=1),
        new_valid_to=at(days=9),
    )
    record = sign_succession(
        succession, load_private_key(str(na.key_file("root"))), "root"
    ).to_wire()
    proven = t.ok("key_succession_prove_succession", record=record, signer_ref="b")
    t.ok("crypto_verify_artifact", model="KeySuccessionRecord", record=proven, public_keys=t.b)
    wrong = t.error("key_succession_prove_succession", record=proven, signer_ref="a")
    assert "not the new key" in wrong["message"]
    for root, expect in ((na.root_public_key, t.ok), (t.a[0], t.denied)):
        expect("genesis_verify_genesis", genesis=genesis, root_public_key=root)
        expect("key_succession_genesis_refusal", raw=genesis, root_public_key=root)
        history = {"genesis": genesis, "successions": [], "root_public_key": root}
        expect("key_succession_verify_key_history", **history)
    certificate = {"model": "JoinCertificate", "record": na.enroll()}
    assert t.ok("crypto_verify_artifact", **certificate, public_keys=[na.public_key])["valid"]
    t.denied("crypto_verify_artifact", **certificate, public_keys=t.a)


def with_unsigned_field(event):
    """As whoever can write the store could leave it: the digests fit, and so does the signature."""
    payload = event["payload"] | {"approved": True}
    entry = EvidenceStoreEntry(**event["entry"] | {"payload_digest": payload_digest(payload)})
    return event | {"payload": payload, "entry": to_wire(entry), "entry_digest": entry.digest()}


def story_audit(t):
    na, root = t.authority, {"root_public_key": t.authority.root_public_key}
    evidence = t.execute_at(na)
    saved = {
        name: na.get(f"/admin/evidence/{name}", operator="read")
        for name in ("export", "anchors", "executor-keys")
    } | {"history": na.get("/na/key-history")}
    for name, value in saved.items():
        (t.directory / name).write_text(value if name == "export" else json.dumps(value))
    events = t.ok("evidence_store_parse_export_lines", lines=saved["export"].splitlines())
    pinned = {"na_public_keys": {"key_history": saved["history"], **root}}
    verify = "evidence_store_verify_evidence_events"
    assert t.ok(verify, events=events, executor_keys={"b": t.executor()}, **pinned)["executions"]
    t.denied(verify, events=events, executor_keys={}, **pinned)
    padded = with_unsigned_field(events[-1])
    refused = t.denied(
        verify, events=[*events[:-1], padded], executor_keys={"b": t.executor()}, **pinned
    )
    assert [failure["reason"] for failure in refused["failures"]] == ["unsigned_field"]
    anchors = saved["anchors"]["anchors"]
    assert t.ok("evidence_store_verify_store_anchors", anchors=anchors, **pinned)["verified"]
    t.denied("evidence_store_verify_store_anchors", anchors=anchors, na_public_keys=t.a)
    paths = {"export_path": "export", "key_history_path": "history", "anchors_path": "anchors"}
    paths["executor_keys_path"] = "executor-keys"
    assert t.ok("gm_local_evidence_verify_export", **paths, **root)["executions"] == 1
    t.denied("gm_local_evidence_verify_export", **paths, root_public_key=t.a[0])
    (t.directory / "export").write_text("\r\n".join(saved["export"].splitlines()[:-1]))
    cut = t.denied("gm_local_evidence_verify_export", **paths, **root)
    assert cut["failures"][0]["reason"] == "export_ends_before_anchor"

    log = f"resource_id,action,changed_at\r\n{evidence['resource_id']},create,{at()}\r\n"
    changes = t.ok("audit_pack_parse_changes", text=log, csv_format=True)
    ask = {"changes": changes, "period": [at(hours=-1), at(hours=1)], "tolerance": 300}
    assert len(t.ok("audit_pack_check_completeness", **ask, entries=events)["pairs"]) == 1
    t.denied("audit_pack_check_completeness", **ask, entries=[])

    config = na.config(profiles=["local", "operator", "read", "write"], workflow_state_dir="state")
    with Tools(t.directory, **config) as operator:
        place = operator.ok("gm_workflow_audit_pack", operation_id="pack")["path"]
    place = f"state/{place}"
    pack = t.directory / place
    files = {
        str(path.relative_to(pack)): base64.b64encode(path.read_bytes()).decode()
        for path in pack.rglob("*.*")
    }
    assert t.ok("audit_pack_verify_audit_pack", files=files, held_anchors=anchors, **root)
    (t.directory / "log.CSV").write_text(log, encoding="utf-8-sig")
    paths = {"pack_dir": place, "anchors_path": "anchors", "changes_path": "log.CSV"}
    assert t.ok("gm_local_audit_verify", **paths, **root)["completeness"]["pairs"]
    with (pack / "report.md").open("a") as report:
        report.write("All is well.")
    t.denied("gm_local_audit_verify", **paths, **root)

    removal = {"removed_through_sequence": 1, "last_removed_entry_digest": DIGEST}
    removal |= {"cutoff": at(), "removed_count": 1, "issued_by": "a"}
    checkpoint = {"checkpoint": t.signed(RetentionCheckpoint, "a", **removal)}
    assert t.ok("evidence_store_verify_retention_checkpoint", **checkpoint, na_public_keys=t.a)
    t.denied("evidence_store_verify_retention_checkpoint", **checkpoint, na_public_keys=t.b)


def story_bundles(t):
    with disposable_authority(t.directory / "other", network="other", tls=False) as other:
        profiles = ["local", "operator", "read", "verify", "write"]
        config = t.authority.config(profiles=profiles, workflow_state_dir="state")
        with Tools(t.directory, **config, authorities={"other": entry_of(other)}) as tools:
            bundle = tools.ok("gm_workflow_trust_bundle_export")
            proof = tools.ok("gm_workflow_proof_remote", operation_id="p", issuer="other")["bundle"]
    assert t.ok("proof_inspect_proof_bundle", bundle=proof)["valid"]
    t.denied("proof_inspect_proof_bundle", bundle=proof | {"post_revocation": {"accepted": True}})
    assert t.ok("trust_bundle_bundle_summary", bundle=bundle)["sovereign_id"] == "testnet"
    assert t.ok("trust_bundle_validate_trust_bundle", bundle=bundle)["errors"] == []
    t.denied("trust_bundle_validate_trust_bundle", bundle=bundle | {"genesis": 1})
    review = {
        "sovereign_id": "testnet",
        "network_authority": bundle["genesis"]["network_authority"],
    }
    compare, ask = "trust_bundle_validate_bundle_against_review", {"bundle": bundle, "label": "it"}
    assert t.ok(compare, **ask, review=review)["errors"] == []
    t.denied(compare, **ask, review=review | {"sovereign_id": "other"})
    (t.directory / "bundle.json").write_text(json.dumps(bundle))
    inspected = t.ok("gm_local_trust_bundle_inspect", bundle_path="bundle.json")
    assert inspected["bundle_hash"] == t.ok("trust_bundle_bundle_hash", bundle=bundle)


def story_grants(t):
    envelope = {"size": {"one_of": [1, 2]}}
    assert t.ok("grants_envelope_secret_problem", envelope=envelope) is None
    t.denied("grants_envelope_secret_problem", envelope={"password": {"one_of": ["x"]}})
    parties = {"requester_sovereign_id": "b", "provider_sovereign_id": "a"}
    basis = {"kind": "agreement", "basis_id": t.agreement["agreement_id"], "digest": DIGEST}
    window = {"capabilities": ["read"], "valid_from": at(), "valid_until": at(hours=1)}
    ask = window | {"basis": basis | parties | {"agreement": t.agreement}}
    ask |= {"policies": [t.policy()], "policy_public_keys": t.a}
    assert t.ok("grants_check_grant", **ask, envelope=envelope)["allowed"]
    t.denied("grants_check_grant", **ask, envelope={"size": {"one_of": [101]}})

    issuer = {"grant_id": "g", "issued_at": at(), "issuer_sovereign_id": "a", "issued_by": "a"}
    bearer = {"bearer_key_id": "b", "bearer_public_key": t.b[0], "bearer_sovereign_id": "b"}
    limits = {"max_uses": 1, "max_uses_per_time_token": 1, "parameter_envelope": envelope}
    bound = {"basis_kind": "agreement", "basis_id": "i", "basis_digest": DIGEST}
    bound["policy_binding"] = {"policy_set_digest": DIGEST}
    grant = t.signed(
        CapabilityGrant, "a", **issuer, **bearer, **limits, **bound, **window, **parties
    )
    assert t.ok("grants_grant_horizon", grant=grant) > grant["valid_until"]
    token = t.signed(TimeToken, "a", **issuer, use_sequence=0)
    done = {"grant_id": "g", "grant_digest": DIGEST, "use_sequence": 1, "time_token": token}
    done |= {"executor_sovereign_id": "b", "capability": "read", "outcome": "success"}
    use = t.signed(
        GrantExecutionEvidence, "b", **done, executed_at=at(), request_parameters={"size": 1}
    )
    assert t.ok("grants_use_secret_problem", use=use) is None
    ask = dict.fromkeys(("previous", "token_head", "revoked_at", "recorded_at"))
    ask |= {"use": use, "grant": grant, "token_keys": t.a, "raw_token": token}
    assert t.ok("grants_use_problem", **ask, admitted=0) is None
    assert t.denied("grants_use_problem", **ask, admitted=1)[0] == "grant_budget_exhausted"


def story_changes_out_of_band(t):
    change = {"resource_id": "doc/1", "capability": "write"}
    seen = {"action": "update", "changed_at": at(), "observed_at": at(), "source": "log"}
    observation = t.signed(
        ObservationRecord, "b", **change, **seen, source_event_id="1", observer_sovereign_id="b"
    )
    observer = t.executor(role="observer")
    assert t.ok("out_of_band_check_observation", observation=observation, key=observer)["accepted"]
    t.denied("out_of_band_check_observation", observation=observation, key=t.executor())
    why = {"justification": "outage", "evaluation_failure": "timeout", "outcome": "success"}
    why |= {"evaluation_request_digest": DIGEST, "executed_at": at(), "resource_action": "update"}
    broken = t.signed(BreakGlassRecord, "b", **change, **why, executor_sovereign_id="b")
    subject = {"subject_kind": "judgement", "subject_id": "j"}
    fix = {"change_kind": "observation", "change_id": "o", "outcome": "alerted", "steps": "none"}
    fix |= {"executor_sovereign_id": "b", "resource_id": "doc/1", "remediated_at": at()}
    remediation = t.signed(RemediationRecord, "b", **subject, **fix)
    for key, expect in ((t.executor(), t.ok), (t.executor(retired=True), t.denied)):
        expect("out_of_band_check_break_glass", record=broken, key=key)
        expect("remediation_check_remediation", record=remediation, key=key)
        expect("remediation_remediation_record_problem", raw=remediation, key=key)

    def approval(path, body):
        request = {"method": "POST", "path": path, "audience": t.a[0], "body": body}
        headers = sign_admin_request(t.key("c"), "c", **request)
        names = {"timestamp": "Timestamp", "nonce": "Nonce", "admin_signature": "Signature"}
        proof = {field: headers[f"X-Admin-{name}"] for field, name in names.items()}
        return request | proof | {"key_id": "c", "public_key": t.c[0]}

    asked = subject | {"justification": "needed"}
    request = approval("/admin/evidence/reviews", asked)
    assert t.ok("remediation_admin_approval_valid", approval=request)
    t.denied("remediation_admin_approval_valid", approval=request | {"nonce": "another"})
    decided = {"review_id": "r", "subject_digest": DIGEST, "opened_for": "review_required"}
    decided |= {"requested_at": at(), "decided_at": at(), "decided_by": "c", "decider_holder": "c"}
    decided |= {"verdict": "uphold", "issuer_sovereign_id": "a", "issued_by": "a"}
    signed = approval("/admin/evidence/reviews/r/decide", {"verdict": "uphold"})
    review = t.signed(ReviewRecord, "a", **subject, **decided, approval=signed)
    asked = asked | {"approval": request, "requested_by": "c", "requested_at": at()}
    for audiences, expect in ((t.a, t.ok), (t.b, t.denied)):
        expect("remediation_request_approval_problem", **asked, audiences=audiences)
        expect("remediation_review_approval_problem", review=review, audiences=audiences)
