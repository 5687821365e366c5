"""Tools that take several steps. Declaring them imports nothing of the core."""

from dataclasses import replace

from netmesh.genesis.offline import function_tool
from netmesh.genesis.server.tool import Tool

_ADMINISTER = "local operator read write"
_ADMINISTER_AND_VERIFY = f"{_ADMINISTER} verify"


def _workflow(target: str, command: str, profiles: str, summary: str) -> Tool:
    name = f"gm_workflow_{target.partition(':')[2]}"
    return function_tool(
        name, summary, profiles, f"{__name__}.{target}", command and f"cli:{command}"
    )


def _destructive(tool: Tool) -> Tool:
    return replace(tool, destructive=True)


TOOLS: tuple[Tool, ...] = (
    _workflow(
        "journal:operation_status", "", "local read", "Show which steps of a workflow took effect."
    ),
    _workflow(
        "enrollment:node_join",
        "join",
        "local node read write",
        "Enroll this node with an invitation, then verify and keep its certificate.",
    ),
    _workflow(
        "enrollment:node_status",
        "status",
        "local read",
        "Check a node's certificate against its authority's keys and revocation list.",
    ),
    _destructive(
        _workflow(
            "treaties:treaty_renew",
            "treaty renew",
            _ADMINISTER,
            "Renew a treaty on the same terms, and revoke the old one.",
        )
    ),
    _destructive(
        _workflow(
            "treaties:treaty_replace",
            "treaty replace",
            _ADMINISTER,
            "Replace a treaty with one of another scope, and revoke the old one.",
        )
    ),
    _workflow(
        "federation:federation_preview",
        "federation bootstrap",
        "read",
        "Preview the treaty by which one authority would recognize another.",
    ),
    _workflow(
        "federation:federation_bootstrap",
        "federation bootstrap",
        _ADMINISTER_AND_VERIFY,
        "Issue a previewed treaty between two authorities, and check the trust path.",
    ),
    _workflow(
        "bundles:trust_bundle_export",
        "trust-bundle export",
        "read",
        "Gather an authority's public material into a trust bundle.",
    ),
    _workflow(
        "bundles:trust_bundle_review",
        "trust-bundle import",
        "verify",
        "Review a trust bundle's structure, and its genesis block against a root key.",
    ),
    _workflow(
        "atlas:atlas_build",
        "atlas build",
        "verify",
        "Build an Atlas from a recognition graph, overlaid with signed trust evidence.",
    ),
    function_tool(
        "gm_workflow_evidence_verify_export",
        "Verify an evidence export against a root key and held anchors.",
        "verify",
        "netmesh.genesis.offline.exports:evidence_verify_export",
        "cli:evidence verify-export",
    ),
    _workflow(
        "anchors:evidence_anchors_fetch",
        "evidence anchors fetch",
        _ADMINISTER_AND_VERIFY,
        "Keep a copy of an evidence store's anchors, and detect a rewritten history.",
    ),
    _workflow(
        "audit:audit_pack",
        "audit pack",
        _ADMINISTER,
        "Fetch an audit pack, save it, and verify it from the root key.",
    ),
    _workflow(
        "audit:audit_archive",
        "audit archive",
        _ADMINISTER_AND_VERIFY,
        "Save and verify the evidence that no archive covers, and record the archive.",
    ),
    _workflow(
        "fleets:fleet_status", "fleet status", "read", "Tell which of a fleet's members are ready."
    ),
    _workflow(
        "fleets:fleet_verify",
        "fleet verify",
        "read",
        "Check that each of a fleet's members has a trust path to every other.",
    ),
    _workflow(
        "fleets:fleet_mesh",
        "fleet mesh",
        _ADMINISTER_AND_VERIFY,
        "Issue the treaties that are missing between a fleet's members.",
    ),
    _workflow(
        "proof:proof_remote",
        "proof remote",
        _ADMINISTER_AND_VERIFY,
        "Prove that recognition and revocation work between two authorities.",
    ),
)
