"""Decisions, and what is signed around them."""

from tests.support.genesis_offline import at, by


def story_policy(t):
    policy = t.policy()
    assert "max_value.v1" in [gate["gate_type"] for gate in t.ok("context_gate_types")]
    assert t.ok("context_explain_policy", policy=policy)["gates"] == policy["gates"]
    assert t.ok("context_validate_boundary_policy", policy=policy)["valid"]
    unknown_gate = t.policy(gates=[{"gate_id": "g", "gate_type": "none.v1", "order": 1}])
    t.denied("context_validate_boundary_policy", policy=unknown_gate)
    assert t.ok("context_verify_boundary_policy", policy=policy, public_keys=t.a)["valid"]
    ask = {"active": [policy], "context": t.context(), "now": at()}
    assert t.ok("context_resolve_policies", **ask, public_keys=t.a)["applied"] == [policy]
    t.denied("context_resolve_policies", **ask, public_keys=t.b)

    rules = {"policies": [policy], "policy_public_keys": t.a}
    small, large = (t.evaluate(t.context(size=size), **rules) for size in (1, 101))
    assert (small["outcome"], large["outcome"]) == ("ok", "denied")
    verify = "context_verify_boundary_decision"
    assert t.ok(verify, decision=small["result"]["decision"], operator_public_keys=t.a)
    denial = t.denied(verify, decision=large["result"]["decision"], operator_public_keys=t.a)
    assert (denial["accepted"], denial["authorized"]) == (True, False)
    forged = t.evaluate(t.context(), responder_public_keys=t.c)
    foreign = t.evaluate(t.context() | {"agreement_id": "another"})
    for answer in (forged, foreign):
        assert answer["outcome"] == "denied"
        assert "decision" not in answer["result"]


def story_execution(t):
    decision, first = t.allowed["decision"], t.execution()
    second = t.execution(sequence_no=2, prior_record=first)
    keys = {"executor_public_keys_by_sovereign": {"b": t.b}}
    chain = {"decision_id": decision["decision_id"], "records": [first, second]}
    assert t.ok("execution_verify_evidence_chain", chain=chain, **keys)["chain_length"] == 2
    t.denied("execution_verify_evidence_chain", chain=chain | {"records": [second]}, **keys)
    stored = {
        "executor_key": t.executor(),
        "decision": decision,
        "context": t.allowed["context"],
        "prev_decision_record": None,
        "resource_head": None,
    }
    assert t.ok("evidence_store_validate_execution", evidence=first, **stored)["accepted"]
    gap = t.denied("evidence_store_validate_execution", evidence=second, **stored)
    assert gap["code"] == "evidence_chain_gap"
    assert t.ok("evidence_store_check_metadata_only", evidence=first) is None
    leaking = t.execution(execution_parameters={"password": "x"})
    t.denied("evidence_store_check_metadata_only", evidence=leaking)


def story_consensus_and_purge(t):
    decided = {
        "trace": t.allowed["justification_proof"]["trace"],
        "decision": t.allowed["decision"],
    }
    proof = t.ok("justification_sign_justification_proof", **decided, **by("a"))
    assert t.ok("justification_verify_justification_proof", proof=proof, issuer_public_keys=t.a)
    t.denied("justification_verify_justification_proof", proof=proof, issuer_public_keys=t.b)
    about = {"justification_proof": proof}
    votes = [
        t.ok(
            "consensus_cast_validator_vote",
            **about,
            validator_sovereign_id=v,
            vote=True,
            signer_ref=v,
        )
        for v in "bc"
    ]
    assert t.ok("consensus_assess_cascade_risk", votes=votes)[1] != "cascade_detected"
    copied = [vote | {"context_digest": "same"} for vote in votes]
    t.denied("consensus_assess_cascade_risk", votes=copied)
    panel = {"votes": votes, "required_threshold": 2, "validator_sovereign_ids": ["b", "c"]}
    assembler = {"assembler_signer_ref": "a", "issued_by": "a"}
    consensus = t.ok("consensus_assemble_consensus_proof", **about, **panel, **assembler)
    ask = {"proof": consensus, "assembler_public_keys": t.a}
    keys = {"b": t.b[0], "c": t.c[0]}
    assert t.ok("consensus_verify_consensus_proof", **ask, validator_public_keys=keys)["valid"]
    t.denied("consensus_verify_consensus_proof", **ask, validator_public_keys=keys | {"c": t.a[0]})

    def identity(seconds):
        return t.ok(
            "consensus_issue_ephemeral_identity",
            consensus_proof=consensus,
            bearer_sovereign_id="b",
            allowed_capabilities=["read"],
            valid_for_seconds=seconds,
            **by("a"),
        )

    ask = {"issuer_public_keys": t.a, "requested_capability": "read", "bearer_sovereign_id": "b"}
    assert t.ok("consensus_verify_ephemeral_identity", identity=identity(600), **ask)["valid"]
    t.denied("consensus_verify_ephemeral_identity", identity=identity(0), **ask)

    purger = {"purging_sovereign_id": "a", "signer_ref": "a"}
    receipts = [
        t.ok("purge_create_nullification_receipt", identity=identity(0), **purger) for _ in "12"
    ]
    own = {"operator_sovereign_id": "a", "signer_ref": "a"}
    root, levels = t.ok("purge_build_nullification_registry", receipts=receipts, **own)
    registry = {"receipts": receipts, "levels": levels, "registry_root": root}
    first = receipts[0]["receipt_id"]
    inclusion = t.ok("purge_prove_nullification_inclusion", receipt_id=first, **registry)
    ask = {"proof": inclusion, "registry_root": root, "issuer_public_keys": t.a}
    assert t.ok("purge_verify_nullification_inclusion", **ask, expected_receipt=receipts[0])[0]
    t.denied("purge_verify_nullification_inclusion", **ask, expected_receipt=receipts[1])


def story_data_usage(t):
    licence = {
        "licensor_sovereign_id": "a",
        "licensee_sovereign_id": "b",
        "allowed_source_ids": ["set"],
        "allowed_access_types": ["read"],
        "valid_from": at(hours=-1),
        "valid_until": at(hours=1),
    }
    policy = t.ok("data_usage_create_data_policy", policy=licence, signer_ref="a")
    t.ok("crypto_verify_artifact", model="DataLicensePolicy", record=policy, public_keys=t.a)
    sources = [{"source_id": "set", "source_type": "tabular", "owner_sovereign_id": "a"}]
    agent = {"agent_sovereign_id": "b", "decision_id": "d"}
    wish = {"sources": sources, "access_types": ["read"], "signer_ref": "b"}
    intent = t.ok("data_usage_create_data_access_intent", **agent, **wish)
    ask = {"intent": intent, "policy": policy, "agent_public_keys": t.b}
    assert t.ok("data_usage_verify_data_access_intent", **ask) == [True, None, []]
    access = {"intent_id": intent["intent_id"], "accessed_sources": sources, "accessed_at": at()}
    for used, expect in (("read", t.ok), ("export", t.denied)):
        fields = agent | access | {"access_types_used": [used]}
        record = t.ok("data_usage_create_data_record", record=fields, signer_ref="b")
        expect("data_usage_verify_data_access_record", record=record, **ask)


def story_oversight(t):
    policy = {"agreement_id": "g", "human_sovereign_id": "a", "allowed_capabilities": ["pay"]}
    policy |= {"policy_id": "p", "value_threshold": 10}
    ask = {"policy": policy, "requesting_sovereign_id": "b"}
    small, large = ({"proposed_action": {"capability": "pay", "value": v}} for v in (5, 50))
    assert t.ok("oversight_evaluate_oversight_policy", **ask, **small)["result"] == "automatic"
    t.denied("oversight_evaluate_oversight_policy", **ask, **large)
    agent = {"agent_signer_ref": "b", "issued_by": "b"}
    request, _ = t.ok("oversight_propose_commitment", **ask, **large, **agent)
    human = {"request": request, "policy": policy, "human_signer_ref": "a", "issued_by": "a"}
    assert t.ok("oversight_reject_commitment", **human)["approved"] is False
    _, commitment = t.ok("oversight_approve_commitment", **human)
    ask = {"commitment": commitment, "agent_public_keys": t.b, "request": request}
    assert t.ok("oversight_verify_dual_signed_commitment", **ask, human_public_keys=t.a)["valid"]
    t.denied("oversight_verify_dual_signed_commitment", **ask, human_public_keys=t.c)


def story_risk(t):
    ends = {"from_sovereign_id": "a", "to_sovereign_id": "b"}
    signal = t.ok("risk_signal_create_risk_signal", **ends, signer_ref="a")
    failure = {"evidence": t.execution(outcome="failure"), "signer_ref": "a"}
    lower, update, _ = t.ok("risk_signal_update_risk_signal", signal=signal, **failure)
    decayed = t.ok("risk_signal_decay_risk_signal", signal=lower, signer_ref="a")
    assert t.ok("risk_signal_inspect_risk", signal=decayed)["signal"] < 0.45
    gate = {"minimum_signal": 0.45, "issuer_public_keys": t.a}
    assert t.ok("risk_signal_check_risk_signal_gate", signal=signal, **gate) == [True, "ok"]
    t.denied("risk_signal_check_risk_signal_gate", signal=decayed, **gate)
    report = t.ok("risk_signal_assess_seed_isolation", signal=lower, history=[update])
    assert report["history_length"] == 1


def story_agent_integrity(t):
    rules = {"operator_sovereign_id": "a", "allowed_model_ids": ["m"], "valid_until": at(hours=1)}
    policy = t.ok("attestation_create_attestation_policy", policy=rules, signer_ref="a")
    agent = {"agent_sovereign_id": "b", "signer_ref": "b"}
    for model, expect in (("m", t.ok), ("other", t.denied)):
        runs = {"model_id": model, "model_version_tag": "1", "system_prompt": "p", "tool_ids": []}
        attestation = t.ok("logic_attestation_create_model_attestation", **agent, **runs)
        ask = {"attestation": attestation, "policy": policy, "agent_public_keys": t.b}
        expect("logic_attestation_verify_model_attestation", **ask)

    tree = {"system_prompt_hash": "h", "turn_count": 0, "total_token_estimate": 5}
    tree |= {"message_hashes": [], "tool_result_hashes": []}
    base = {"decision_id": "d", "base_context_tree": tree, "declared_segments": []}
    record = t.ok("context_integrity_create_context_integrity_record", **agent, **base)
    ask = {"record": record, "observed_segments": [], "agent_public_keys": t.b}
    verify = "context_integrity_verify_context_integrity"
    assert t.ok(verify, **ask, final_context_tree=tree)[1] == "valid"
    t.denied(verify, **ask, final_context_tree=tree | {"system_prompt_hash": "x"})
    assert t.ok("context_integrity_scan_for_injection_markers", content="hello") == []
    t.denied("context_integrity_scan_for_injection_markers", content="[INST]")


def story_remediation_rules(t):
    name = "remediation_"
    assert t.ok(f"{name}next_state", state="judged_denied", event="arm") == "remediation_due"
    refused = t.denied(f"{name}next_state", state="overdue", event="waive")
    assert refused["reason"] == "review_not_pending"
    assert t.ok(f"{name}rfc3339", value="2030-01-01T00:00:00+00:00") == "2030-01-01T00:00:00Z"
    plan = {"policies": [], "defaults": {"mode": "cancel"}}
    assert t.ok(f"{name}decision_plan", **plan, executed=None)["mode"] == "alert_only"
    change = {"action": "create", "version_id": "v", "rotatable": False, "evaluations": []}
    assert t.ok(f"{name}remediation_plan", **plan, **change, verdict="deny")["mode"] == "cancel"
    emergency = {
        "stands_for": "write",
        "justification_parameter": "why",
        "max_lifetime_seconds": 60,
    }
    policies = [t.policy(emergency=emergency)]
    assert t.ok(f"{name}emergency_map", policies=policies, at=at()) == {"read": "write"}
    asked = {"requested_by": "k1", "requester_holder": "one", "actor_holder": None}
    assert t.ok(f"{name}review_request_problem", **asked, actor=None) is None
    t.denied(f"{name}review_request_problem", **asked, actor="one")
    decided = asked | {"decided_by": "k2", "actor": None}
    assert t.ok(f"{name}review_holder_problem", **decided, decider_holder="two") is None
    t.denied(f"{name}review_holder_problem", **decided, decider_holder="one")
    rotation = {"rotation_executor": "b", "rotation_sequence": 2, "rotation_executed_at": at()}
    rotation |= {"record_executor": "b", "change_sequence": 1, "changed_at": None}
    assert t.ok(f"{name}rotation_problem", **rotation, already_cited=False) is None
    t.denied(f"{name}rotation_problem", **rotation, already_cited=True)
