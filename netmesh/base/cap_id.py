"""A capability's id: `<provider>/<tool id>`, where the provider is a node id or a server's name."""

from contextlib import suppress
from typing import NamedTuple, Self

from netmesh.base import ids
from netmesh.base.errors import UsageError


class CapId(NamedTuple):
    """Pins are compared as text, so `parse` gives every spelling of an id one normal form."""

    provider: str
    tool_id: str

    @classmethod
    def parse(cls, text: str) -> Self:
        """Split at the first `/`. A provider that is a node id becomes decimal."""
        provider, _, tool_id = (part.strip() for part in text.partition("/"))
        if not provider or not tool_id:
            raise UsageError(f"a capability id must be PROVIDER/TOOL, not {text[:200]!r}")
        node_id = cls(provider, tool_id).node_id
        return cls(provider if node_id is None else str(node_id), tool_id)

    @property
    def node_id(self) -> int | None:
        """The provider as a node id, or None if it is any other text."""
        with suppress(UsageError):
            return ids.parse_id(self.provider, "the provider")
        return None

    def __str__(self) -> str:
        return f"{self.provider}/{self.tool_id}"


class ToolKey(NamedTuple):
    """One tool for good, whatever its ids come to mean."""

    entity_id: bytes
    server: str
    tool_id: str

    @property
    def path(self) -> str:
        return f"{self.server}/{self.tool_id}"

    @property
    def short_id(self) -> str:
        """It means whichever of the node's servers has such a tool at the time."""
        return f"{ids.node_id(self.entity_id)}/{self.tool_id}"

    @property
    def cap_id(self) -> str:
        """The id that stays the same when its node gains or loses a server."""
        return f"{ids.node_id(self.entity_id)}/{self.path}"
