"""A server whose three signers may use every offline tool, and records to start from."""

from datetime import UTC, datetime, timedelta
from functools import cached_property

from genesis_mesh.crypto import load_private_key, sign_model

from netmesh.genesis import offline
from netmesh.genesis.server.records import to_wire
from tests.support.genesis_mcp import Tools, write_key

PREFIX = "gm_offline_"
SIGNING = [tool.name for tool in offline.TOOLS if "sign" in tool.profiles]
GRAPH = {
    "sovereigns": [{"sovereign_id": name} for name in "abc"],
    "recognition_edges": [
        {"from": x, "to": y, "treaty_id": x + y, "status": "active", "lifecycle_state": "active"}
        for x, y in ("ab", "ba", "bc", "cb")
    ],
}


def at(**offset):
    return (datetime.now(UTC) + timedelta(**offset)).isoformat()


def terms(*capabilities, hours=2):
    return {
        "capabilities": capabilities,
        "valid_from": at(hours=-1),
        "valid_until": at(hours=hours),
    }


class Offline(Tools):
    """Names may leave out `gm_offline_`. `a`, `b` and `c` each list a signer's public key."""

    def __init__(self, directory, **config):
        self.directory, self.ran = directory, set()
        self.a, self.b, self.c = ([write_key(directory / f"{name}.key")] for name in "abc")
        signers = {
            "signer_files": {name: f"{name}.key" for name in "abc"},
            "signer_permissions": dict.fromkeys("abc", SIGNING),
        }
        super().__init__(directory, **signers | config)

    def call(self, name, /, **arguments):
        name = name if name.startswith(("gm_", "na_")) else PREFIX + name
        answer = super().call(name, **arguments)
        if answer["outcome"] != "error":
            self.ran.add(name)
        return answer

    def key(self, signer):
        return load_private_key(str(self.directory / f"{signer}.key"))

    def signed(self, model, signer, /, **fields):
        """A record that no tool makes."""
        record = model(**fields)
        record.signature = sign_model(record, self.key(signer), signer)
        return to_wire(record)

    def executor(self, signer="b", **fields):
        public_key = getattr(self, signer)[0]
        return {
            "key_id": signer,
            "public_key": public_key,
            "executor_sovereign_id": signer,
            **fields,
        }

    def offer(self):
        return self.ok(
            "agreement_build_offer",
            offerer_sovereign_id="a",
            responder_sovereign_id="b",
            requested_terms=terms("read", "write"),
            graph=GRAPH,
            expires_at=at(hours=3),
            **by("a"),
        )

    @cached_property
    def agreement(self):
        half = self.ok("agreement_accept_offer", offer=self.offer(), graph=GRAPH, **by("b"))
        return self.ok("agreement_cosign_agreement", record=half, **by("a"))

    def context(self, capability="read", **parameters):
        fields = {
            "agreement_id": self.agreement["agreement_id"],
            "requester_sovereign_id": "b",
            "provider_sovereign_id": "a",
            "requested_capability": capability,
            "request_parameters": parameters,
        }
        return self.ok("context_create_context", context=fields)

    def evaluate(self, context, **changes):
        arguments = {
            "context": context,
            "agreement": self.agreement,
            "offerer_public_keys": self.a,
            "responder_public_keys": self.b,
            "operator_sovereign_id": "a",
        }
        return self.call("context_evaluate_context", **arguments | by("a") | changes)

    @cached_property
    def allowed(self):
        """A request's `context`, its `decision` and its `justification_proof`."""
        context = self.context()
        return self.evaluate(context)["result"] | {"context": context}

    def execution(self, decision=None, **changes):
        return self.ok(
            "execution_record_execution",
            decision=decision or self.allowed["decision"],
            executor_sovereign_id="b",
            executed_capability="read",
            **{"outcome": "success"} | by("b") | changes,
        )

    def policy(self, **changes):
        gate = {"path": "request_parameters.size", "max": 100}
        fields = {
            "policy_id": "small",
            "version": 1,
            "valid_from": at(hours=-1),
            "valid_until": at(hours=9),
            "selector": {"capabilities": ["read"]},
            "gates": [{"gate_id": "size", "gate_type": "max_value.v1", "order": 1, "config": gate}],
            "issued_at": at(),
            "issued_by": "a",
            "issuer_sovereign_id": "a",
        }
        return self.ok("context_sign_boundary_policy", policy=fields | changes, **by("a"))

    def evidence(self, graph=GRAPH):
        ends = {"source_sovereign_id": "a", "target_sovereign_id": "b"}
        return self.ok(
            "evidence_build_trust_evidence",
            decision=self.ok("decision_evaluate_trust_decision", graph=graph, **ends),
            issuer_sovereign_id="a",
            graph_digest=self.ok("evidence_graph_digest_from_export", graph=graph),
            **by("a"),
        )

    def token(self):
        return self.ok(
            "invocation_token_issue_invocation_token",
            agreement=self.agreement,
            bearer_sovereign_id="b",
            capabilities=["read"],
            max_invocations=1,
            **by("a"),
        )

    def execute_at(self, authority):
        """Leave a decision and its execution in the authority's store, and anchor them."""
        if not authority.get("/admin/evidence/executor-keys", operator="read")["executor_keys"]:
            authority.post("/admin/evidence/executor-keys", self.executor())
        subject = {
            "subject_id": "b",
            "roles": ["role:client"],
            "claims": {"capabilities": ["read"]},
        }
        attestation = authority.post("/admin/attestations", subject)
        request = {"attestation_id": attestation["attestation_id"], "requested_capability": "read"}
        decision = authority.post("/admin/boundary/evaluate", request)["decision"]
        resource = {"resource_id": f"doc/{decision['decision_id']}", "resource_action": "create"}
        evidence = self.execution(decision, **resource)
        authority.post("/evidence/execution", {"evidence": evidence}, operator=None)
        authority.post("/admin/evidence/anchors", {})
        return evidence


def by(signer):
    return {"signer_ref": signer, "issued_by": signer}


def entry_of(authority):
    """An authority as the config's `authorities` has it."""
    renamed = {"authority_url": "url", "authority_public_key": "public_key"}
    config = authority.config(profiles=None, allow_http_loopback=None)
    return {renamed.get(key, key): value for key, value in config.items()}
