"""The revisions of MCP, and the names by which the two eras differ.

Legacy revisions open with `initialize`. The modern one has no handshake: each request carries its
revision in `_meta`, and each result has a `resultType`.
"""

import functools
from importlib.metadata import version

LEGACY = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
MODERN = "2026-07-28"

PROTOCOL_VERSION = "io.modelcontextprotocol/protocolVersion"
CLIENT_CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"
CLIENT_INFO = "io.modelcontextprotocol/clientInfo"
SERVER_INFO = "io.modelcontextprotocol/serverInfo"
SUBSCRIPTION_ID = "io.modelcontextprotocol/subscriptionId"

LOG_LEVEL = "io.modelcontextprotocol/logLevel"
PROGRESS_TOKEN = "progressToken"
PER_HOP = frozenset(
    (
        *(PROTOCOL_VERSION, CLIENT_CAPABILITIES, CLIENT_INFO, SERVER_INFO),
        *(SUBSCRIPTION_ID, LOG_LEVEL, PROGRESS_TOKEN),
    )
)
"""Keys of `_meta` that each side of the bridge sets for itself. Any other passes through."""

LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")
NEEDS = {
    "elicitation/create": "elicitation",
    "sampling/createMessage": "sampling",
    "roots/list": "roots",
}
"""What a server may ask of a host, and the capability that the host must have declared."""

CANCELLED = "notifications/cancelled"
PROGRESS = "notifications/progress"
LOG = "notifications/message"
ELICITED = "notifications/elicitation/complete"
UPDATED = "notifications/resources/updated"
LISTS = ("tools", "prompts", "resources")
LISTEN = "subscriptions/listen"
LISTENING = "notifications/subscriptions/acknowledged"


def list_changed(kind: str) -> str:
    return f"notifications/{kind}/list_changed"


def is_loud_enough(level: object, wanted: str | None) -> bool:
    return wanted in LEVELS and level in LEVELS[LEVELS.index(wanted) :]


@functools.cache
def implementation(name: str) -> dict[str, str]:
    """How the bridge introduces itself."""
    return {"name": name, "version": version("netmesh")}
