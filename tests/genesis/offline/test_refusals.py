import subprocess
import sys

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from netmesh.genesis import offline, workflows
from tests.support.genesis_offline import GRAPH, PREFIX, Offline, at, by

FRESH = "freshness_issue_freshness_proof"
FEED = {
    "feed_sovereign_id": "b",
    "feed_sequence": 1,
    "feed_digest": "d",
    "issuer_sovereign_id": "a",
}


def verify(t, decision):
    name = "context_verify_boundary_decision"
    return t.call(name, decision=decision, operator_public_keys=t.a)


def refusal(answer):
    assert answer["outcome"] == "error", answer
    return answer["error"]["code"], answer["error"].get("field")


def test_declaring_the_tools_imports_no_core():
    code = "import sys, netmesh.genesis.workflows, netmesh.genesis.reference.prompts\n"
    subprocess.run(
        [sys.executable, "-c", code + "assert 'genesis_mesh' not in sys.modules"], check=True
    )


def test_no_schema_takes_a_key_a_pattern_or_a_signing_time():
    for tool in (*offline.TOOLS, *workflows.TOOLS):
        names = set(tool.schema()["properties"])
        signs = "sign" in tool.profiles
        assert any(name.endswith("signer_ref") for name in names) == signs, tool.name
        assert not any("signing_key" in name or "url" in name for name in names), tool.name
        assert not names & {"patterns", "registry", "call", *(["now"] if signs else [])}, tool.name


def test_a_signer_signs_only_with_the_tools_on_its_list(tmp_path):
    with Offline(tmp_path, signer_permissions={"a": [PREFIX + FRESH], "b": []}) as t:
        assert t.ok(FRESH, **FEED, **by("a"))["signature"]
        for signer in ("b", "c", "a.key"):
            assert refusal(t.call(FRESH, **FEED, **by(signer)))[0] == "signer_not_authorized"
        ends = {"from_sovereign_id": "a", "to_sovereign_id": "b"}
        other = t.call("risk_signal_create_risk_signal", **ends, signer_ref="a")
        assert refusal(other) == ("signer_not_authorized", "signer_ref")


def test_a_record_passes_by_handle(t):
    handle = t.call(FRESH, **FEED, **by("a"))["handle"]
    ask = {"issuer_public_keys": t.a, "required_sequence": 1}
    assert t.ok("freshness_verify_freshness_proof", proof=handle, **ask)["valid"]


def test_a_record_with_an_unknown_field_is_refused_at_any_depth(t):
    decision = t.allowed["decision"]
    gate = decision["gate_results"][0]
    for change, field in (
        ({"admin": True}, "admin"),
        ({"signature": decision["signature"] | {"alg": "none"}}, "signature.alg"),
        ({"gate_results": [gate | {"waived": True}]}, "gate_results.0.waived"),
    ):
        assert refusal(verify(t, decision | change)) == ("invalid_record", f"decision.{field}")
    untyped = {
        "model": "BoundaryDecision",
        "record": decision | {"admin": True},
        "public_keys": t.a,
    }
    assert refusal(t.call("crypto_verify_artifact", **untyped)) == (
        "invalid_record",
        "record.admin",
    )


def test_a_record_that_the_core_would_rewrite_is_refused(t):
    decision = t.allowed["decision"]
    respelled = {"decision_made_at": decision["decision_made_at"].replace("Z", "+00:00")}
    field = "decision.decision_made_at"
    assert refusal(verify(t, decision | respelled)) == ("invalid_record", field)
    assert refusal(verify(t, decision | {"authorized": "true"}))[0] == "invalid_record"
    evidence = t.execution()
    del evidence["execution_parameters"]
    chain = {"decision_id": decision["decision_id"], "records": [evidence]}
    keys = {"executor_public_keys_by_sovereign": {"b": t.b}}
    answer = t.call("execution_verify_evidence_chain", chain=chain, **keys)
    assert refusal(answer) == ("invalid_record", "chain.records.0.execution_parameters")


@settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_no_change_to_a_signed_decision_verifies(t, data):
    decision = t.allowed["decision"]
    field = data.draw(st.sampled_from(sorted(decision)))
    scalars = st.none() | st.booleans() | st.integers(0, 1) | st.text(max_size=4)
    value = data.draw(scalars | st.lists(scalars, max_size=1) | st.just({}))
    is_same = value is decision[field]
    assert (verify(t, decision | {field: value})["outcome"] == "ok") == is_same


def test_a_key_history_is_believed_only_from_its_root_key(t, authority):
    history = authority.get("/na/key-history")
    for root in (t.a[0], ""):
        keys = {"key_history": history, "root_public_key": root}
        answer = t.call("evidence_store_verify_store_anchors", anchors=[], na_public_keys=keys)
        assert refusal(answer)[1].startswith("na_public_keys")


def test_no_verifier_runs_without_a_key(t, authority):
    genesis, verify = authority.get("/genesis"), "key_succession_verify_key_history"
    for root in ({}, {"root_public_key": None}, {"root_public_key": ""}):
        assert (
            t.error(verify, genesis=genesis, successions=[], **root)["field"] == "root_public_key"
        )
    t.error("evidence_store_verify_store_anchors", anchors=[], na_public_keys=None)
    genesis["signatures"][0]["alg"] = "none"
    error = t.error(
        verify, genesis=genesis, successions=[], root_public_key=authority.root_public_key
    )
    assert error["field"] == "genesis.signatures.0.alg"


def test_bad_arguments_name_their_field(t):
    naive = t.call("privacy_bucket_timestamp", ts="2030-01-01T00:00:00", bucket_seconds=5)
    assert refusal(naive) == ("invalid_arguments", "ts")
    binary = t.call("privacy_normalize_payload_length", payload="not base64!", block_bytes=1)
    assert refusal(binary) == ("invalid_arguments", "payload")
    duplicate = t.error("evidence_store_parse_export_lines", lines=['{"a": 1, "a": 2}'])
    assert (duplicate["code"], "duplicate_key" in duplicate["message"]) == ("invalid_record", True)
    shapeless = t.error("connectome_build_connectome_view", graph={"recognition_edges": [1]})
    assert (shapeless["code"], "graph" in shapeless["message"]) == ("invalid_arguments", True)
    ends = {"source_sovereign_id": "a", "target_sovereign_id": "b"}
    wrapped = t.call("decision_evaluate_trust_decision", graph={"result": GRAPH}, **ends)
    assert refusal(wrapped) == ("invalid_arguments", "graph")


@pytest.mark.parametrize("spoil", [lambda key: key[:-1], lambda key: key[4:], lambda _: "a.pub"])
def test_a_mistyped_public_key_is_named_and_is_no_denial(t, spoil):
    keys = {"offerer_public_keys": t.a, "responder_public_keys": [*t.b, spoil(t.c[0])]}
    answer = t.call("agreement_verify_agreement", record=t.agreement, **keys)
    assert refusal(answer) == ("invalid_arguments", "responder_public_keys.1")


def test_what_the_core_will_not_sign_is_an_error_with_its_reason(t):
    ask = {"agreement": t.agreement, "bearer_sovereign_id": "b", "capabilities": ["delete"]}
    error = t.error("invocation_token_issue_invocation_token", **ask, **by("a"))
    assert (error["code"], "delete" in error["message"]) == ("operation_failed", True)


CHANGE = {"index": 1, "resource_id": "r", "action": "create", "changed_at": at()}
SIGNED = {"operator_sovereign_id": "a", "signer_ref": "a"}
PROFILE = {"sovereign_id": "a", "message_length_block_bytes": 10**12}
MESSAGE = {"payload": "AA==", "headers": {}, "dispatch_time": at(), "sender_sovereign_id": "a"}
TOO_MUCH = {
    "atlas_build_trust_path_cache": {"pairs": [["a", "c"]] * 25_001, "graph": GRAPH, **SIGNED},
    "audit_pack_check_completeness": {
        "changes": [CHANGE] * 317,
        "entries": [],
        "period": [at()] * 2,
    },
    "privacy_apply_privacy_profile": {**MESSAGE, "profile": PROFILE, "signer_ref": "a"},
    "privacy_normalize_payload_length": {"payload": "AA==", "block_bytes": 10**12},
}


@pytest.mark.parametrize("name", TOO_MUCH)
def test_too_much_work_is_refused(t, name):
    assert t.error(name, **TOO_MUCH[name])["code"] == "work_limit_exceeded"


def test_signatures_times_keys_are_bounded(t):
    record = t.agreement | {"signatures": t.agreement["signatures"] * 200}
    keys = {"offerer_public_keys": t.c * 300, "responder_public_keys": t.b}
    assert (
        t.error("agreement_verify_agreement", record=record, **keys)["code"]
        == "work_limit_exceeded"
    )
