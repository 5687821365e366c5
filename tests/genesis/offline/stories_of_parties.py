"""What sovereigns sign between themselves."""

import base64

from genesis_mesh.models.mediation import ExecutionMediationRequest, MediatedExecutionReceipt

from tests.support.genesis_offline import GRAPH, at, by, terms


def story_agreement(t):
    offer = t.offer()
    narrower = {"offer": offer, "offered_terms": terms("read"), "graph": GRAPH}
    counter = t.ok("agreement_build_counter", **narrower, **by("b"))
    agreed = t.ok("agreement_accept_counter", counter=counter, original_offer=offer, **by("a"))
    verify, keys = "agreement_verify_agreement", {"offerer_public_keys": t.a}
    assert t.ok(verify, record=agreed, responder_public_keys=t.b, **keys)["accepted"]
    assert t.ok(verify, record=t.agreement, responder_public_keys=t.b, **keys)["accepted"]
    refused = t.denied(verify, record=agreed, responder_public_keys=t.c, **keys)
    assert refused["reason"] == "invalid_responder_signature"


def story_delegation(t):
    half = t.ok(
        "delegation_build_delegation",
        parent=t.agreement,
        delegated_terms=terms("read", hours=1),
        graph=GRAPH,
        delegator_sovereign_id="b",
        delegate_sovereign_id="c",
        **by("b"),
    )
    hop = t.ok("delegation_cosign_delegation", record=half, graph=GRAPH, **by("c"))
    keys = {
        "root_offerer_public_keys": t.a,
        "root_responder_public_keys": t.b,
        "per_hop_keys": {"b": t.b, "c": t.c},
    }
    verify = "delegation_verify_delegation_chain"
    assert t.ok(verify, chain={"root": t.agreement, "hops": [hop]}, **keys)["chain_length"] == 1
    t.denied(verify, chain={"root": t.agreement, "hops": [half]}, **keys)


def story_graph(t):
    assert t.ok("connectome_build_connectome_view", graph=GRAPH)["summary"]["sovereign_count"] == 3
    explain, start = "connectome_explain_trust_path", {"graph": GRAPH, "source_sovereign_id": "a"}
    assert t.ok(explain, **start, target_sovereign_id="c")["hop_count"] == 2
    t.denied(explain, **start, target_sovereign_id="z")
    t.denied("decision_evaluate_trust_decision", **start, target_sovereign_id="z")
    evidence = t.evidence()
    assert t.ok("evidence_verify_trust_evidence", evidence=evidence, issuer_public_keys=t.a)
    t.denied("evidence_verify_trust_evidence", evidence=evidence, issuer_public_keys=t.b)


def story_atlas(t):
    own = {"graph": GRAPH, "operator_sovereign_id": "a", "signer_ref": "a"}
    assert t.ok("atlas_cache_trust_path", source="a", target="c", **own)["hop_count"] == 2
    cache = t.ok("atlas_build_trust_path_cache", pairs=[["a", "c"]], **own)
    found = t.ok("atlas_lookup_trust_path", cache=cache, source="a", target="c")
    assert found["path_sovereign_ids"] == ["a", "b", "c"]
    t.denied("atlas_lookup_trust_path", cache=cache, source="a", target="c", at_time=at(days=1))
    own["graph"] = {"recognition_edges": [{"from": "a", "to": "b", "status": "revoked"}]}
    graph, account = t.ok("atlas_prune_graph", policy={"operator_sovereign_id": "a"}, **own)
    assert (graph["recognition_edges"], account["removed_edge_count"]) == ([], 1)


def story_interoperability(t):
    agreement, evidence = t.agreement, t.evidence()
    svid = t.ok("spiffe_agreement_to_svid", record=agreement)
    assert t.ok("spiffe_svid_to_agreement_fields", svid=svid)["capabilities"] == ["read", "write"]
    assert "VerifiableCredential" in t.ok("w3c_vc_agreement_to_vc", record=agreement)["type"]
    credential = t.ok("w3c_vc_trust_evidence_to_vc", evidence=evidence)
    assert t.ok("w3c_vc_vc_to_trust_evidence_fields", vc=credential)["verdict"] == "allow"
    token = t.ok("jose_decision_to_jwt", decision=t.allowed["decision"], signer_ref="a")
    assert t.ok("jose_jwt_to_decision_claims", token=token, verify_key_b64=t.a[0])["gm:authorized"]
    assert t.denied("jose_jwt_to_decision_claims", token=token, verify_key_b64=t.b[0]) is None
    for change in ({"authorized": False}, {"decision_valid_until": "2020-01-01T00:00:00Z"}):
        token = t.ok(
            "jose_decision_to_jwt", decision=t.allowed["decision"] | change, signer_ref="a"
        )
        assert t.denied("jose_jwt_to_decision_claims", token=token, verify_key_b64=t.a[0])


def story_tokens(t):
    token = t.token()
    use = {"token": token, "action_tag": "read", "outcome": "success", "used_by": "b"}
    record = t.ok("invocation_token_record_invocation_use", **use, signer_ref="b")
    ask = {"issuer_public_keys": t.a, "requested_capability": "read", "bearer_sovereign_id": "b"}
    verify = "invocation_token_verify_invocation_token"
    assert t.ok(verify, token=token, **ask)["valid"]
    assert (
        t.denied(verify, token=token, use_records=[record], **ask)["reason"] == "budget_exhausted"
    )


def story_freshness(t):
    feed = {"feed_sovereign_id": "b", "feed_sequence": 3, "feed_digest": "d"}
    proof = t.ok("freshness_issue_freshness_proof", **feed, issuer_sovereign_id="a", **by("a"))
    ask = {"proof": proof, "issuer_public_keys": t.a}
    assert t.ok("freshness_verify_freshness_proof", **ask, required_sequence=3)["valid"]
    t.denied("freshness_verify_freshness_proof", **ask, required_sequence=4)


def story_disclosure(t):
    held, name = {"capabilities": ["read", "write"]}, "selective_disclosure_"
    commitment = t.ok(f"{name}commit_capabilities", **held, agreement=t.agreement, **by("a"))
    shown = {"capability": "write", "commitment": commitment, "prover_sovereign_id": "b"}
    proof = t.ok(f"{name}prove_capability_membership", **held, **shown)
    nullifier = t.ok(f"{name}issue_nullifier", proof=proof, **by("b"))
    ask = {"proof": proof, "commitment": commitment, "issuer_public_keys": t.a}
    assert t.ok(f"{name}verify_capability_proof", **ask, nullifier=nullifier)["valid"]
    spent = {"nullifier": nullifier, "used_nullifiers": [nullifier["nullifier_id"]]}
    t.denied(f"{name}verify_capability_proof", **ask, **spent)


def story_discovery(t):
    def announce(signer, sequence):
        return t.ok(
            "overlay_discovery_create_discovery_record",
            sovereign_id="a",
            na_public_key_b64=t.a[0],
            endpoints=["https://a.example"],
            capabilities_hash="h",
            sequence_no=sequence,
            signer_ref=signer,
        )

    records = [announce("a", 1), announce("a", 2)]
    assert t.ok("overlay_discovery_verify_discovery_record", record=records[0])[0]
    t.denied("overlay_discovery_verify_discovery_record", record=announce("b", 1))
    cache, _ = t.ok("overlay_discovery_merge_discovery_records", existing=[], incoming=records)
    assert [entry["record"] for entry in cache] == records[1:]
    own = {"operator_sovereign_id": "a", "signer_ref": "a"}
    feed = t.ok("overlay_discovery_build_discovery_feed", records=records, **own)
    t.ok("crypto_verify_artifact", model="DiscoveryFeed", record=feed, public_keys=t.a)


def story_keys(t):
    assert t.ok("node_auth_decode_ed25519_public_key", public_key_b64=t.a[0]) == t.a[0]
    assert t.ok("node_auth_executor_key_id", public_key_b64=t.a[0]).startswith("edge-")
    data = b"\xfb\xff signed"
    signature = base64.b64encode(t.key("a").sign(data).signature).decode()
    ask = {"data": base64.b64encode(data).decode(), "signature_b64": signature}
    assert t.ok("crypto_verify_detached_signature", **ask, public_key=t.a[0])["valid"]
    t.denied("crypto_verify_detached_signature", **ask, public_key=t.b[0])


def story_privacy(t):
    rules = {"sovereign_id": "a", "message_length_block_bytes": 8}
    profile = t.ok("privacy_create_privacy_profile", profile=rules, signer_ref="a")
    headers = {"x-device": "laptop"}
    assert t.ok("privacy_scan_metadata_fingerprints", headers=headers, profile=profile) == [
        *headers
    ]
    assert t.ok("privacy_normalize_payload_length", payload="+/8=", block_bytes=3) == "+/8A"
    bucket = t.ok("privacy_bucket_timestamp", ts="2030-01-01T00:00:59Z", bucket_seconds=30)
    assert bucket == "2030-01-01T00:00:30Z"
    message = {"payload": "aGk=", "headers": headers, "dispatch_time": at(), "profile": profile}
    sender = {"sender_sovereign_id": "a", "signer_ref": "a"}
    envelope, padded, _ = t.ok("privacy_apply_privacy_profile", **message, **sender)
    assert (envelope["retained_headers"], base64.b64decode(padded)) == ({}, b"hi" + bytes(6))


def story_mediation(t):
    common = {"agent_sovereign_id": "b", "decision_id": t.allowed["decision"]["decision_id"]}
    token = t.token()
    request = t.signed(
        ExecutionMediationRequest,
        "b",
        **common,
        requested_capability="read",
        invocation_token=token,
        subprocess_command=["date"],
        requested_at=at(),
    )
    ask = {
        "request": request,
        "boundary_decision": t.allowed["decision"],
        "agent_public_keys": t.b,
        "operator_public_keys": t.a,
        "token_issuer_public_keys": {token["issuer_sovereign_id"]: t.a},
    }
    assert t.ok("mediation_validate_mediation_request", **ask, command_allowlist=["date"])[0]
    t.denied("mediation_validate_mediation_request", **ask, command_allowlist=["id"])
    ran = {"request_id": "r", "capability": "read", "subprocess_pid": 9, "mediated_at": at()}
    receipt = t.signed(MediatedExecutionReceipt, "c", **common, **ran, guard_sovereign_id="c")
    assert t.ok("mediation_verify_guard_receipt", receipt=receipt, guard_public_keys=t.a + t.c) == {
        "valid": True,
        "signed_by": t.c,
    }
    t.denied("mediation_verify_guard_receipt", receipt=receipt, guard_public_keys=t.a)
