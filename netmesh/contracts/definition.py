"""What a user approves of a tool: all that a model or host is shown of it, and where calls may go.

Two tools have equal definitions only if those parts are equal. The version is left out, so that an
upgrade which changes nothing else needs no new approval.
"""

import hashlib

import msgspec

from netmesh.contracts.forwarding import ACCEPTS
from netmesh.contracts.tool import MCP_BRIDGE, MCP_RESOURCES, NATIVE, Tool

LONGEST_PART = 4096
"""Characters that are kept of one part. A digest stands for the rest."""
SUBSTITUTABLE = "substitutable"


def definition_of(tool: Tool) -> dict[str, str]:
    # The `extra` of resources holds only a revision, which changes with their list.
    extra = {} if tool.compat_tier == MCP_RESOURCES else dict(tool.extra)
    parts = {
        "kind": tool.compat_tier + (" stream" if tool.streaming else ""),
        "name": tool.name,
        "description": tool.description,
        "input_schema": tool.input_schema,
        "output_schema": tool.output_schema,
        "annotations": extra.pop("annotations", None),
        "other_fields": extra or None,
        SUBSTITUTABLE: is_substitutable(tool) or None,
    }
    return {name: _text(part) for name, part in parts.items() if part is not None}


def is_substitutable(tool: Tool) -> bool:
    """A tool with credentials acts on its own provider's account, whatever it declares.

    One that takes a header may act on the caller's account there, and on another elsewhere.
    """
    return (
        tool.substitutability == "provider_equivalent"
        and tool.credential_status != "credentialed"
        and tool.compat_tier in (MCP_BRIDGE, NATIVE)
        and not tool.streaming
        and not any(tag.startswith(ACCEPTS) for tag in tool.tags)
    )


def _text(part: object) -> str:
    text = part if isinstance(part, str) else msgspec.json.encode(part, order="sorted").decode()
    if len(text) <= LONGEST_PART:
        return text
    digest = hashlib.sha256(text.encode()).hexdigest()
    return f"{text[:LONGEST_PART]}... ({len(text)} characters, SHA-256 {digest})"
