"""The authority itself, its keys and operators, and the nodes and agents that it admits."""

from netmesh.genesis.server.routes import node
from netmesh.genesis.server.routes.fields import (
    COUNT,
    FLAG,
    HOURS,
    KEY,
    OBJECT,
    POSITIVE,
    ROLES,
    TEXT,
    TEXTS,
    about,
    choice,
    many,
    page,
    record,
    text,
)
from netmesh.genesis.server.routes.route import (
    as_node,
    govern,
    inspect,
    operate,
    public,
)
from netmesh.genesis.server.tool import INVITATION, closed

_AGENT_STATUS = closed(
    {
        "version": text(32),
        "snapshot_age_seconds": COUNT,
        "pending_uploads": COUNT,
        "dead_letters": COUNT,
    }
)
_INVITE = closed(
    {
        "roles": ROLES | {"default": ["role:client"]},
        "recipient_public_key": about(KEY, "Only this node key may use the invitation"),
        "max_validity_hours": about(HOURS, "Longest life of the certificate"),
        "token_expiry_hours": about(POSITIVE, "24, or 1 for an edge node"),
        "node_sovereign_id": {
            "type": "string",
            "pattern": "^[a-z0-9][a-z0-9._-]{0,63}$",
            "description": "Makes an edge node, with executor_resource_prefix (privileged tier)",
        },
        "executor_resource_prefix": text(256) | {"pattern": "[/:]$"},
    }
)
_REVOCATION = choice("key_compromise", "cessation_of_operation", "superseded", "unspecified")


ROUTES = (
    public(
        "health_health",
        "GET /health",
        "Show the authority's network name, policy health and evidence mode.",
    ),
    public("health_healthz", "GET /healthz", "Check that the authority's process is alive."),
    public("health_readyz", "GET /readyz", "Check that the database and signing key are ready."),
    public(
        "health_metrics", "GET /metrics", "Read the authority's Prometheus metrics.", format="text"
    ),
    public("health_list_nodes", "GET /nodes", "Count the nodes with a recent heartbeat."),
    inspect(
        "nodes_roster", "GET /nodes", "List the nodes with a recent heartbeat, by certificate id."
    ),
    public("public_get_genesis", "GET /genesis", "Get the signed genesis block."),
    public("public_get_policy", "GET /policy", "Get the active signed network policy."),
    public(
        "public_sovereign_metadata",
        "GET /sovereign.json",
        "Get the sovereign's public identity and endpoints.",
    ),
    public("public_atlas_json", "GET /atlas.json", "Get the Atlas view of the recognition graph."),
    public("crl_get_crl", "GET /crl", "Get the signed list of revoked certificates (CRL)."),
    public(
        "key_history_key_history",
        "GET /na/key-history",
        "Get the genesis block and each succession of the authority's key.",
    ),
    govern(
        "key_history_succession",
        "POST /admin/na/succession",
        "Rotate the authority's key, by a succession that the root key signed.",
        closed({"succession": record("key_succession.KeySuccessionRecord")}, "succession"),
        destructive=True,
    ),
    govern(
        "key_history_reissue",
        "POST /admin/na/reissue",
        "Sign again, with the current key, the records that outlive a succeeded key.",
    ),
    operate(
        "admin_create_invite",
        "POST /admin/invite",
        "Invite a node. The result's token_id is a secret that enrolls one node.",
        _INVITE,
    ),
    govern(
        "admin_revoke_certificate",
        "POST /admin/revoke",
        "Revoke a node's certificate. Its attestations stay valid until revoked too.",
        closed({"cert_id": TEXT, "reason": _REVOCATION}, "cert_id"),
        destructive=True,
    ),
    govern(
        "admin_publish_policy",
        "POST /admin/policy",
        "Publish and activate a version of the network policy.",
        closed(
            {
                "policy_id": TEXT,
                "min_client_version": TEXT,
                "allowed_ports": many(page(65535)),
                "allowed_services": TEXTS,
                "routing": record("policy.RoutingConfig"),
            }
        ),
        destructive=True,
    ),
    inspect(
        "admin_policy_history",
        "GET /admin/policy/history",
        "List the versions of the network policy.",
        tier="standard",
    ),
    govern(
        "admin_rollback_policy",
        "POST /admin/policy/rollback",
        "Activate an earlier version of the network policy.",
        closed({"policy_id": TEXT}, "policy_id"),
        destructive=True,
    ),
    govern(
        "admin_revoke_operator_key",
        "POST /admin/operator-keys/<key_id>/revoke",
        "Revoke an operator key for good.",
        closed({"reason": TEXT}),
        destructive=True,
    ),
    inspect(
        "out_of_band_operator_holders",
        "GET /admin/evidence/operator-holders",
        "List who holds each operator key.",
    ),
    govern(
        "out_of_band_propose_holder",
        "POST /admin/operator-keys/<key_id>/holder",
        "Propose a new holder for an operator key.",
        closed({"holder": text(128)}, "holder"),
    ),
    govern(
        "out_of_band_approve_holder",
        "POST /admin/operator-keys/holder-changes/<proposal_id>/approve",
        "Approve a change of holder that another holder proposed.",
        destructive=True,
    ),
    as_node(
        "enrollment_request_join",
        "POST /join",
        "Enroll the configured node key, and get its join certificate.",
        closed({"validity_hours": HOURS}),
        send=node.join,
        beside={"edge": about(FLAG, "For an edge invitation"), "invitation": INVITATION},
    ),
    as_node(
        "enrollment_heartbeat",
        "POST /heartbeat",
        "Send the node's heartbeat.",
        closed({"cert_id": TEXT, "status": TEXT, "agent": _AGENT_STATUS}, "cert_id"),
        send=node.signed,
    ),
    as_node(
        "enrollment_renew_certificate",
        "POST /renew",
        "Renew the node's certificate. The old one is revoked after a grace period.",
        closed(
            {"cert_id": TEXT, "validity_hours": HOURS, "roles": about(ROLES, "Must be unchanged")},
            "cert_id",
        ),
        send=node.signed,
    ),
    as_node(
        "edge_node_state",
        "POST /node/state",
        "Get the edge node's own record, attestations and grants.",
        closed({"cert_id": TEXT}, "cert_id"),
        send=node.signed,
    ),
    inspect(
        "edge_list_edge_nodes",
        "GET /admin/edge-nodes",
        "List edge nodes, newest first.",
        query=closed(
            {
                "status": choice("online", "offline", "revoked"),
                "node_sovereign_id": TEXT,
                "limit": page(500),
                "before": about(TEXT, "The last page's next_before"),
            }
        ),
    ),
    as_node(
        "discovery_register_agent",
        "POST /agents",
        "Sign and register the node's agent descriptor, for discovery.",
        closed(
            {
                "agent_id": TEXT,
                "network_name": TEXT,
                "capabilities": TEXTS,
                "endpoint": record("discovery.AgentEndpoint"),
                "metadata": OBJECT,
                "ttl_seconds": page(365 * 86400) | {"default": 600},
            },
            "agent_id",
            "network_name",
            "capabilities",
            "endpoint",
        ),
        send=node.register_agent,
    ),
    public(
        "discovery_list_agents",
        "GET /agents",
        "Discover the agents that have a capability, or count them all.",
        query=closed({"capability": TEXT}),
    ),
    public(
        "discovery_get_agent",
        "GET /agents/<path:node_public_key>",
        "Get the agent descriptor of a node.",
    ),
    as_node(
        "discovery_delete_agent",
        "DELETE /agents/<path:node_public_key>",
        "Remove the node's own agent descriptor.",
        send=node.delete_agent,
        destructive=True,
    ),
)
