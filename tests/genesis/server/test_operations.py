"""Every HTTP operation against a real authority: a success, and a refusal where there is one."""

from datetime import UTC, datetime, timedelta

from genesis_mesh.crypto import load_private_key
from genesis_mesh.models.agreement import AgreementTerms, CapabilityOffer
from genesis_mesh.models.key_succession import KeySuccessionRecord
from genesis_mesh.trust.agreement import build_counter
from genesis_mesh.trust.key_succession import sign_succession

from netmesh.genesis.server.routes import decisions, membership, recognition
from tests.genesis.server.stage import Signer, hours, playing, window

STRANGER = Signer("stranger")
UNCONDITIONAL = {
    *("health_health", "health_healthz", "health_readyz", "health_metrics", "health_list_nodes"),
    *("public_get_genesis", "public_get_policy", "public_sovereign_metadata", "public_atlas_json"),
    *("crl_get_crl", "key_history_key_history", "discovery_list_agents"),
}


def test_membership(tmp_path):
    with playing(membership.ROUTES, tmp_path, never_refused=UNCONDITIONAL) as na:
        read_what_is_public(na)
        publish_and_roll_back(na)
        live_as_a_node(na)
        manage_keys(na)


def read_what_is_public(na):
    assert na.ok("health_health")["network"] == "testnet"
    assert na.ok("health_healthz") == {"status": "ok"}
    assert na.ok("health_readyz")["status"] == "ready"
    assert "genesis_mesh_na_issued_certs_total 0" in na.ok("health_metrics")
    assert na.last["response_format"] == "text"
    assert na.ok("public_get_genesis")["root_public_key"] == na.authority.root_public_key
    assert na.ok("public_sovereign_metadata")["sovereign_id"] == "testnet"
    assert na.ok("public_atlas_json")


def publish_and_roll_back(na):
    na.ok("admin_publish_policy", {"policy_id": "one", "allowed_ports": [443], "routing": {}})
    na.ok("admin_publish_policy", {"policy_id": "two"})
    na.ok("admin_rollback_policy", {"policy_id": "one"})
    assert na.ok("public_get_policy")["allowed_ports"] == [443]
    assert {"one", "two"} <= {v["policy_id"] for v in na.ok("admin_policy_history")["versions"]}


def live_as_a_node(na):
    assert na.ok("admin_create_invite", {"roles": ["role:service:x"]})["token_id"]
    certificate, attestation = na.enroll_edge()
    own, key = {"cert_id": certificate["cert_id"]}, certificate["node_public_key"]
    assert na.ok("enrollment_heartbeat", own | {"agent": {"version": "1"}})["ack"]
    assert na.ok("health_list_nodes") == {"count": 1}
    assert list(na.ok("nodes_roster")["nodes"]) == [own["cert_id"]]
    assert attestation["attestation_id"] in str(na.ok("edge_node_state", own))
    assert key in str(na.ok("edge_list_edge_nodes", query={"status": "online", "limit": 5}))

    endpoint = {"host": "127.0.0.1", "port": 9, "scheme": "udp"}
    agent = {"agent_id": "a", "network_name": "testnet", "capabilities": ["x y"]}
    agent["endpoint"] = endpoint
    na.ok("discovery_register_agent", agent)
    assert na.ok("discovery_list_agents", query={"capability": "x y"})["count"] == 1
    assert na.ok("discovery_get_agent", path={"node_public_key": key})["endpoint"] == endpoint
    na.ok("discovery_delete_agent")
    na.rejected("discovery_delete_agent", [404])
    na.rejected("discovery_get_agent", [404], path={"node_public_key": key})

    own = {"cert_id": na.ok("enrollment_renew_certificate", own)["cert_id"]}
    na.ok("admin_revoke_certificate", own | {"reason": "key_compromise"})
    assert own["cert_id"] in str(na.ok("crl_get_crl")["revoked_certificates"])
    for name in ("enrollment_heartbeat", "enrollment_renew_certificate", "edge_node_state"):
        assert na.rejected(name, [403], own) == "certificate_revoked"
    na.rejected("discovery_register_agent", [403], agent)
    na.ok("admin_create_invite")
    again = na.rejected("enrollment_request_join", [403], invitation=na.last["handle"])
    assert again == "node_key_compromised"


def manage_keys(na):
    change = na.ok("out_of_band_propose_holder", {"holder": "audit"}, path={"key_id": "read"})
    proposal = {"proposal_id": change["proposal_id"]}
    na.ok("out_of_band_approve_holder", path=proposal, authority="second")
    assert "audit" in {each["holder"] for each in na.ok("out_of_band_operator_holders")["holders"]}
    assert na.ok("admin_revoke_operator_key", path={"key_id": "second"})["revoked"]
    na.rejected("nodes_roster", [401], authority="second")

    na.ok("key_history_reissue")
    successor, now = Signer("next"), datetime.now(UTC)
    record = KeySuccessionRecord(
        sovereign_id="testnet",
        key_sequence=2,
        previous_key_id=na.authority.service.key_id,
        previous_public_key=na.authority.public_key,
        new_key_id="next",
        new_public_key=successor.public,
        issued_at=now,
        effective_at=now + timedelta(days=1),
        new_valid_to=now + timedelta(days=100),
    )
    record = sign_succession(record, load_private_key(str(na.authority.out / "root.key")), "root")
    record = sign_succession(record, successor.key, "next")
    na.ok("key_history_succession", {"succession": record.to_wire()})
    assert len(na.ok("key_history_key_history")["successions"]) == 1


def test_recognition(tmp_path):
    unconditional = {
        *("attestations_list_attestations", "treaties_list_treaties"),
        *("treaties_recognition_graph", "treaties_connectome_json"),
    }
    with playing(recognition.ROUTES, tmp_path, never_refused=unconditional) as na:
        attest_and_revoke(na)
        recognize_a_peer(na)
        sign_trust_evidence(na)


def attest_and_revoke(na):
    own = {"sovereign_id": "testnet", "public_keys": [na.authority.public_key]}
    own["allowed_roles"] = ["role:client"]
    policy = {"local_sovereign_id": "testnet", "recognized_issuers": [own]}
    na.rejected("attestations_get_recognition_policy", [404])
    na.ok("attestations_save_recognition_policy", {"recognition_policy": policy})
    assert len(na.ok("attestations_get_recognition_policy")["recognized_issuers"]) == 1

    attestation = na.attest()
    held = {"attestation": na.last["handle"]}
    its = {"attestation_id": attestation["attestation_id"]}
    assert na.ok("attestations_get_attestation", path=its)["attestation"] == attestation
    na.rejected("attestations_get_attestation", [404], path={"attestation_id": "a?b#c é"})
    assert na.ok("attestations_list_attestations", query={"status": "active"}) == {"count": 1}
    assert na.ok("attestations_roster", query={"subject_id": "a&b=é +"})["count"] == 0
    assert na.ok("attestations_roster", query={"subject_id": "vendor"})["count"] == 1
    assert na.ok("attestations_verify_attestation", held)["accepted"]

    # A treaty with itself lets one authority be both the issuer and the verifier.
    subject = {"subject_sovereign_id": "testnet", "subject_public_keys": own["public_keys"]}
    na.ok("treaties_issue_treaty", subject | {"scope": {"allowed_roles": ["role:client"]}})
    both = held | {"treaty": na.last["handle"]}
    assert na.ok("treaties_verify_attestation_with_treaty", both)["accepted"]
    na.ok("attestations_revoke_attestation", {"reason": "left"}, path=its)
    assert not na.denied("attestations_verify_attestation", held)["accepted"]
    feed = na.ok("attestations_sovereign_revocation_feed")
    other = {"issuer_sovereign_id": "other"}
    na.rejected("attestations_sovereign_revocation_feed", [400, 403, 404], query=other)
    assert na.ok("treaties_import_sovereign_revocation_feed", {"feed": feed})["revoked_count"] == 1
    assert "revoked" in na.denied("treaties_verify_attestation_with_treaty", both)["reason"]


def recognize_a_peer(na):
    subject = {"subject_sovereign_id": "peer", "subject_public_keys": [STRANGER.public]}
    treaty = na.ok("treaties_issue_treaty", subject)
    its, pair = {"treaty_id": treaty["treaty_id"]}, {"from": "testnet", "to": "peer"}
    assert na.ok("treaties_get_treaty", path=its)["treaty"] == treaty
    na.rejected("treaties_get_treaty", [404], path={"treaty_id": "none"})
    assert na.ok("treaties_list_treaties", query={"subject_sovereign_id": "peer"})["count"] == 1
    assert na.ok("treaties_verify_treaty", {"treaty": treaty})["accepted"]
    assert its["treaty_id"] in str(na.ok("treaties_recognition_graph"))
    assert "peer" in str(na.ok("treaties_connectome_json"))
    assert na.ok("treaties_connectome_trust_path", query=pair)["trusted"]
    na.ok("treaties_revoke_treaty", path=its)
    assert "revoked" in na.denied("treaties_verify_treaty", {"treaty": treaty})["reason"]
    na.denied("treaties_connectome_trust_path", query=pair)


def sign_trust_evidence(na):
    decision = {"source_sovereign_id": "testnet", "target_sovereign_id": "peer"}
    decision |= {"verdict": "allow", "trusted": True, "evaluated_at": hours(0)}
    evidence = {"evidence": na.ok("evidence_build", {"decision": decision})}
    assert na.ok("evidence_verify", evidence)["verdict"] == "allow"
    na.denied("evidence_verify", evidence | {"issuer_public_keys": [STRANGER.public]})
    blocked = decision | {"verdict": "block", "trusted": False}
    evidence = {"evidence": na.denied("evidence_build", {"decision": blocked})}
    assert na.denied("evidence_verify", evidence)["accepted"]


def test_decisions(tmp_path):
    with playing(decisions.ROUTES, tmp_path) as na:
        agreement = negotiate(na)
        reach_consensus(na, decide_under_policies(na, agreement))
        disclose(na, agreement)
        license_data(na)


def negotiate(na):
    """The agreement that a peer counters and the authority accepts."""
    peer = Signer("peer")
    treaty = {"subject_sovereign_id": "peer", "subject_public_keys": [peer.public]}
    na.ok("treaties_issue_treaty", treaty | {"scope": {"allowed_roles": ["role:client"]}})
    terms = {"capabilities": ["read", "write"], **window()}
    offered = {"responder_sovereign_id": "peer", "expires_at": hours(1)}
    offer = na.ok("agreement_build_offer", terms | offered)
    narrower = terms | {"capabilities": ["read"]}
    assert na.ok("agreement_build_counter", narrower | {"offer": offer})["signatures"]
    assert na.ok("agreement_accept", {"offer": offer})["offer_id"] == offer["offer_id"]

    graph = na.ok("treaties_recognition_graph")
    graph["recognition_edges"] += [
        edge | {"from": edge["to"], "to": edge["from"]} for edge in graph["recognition_edges"]
    ]
    counter = build_counter(
        CapabilityOffer(**offer), AgreementTerms(**narrower), graph, peer.key, issued_by="peer"
    )
    countered = {"counter": counter.model_dump(mode="json"), "original_offer": offer}
    agreement = na.ok("agreement_accept", countered)
    signed = {"agreement": agreement, "offerer_public_keys": [na.authority.public_key]}
    assert na.ok("agreement_verify", signed | {"responder_public_keys": [peer.public]})["accepted"]
    na.denied("agreement_verify", signed | {"responder_public_keys": [STRANGER.public]})
    return agreement


def decide_under_policies(na, agreement):
    ask = {"agreement": agreement, "requested_capability": "read"}
    assert na.ok("boundary_decide", ask)["authorized"]
    assert na.ok("boundary_verify", {"decision": na.last["handle"]})["authorized"]
    denial = na.denied("boundary_decide", ask | {"requested_capability": "write"})
    # The denial is authentic, and is still no permission.
    assert na.denied("boundary_verify", {"decision": denial})["accepted"]

    limit = {"path": "request_parameters.size", "max": 100}
    gate = {"gate_id": "size", "gate_type": "max_value.v1", "order": 1, "config": limit}
    draft = {"policy_id": "p", "selector": {"capabilities": ["read"]}, "gates": [gate], **window()}
    assert na.ok("boundary_policy_validate_policy", draft)["valid"]
    na.denied("boundary_policy_validate_policy", draft | {"gates": [gate | {"gate_type": "x.v1"}]})
    policy = na.ok("boundary_policy_publish_policy", draft)
    assert na.ok("boundary_policy_verify_policy", {"policy": policy})["valid"]
    na.denied("boundary_policy_verify_policy", {"policy": policy | {"description": "changed"}})
    its, version = {"policy_id": "p"}, {"version": 1}
    na.ok("boundary_policy_activate_policy", version, path=its)
    assert len(na.ok("boundary_policy_list_policies")["policies"]) == 1
    assert "'p'" in str(na.ok("boundary_policy_active_policies"))
    assert len(na.ok("boundary_policy_policy_history", path=its)["versions"]) == 1

    small, large = ({"context": {"request_parameters": {"size": size}}} for size in (1, 101))
    na.denied("boundary_policy_evaluate", ask | large)
    assert na.last["http_status"] == 201
    certificate, attestation = na.enroll_edge()
    own = {"cert_id": certificate["cert_id"], "attestation_id": attestation["attestation_id"]}
    own["requested_capability"] = "read"
    assert na.ok("edge_node_boundary_evaluate", own | small)["decision"]["authorized"]
    na.denied("edge_node_boundary_evaluate", own | large)
    na.ok("boundary_policy_deactivate_policy", version, path=its)
    na.ok("boundary_policy_evaluate", ask | large)
    handle = na.last["handle"]
    assert na.last["records"] == [f"{handle}/decision", f"{handle}/justification_proof"]
    return f"{handle}/justification_proof"


def reach_consensus(na, justification):
    about = {"justification_proof": justification}
    na.ok("consensus_vote", about | {"vote": True})
    quorum = {"required_threshold": 1, "validator_sovereign_ids": ["testnet"]}
    proof = na.ok("consensus_proof", about | quorum | {"votes": [na.last["handle"]]})
    for expect, key in ((na.ok, na.authority.public_key), (na.denied, STRANGER.public)):
        expect("consensus_verify", {"proof": proof, "validator_public_keys": {"testnet": key}})


def disclose(na, agreement):
    held = {"capabilities": ["read"]}
    commitment = {"commitment": na.ok("disclosure_commit", held | {"agreement": agreement})}
    claim = held | commitment | {"prover_sovereign_id": "testnet"}
    proof = {"proof": na.ok("disclosure_prove", claim | {"capability": "read"})}
    na.rejected("disclosure_prove", [400, 422], claim | {"capability": "write"})
    assert na.ok("disclosure_verify", proof | commitment)["valid"]
    na.denied("disclosure_verify", proof | commitment | {"issuer_public_keys": [STRANGER.public]})
    assert na.ok("disclosure_nullifier", proof)["signature"]


def license_data(na):
    na.rejected("data_usage_get_policy", [404])
    terms = {"allowed_source_ids": ["db"], "allowed_access_types": ["read"], **window()}
    policy = na.ok("data_usage_create_policy", terms | {"licensee_sovereign_id": "testnet"})
    assert na.ok("data_usage_get_policy") == policy
    source = {"source_id": "db", "source_type": "public", "owner_sovereign_id": "testnet"}
    for expect, access in ((na.ok, "read"), (na.denied, "train")):
        intent = na.ok("data_usage_create_intent", {"sources": [source], "access_types": [access]})
        expect("data_usage_verify", {"intent": intent, "policy": policy})
