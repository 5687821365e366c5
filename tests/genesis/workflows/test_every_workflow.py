"""Each workflow against real authorities."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from genesis_mesh.crypto import load_private_key
from genesis_mesh.models.key_succession import KeySuccessionRecord
from genesis_mesh.trust.key_succession import sign_succession

from netmesh.genesis import workflows
from netmesh.genesis.offline import work
from netmesh.genesis.workflows import anchors
from tests.genesis.workflows.rig import ROLES, TREATIES, active_treaties, posts
from tests.support.genesis_offline import GRAPH, entry_of


def enrollment(t):
    assert t.flow("node_status", "error")["field"] == "certificate"
    edge = t.invitation(node_sovereign_id="edge", executor_resource_prefix="edge/")
    joined = t.flow("node_join", operation_id="join", invitation=edge, edge=True)
    assert (joined["certificate"]["node_public_key"], bool(joined["edge"])) == (t.node, True)
    assert t.flow("operation_status", operation_id="join")["result"] == joined
    assert t.flow("node_status")["certificate"] == joined["certificate"]
    t.first.revoke(joined["certificate"]["cert_id"])
    assert t.flow("node_status", "denied")["reason"] == "revoked:key_compromise"
    foreign = t.flow("node_status", "denied", certificate=t.second.enroll())
    assert foreign["reason"] == "invalid_signature"


def treaties(t):
    old = t.treaty()
    renewed = t.flow("treaty_renew", operation_id="renew", treaty_id=old)["treaty"]
    assert (active_treaties(t.first), renewed["scope"]["allowed_roles"]) == ([renewed], ROLES)
    lifecycle = t.first.get(f"/recognition-treaties/{old}")["lifecycle"]
    assert lifecycle["replacement_treaty_id"] == renewed["treaty_id"]
    change = {"treaty_id": renewed["treaty_id"], "claims": {"zone": "eu"}}
    replaced = t.flow("treaty_replace", operation_id="replace", **change)["treaty"]
    assert replaced["scope"] == renewed["scope"] | {"claims": {"zone": "eu"}}
    revoked = t.flow("treaty_renew", "error", operation_id="again", treaty_id=old)
    assert (revoked["field"], active_treaties(t.first)) == ("treaty_id", [replaced])


def federation(t):
    terms = {"issuer": "b", "roles": ROLES}
    preview = t.flow("federation_preview", **terms)
    assert preview["treaty"]["subject_public_keys"] == [t.second.public_key]
    terms |= {"operation_id": "federate", "preview_digest": preview["preview_digest"]}
    wider = t.flow("federation_bootstrap", "error", **terms | {"roles": ["role:operator"]})
    assert (wider["code"], posts(t.first, TREATIES)) == ("preview_changed", 0)
    treaty = t.flow("federation_bootstrap", **terms)["treaty"]
    attestation = t.second.post("/admin/attestations", {"subject_id": "s", "roles": ROLES})
    body = {"attestation": attestation, "treaty": treaty}
    assert t.first.post("/attestations/verify-with-treaty", body, operator=None)["accepted"]
    assert t.flow("federation_preview", "error", issuer="default", roles=ROLES)["field"] == "issuer"


def bundles(t):
    bundle = t.flow("trust_bundle_export", authority="b")
    assert (bundle["sovereign_id"], bundle["revocation_feed"]["status"]) == ("b", "ok")
    assert t.flow("trust_bundle_review", bundle=bundle)["genesis_authentic"] is None
    for root, outcome in ((t.second.root_public_key, "ok"), (t.first.root_public_key, "denied")):
        review = t.flow("trust_bundle_review", outcome, bundle=bundle, root_public_key=root)
        assert review["genesis_authentic"] is (outcome == "ok")


def atlas(t):
    graph = GRAPH | {"sovereigns": [*GRAPH["sovereigns"], {"sovereign_id": "<script>x"}]}
    ask = {"graph": graph, "issuer_public_keys": t.a}
    built = t.flow("atlas_build", **ask, evidence=[t.evidence(graph)], html=True)
    assert built["verified"] is True
    assert ("&lt;script&gt;x" in built["html"], "<script>x" in built["html"]) == (True, False)
    keyless = t.flow("atlas_build", "error", graph=graph, evidence=[t.evidence(graph)])
    assert keyless["field"] == "issuer_public_keys"
    stale = t.flow("atlas_build", "denied", **ask, evidence=[t.evidence(GRAPH)])
    assert stale["overlay"][0]["reason"] == "graph_digest_mismatch"


def audit(t):
    t.execute_at(t.first)
    assert t.flow("audit_pack", operation_id="early")["anchors_checked"] is False
    assert t.flow("evidence_anchors_fetch")["new_anchors"] >= 1
    assert t.flow("evidence_anchors_fetch")["new_anchors"] == 0
    pack = t.flow("audit_pack", operation_id="pack")
    assert (pack["anchors_checked"], pack["counts"]["executions"]) == (True, 1)
    with t.restarted(workspace="state") as auditor:
        paths = {"pack_dir": pack["path"], "anchors_path": "anchors/default.json"}
        auditor.ok("gm_local_audit_verify", **paths, root_public_key=t.first.root_public_key)
    archived = t.flow("audit_archive", operation_id="archive")
    listing = t.first.get("/admin/evidence/archives", operator="read")
    assert listing["archived_through_sequence"] == archived["manifest"]["through_sequence"]


def export(t):
    def fetched(name, **query):
        arguments = {"query": query} if query else {}
        return t.call("gm_read", name=f"na_{name}", arguments=arguments, handle_only=True)["handle"]

    t.execute_at(t.first)
    whole, head = fetched("evidence_store_export"), fetched("evidence_store_export", limit=1)
    ask = {
        "key_history": fetched("key_history_key_history"),
        "root_public_key": t.first.root_public_key,
        "executor_keys": fetched("evidence_store_list_executor_keys"),
    }
    verify = "evidence_verify_export"
    assert t.flow(verify, **ask, export=head)["anchors_checked"] is False
    ask["anchors"] = fetched("evidence_store_list_anchors")
    for pages in (whole, [head, fetched("evidence_store_export", since_sequence=1)]):
        report = t.flow(verify, **ask, export=pages)
        assert (report["anchors_checked"], report["executions"]) == (True, 1)
    cut = t.flow(verify, "denied", **ask, export=head)
    assert cut["failures"][0]["reason"] == "export_ends_before_anchor"
    t.flow(verify, "denied", **ask | {"root_public_key": t.a[0]}, export=whole)
    assert t.flow(verify, "error", **ask, export="")["field"] == "export"


def fleet(t):
    assert t.flow("fleet_status", fleet="all")["members"]["b"]["sovereign_id"] == "b"
    t.treaty()
    pairs = t.flow("fleet_verify", "denied", fleet="all")["pairs"]
    assert [pair["trusted"] for pair in pairs] == [True, False]
    meshed = t.flow("fleet_mesh", operation_id="mesh", fleet="all", roles=ROLES)
    assert (meshed["kept"], list(meshed["issued"])) == (["default->b"], ["b->default"])
    assert t.flow("fleet_verify", fleet="all")["trusted"]
    t.second.stop()
    status = t.flow("fleet_status", fleet="all")
    assert [status["ready"], *(m["ready"] for m in status["members"].values())] == [
        False,
        True,
        False,
    ]
    errors = t.flow("fleet_verify", "incomplete", fleet="all")["errors"]
    assert errors["b"]["code"] == "authority_unavailable"


def proof(t):
    for name in ("first", "second"):
        bundle = t.flow("proof_remote", operation_id=name, issuer="b")["bundle"]
        assert bundle["post_revocation"]["reason"] == "attestation_locally_revoked"
    assert active_treaties(t.first) == []


STORIES = {
    enrollment: "node_join node_status operation_status",
    treaties: "treaty_renew treaty_replace",
    federation: "federation_preview federation_bootstrap",
    bundles: "trust_bundle_export trust_bundle_review",
    atlas: "atlas_build",
    audit: "evidence_anchors_fetch audit_pack audit_archive",
    export: "evidence_verify_export",
    fleet: "fleet_status fleet_verify fleet_mesh",
    proof: "proof_remote",
}


def names_in(story):
    return {f"gm_workflow_{name}" for name in STORIES[story].split()}


@pytest.mark.parametrize("story", STORIES)
def test_story(rig, story):
    story(rig)
    assert names_in(story) <= rig.ran


def test_every_workflow_is_in_a_story():
    assert set().union(*map(names_in, STORIES)) == {tool.name for tool in workflows.TOOLS}


def test_an_authority_that_the_root_key_does_not_vouch_for_gets_nothing(rig):
    impostor = entry_of(rig.second) | {"root_public_key": rig.first.root_public_key}
    with rig.restarted(authorities={"b": impostor}) as t:
        invitation = t.call("na_admin_create_invite", authority="b")["handle"]
        for name, arguments in (
            ("node_join", {"operation_id": "join", "authority": "b", "invitation": invitation}),
            ("federation_preview", {"issuer": "b", "roles": ROLES}),
            ("fleet_mesh", {"operation_id": "mesh", "fleet": "all", "roles": ROLES}),
        ):
            error = t.flow(name, "error", **arguments)
            assert error["key"] == "authorities.b.root_public_key"
        assert not t.flow("fleet_status", fleet="all")["ready"]
    assert (posts(rig.second, "/join"), posts(rig.first, TREATIES)) == (0, 0)


def test_a_rewritten_anchor_is_detected_and_never_archived(rig):
    rig.execute_at(rig.first)
    held = rig.directory / "state" / rig.flow("evidence_anchors_fetch")["path"]
    copy = json.loads(held.read_text())
    copy["anchors"][-1]["entry_digest"] = "0" * 64
    held.write_text(json.dumps(copy))
    failures = rig.flow("evidence_anchors_fetch", "denied")["failures"]
    assert failures == [{"reason": "held_anchor_removed_or_rewritten"}]
    assert json.loads(held.read_text()) == copy
    rig.flow("audit_archive", "denied", operation_id="archive")
    assert posts(rig.first, "/admin/evidence/archives") == 0


def test_anchors_are_fetched_past_the_first_page(rig, monkeypatch):
    def grow():
        rig.first.post("/admin/boundary/evaluate", ask)
        rig.first.post(anchors.ROUTE, {})

    attestation = rig.first.post("/admin/attestations", {"subject_id": "s", "roles": ROLES})
    ask = {"attestation_id": attestation["attestation_id"], "requested_capability": "read"}
    for _ in range(5):
        grow()
    served = rig.first.get(anchors.ROUTE, operator="read", limit=anchors.PAGE)["anchors"]
    monkeypatch.setattr(anchors, "PAGE", 2)
    rig.first.requests.clear()
    held = rig.directory / "state" / rig.flow("evidence_anchors_fetch")["path"]
    assert json.loads(held.read_text())["anchors"] == served
    assert rig.first.requests.count(("GET", anchors.ROUTE)) >= 3
    grow()
    assert rig.flow("evidence_anchors_fetch")["new_anchors"] == 1
    monkeypatch.setattr(work, "MAX_WORK", 3)
    assert rig.flow("evidence_anchors_fetch", "error")["code"] == "work_limit_exceeded"


def test_an_invitation_goes_only_to_the_authority_that_made_it(rig):
    ours = rig.invitation()
    theirs = rig.call("na_admin_create_invite", authority="b")["handle"]
    at_b = {"operation_id": "join", "authority": "b"}
    with rig.restarted(invite_token=rig.first.invite()) as t:
        assert t.flow("node_join", "error", **at_b)["field"] == "invitation"
    assert rig.flow("node_join", "error", **at_b, invitation=ours)["field"] == "invitation"
    assert rig.error("na_enrollment_request_join", invitation=theirs)["field"] == "invitation"
    assert (posts(rig.first, "/join"), posts(rig.second, "/join")) == (0, 0)
    assert rig.flow("node_join", **at_b, invitation=theirs)["certificate"]["network_name"] == "b"


def test_a_treaty_also_names_a_successor_key_that_is_not_yet_in_use(rig):
    now = datetime.now(UTC)
    record = KeySuccessionRecord(
        sovereign_id="b",
        key_sequence=2,
        previous_key_id=rig.second.service.key_id,
        previous_public_key=rig.second.public_key,
        new_key_id="new",
        new_public_key=rig.c[0],
        issued_at=now,
        effective_at=now + timedelta(hours=1),
        new_valid_to=now + timedelta(days=9),
    )
    record = sign_succession(record, load_private_key(str(rig.second.key_file("root"))), "root")
    proven = rig.ok("key_succession_prove_succession", record=record.to_wire(), signer_ref="c")
    rig.second.post("/admin/na/succession", {"succession": proven})
    history = rig.second.get("/na/key-history")
    parts = {name: history[name] for name in ("genesis", "successions", "root_public_key")}
    assert len(rig.ok("key_succession_verify_key_history", **parts)["keys"]) == 2
    preview = rig.flow("federation_preview", issuer="b", roles=ROLES)
    assert preview["treaty"]["subject_public_keys"] == [rig.second.public_key, *rig.c]
