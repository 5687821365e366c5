"""The Genesis core's public vectors, through the MCP server's offline tools.

GENESIS_VECTORS names their folder, from under `conformance/` in the core's repository.
"""

import base64
import json
import os
from pathlib import Path

import pytest

pytest.importorskip("genesis_mesh")

from tests.support.genesis_offline import Offline

FOLDER = os.environ.get("GENESIS_VECTORS")
DURING = "2026-01-01T00:00:30Z"

pytestmark = [
    pytest.mark.conformance,
    pytest.mark.skipif(not FOLDER, reason="set GENESIS_VECTORS to the core's vectors"),
]


def signatures(t, given, expected):
    result = t.call(
        "crypto_verify_detached_signature",
        data=base64.b64encode(given["canonical_json"].encode()).decode(),
        signature_b64=(expected | given)["signature_b64"],
        public_key=given["public_key_b64"],
    )["result"]
    return expected | result


def treaties(t, given, _):
    return t.ok("treaty_verify_recognition_treaty", **given, current_time=DURING)


def revocation(t, given, _):
    return t.ok("treaty_verify_sovereign_revocation_feed", **given)


def trust_evidence(t, given, _):
    return t.ok("evidence_verify_trust_evidence", **given)


def attestations(t, given, _):
    valid, reason = t.ok("logic_attestation_verify_model_attestation", **given, at_time=DURING)
    return {"valid": valid, "reason": reason}


def consensus(t, given, _):
    result = t.ok("consensus_verify_consensus_proof", **given, at_time=DURING)
    return result | {"vote_count": len(given["proof"]["votes"])}


def data_usage(t, given, _):
    valid, _, violations = t.ok("data_usage_verify_data_access_intent", **given, at_time=DURING)
    return {"valid": valid, "violation_count": len(violations)}


def ibct(t, given, _):
    ask = given | {"bearer_sovereign_id": given["token"]["bearer_sovereign_id"], "at_time": DURING}
    granted = [
        name
        for name in ("read", "write")
        if t.call("invocation_token_verify_invocation_token", **ask, requested_capability=name)[
            "result"
        ]["valid"]
    ]
    return {"valid": bool(granted), "capabilities": granted}


def selective_disclosure(t, given, expected):
    if "nullifier" not in expected:
        result = t.ok("selective_disclosure_verify_capability_proof", **given, now=DURING)
        return result | {"capability": given["proof"]["revealed_capability"]}
    # A nullifier has a random nonce: theirs must verify, and ours must be of the same proof.
    theirs = expected["nullifier"]
    prover = theirs["prover_sovereign_id"]
    t.ok("crypto_verify_artifact", model="CapabilityNullifier", record=theirs, public_keys=[prover])
    ours = t.ok("selective_disclosure_issue_nullifier", **given, signer_ref="a", issued_by=prover)
    fresh = ("nullifier_id", "nonce", "issued_at", "expires_at", "signature")
    return {"nullifier": ours | {name: theirs[name] for name in fresh}}


SUITES = [
    attestations,
    consensus,
    data_usage,
    ibct,
    revocation,
    selective_disclosure,
    signatures,
    treaties,
    trust_evidence,
]


@pytest.mark.parametrize("suite", SUITES)
def test_vectors(tmp_path, suite):
    vectors = json.loads(Path(FOLDER, f"{suite.__name__}.json").read_text())["vectors"]
    assert vectors
    with Offline(tmp_path) as tools:
        for vector in vectors:
            expected = vector["expected"]
            result = suite(tools, vector["input"], expected)
            assert {name: result[name] for name in expected} == expected, vector["id"]
