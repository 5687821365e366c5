"""The revisions of MCP, and the names by which the two eras differ.

Legacy revisions open with `initialize`. The modern one has no handshake: each request carries its
revision in `_meta`, and each result has a `resultType`.
"""

from importlib.metadata import version

LEGACY = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
MODERN = "2026-07-28"

PROTOCOL_VERSION = "io.modelcontextprotocol/protocolVersion"
CLIENT_CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"
CLIENT_INFO = "io.modelcontextprotocol/clientInfo"
SERVER_INFO = "io.modelcontextprotocol/serverInfo"
SUBSCRIPTION_ID = "io.modelcontextprotocol/subscriptionId"

CANCELLED = "notifications/cancelled"
TOOLS_CHANGED = "notifications/tools/list_changed"
LISTEN = "subscriptions/listen"
LISTENING = "notifications/subscriptions/acknowledged"


def implementation(name: str) -> dict[str, str]:
    """How the bridge introduces itself."""
    return {"name": name, "version": version("netmesh")}
