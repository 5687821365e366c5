"""A recognition graph with the evidence about it."""

from genesis_mesh.models.evidence import TrustEvidence
from genesis_mesh.trust.connectome import build_connectome_view
from genesis_mesh.trust.evidence import graph_digest_from_export, verify_trust_evidence

from netmesh.genesis.server.errors import invalid_argument
from netmesh.genesis.server.records import to_wire
from netmesh.genesis.server.tool import Json


def atlas_build(
    graph: Json,
    evidence: list[TrustEvidence] | None = None,
    issuer_public_keys: list[str] | None = None,
    html: bool = False,
) -> Json:
    """Evidence verifies if one of the keys signed it about this very graph. The graph is unsigned.

    `html` adds the core's self-contained page.
    """
    if evidence and not issuer_public_keys:
        raise invalid_argument("issuer_public_keys", "is required to verify the evidence")
    digest, overlay = graph_digest_from_export(graph), []
    for each in evidence or ():
        check = verify_trust_evidence(each, issuer_public_keys, expected_graph_digest=digest)
        overlay.append({"verified": check.accepted, "reason": check.reason, "evidence": each})
    atlas = {
        "verified": all(row["verified"] for row in overlay) if overlay else None,
        "graph_digest": digest,
        "connectome": build_connectome_view(graph),
        "overlay": overlay,
    }
    if html:
        from genesis_mesh.na_service.operator_console.atlas import render_atlas_standalone

        marked = [
            to_wire(row["evidence"])
            | {"_atlas_verified": row["verified"], "_atlas_reason": row["reason"]}
            for row in overlay
        ]
        atlas["html"] = render_atlas_standalone(graph, marked, digest)
    return atlas
