"""A capability's id: `<provider>/<tool id>`."""

from contextlib import suppress
from typing import NamedTuple, Self

from netmesh.base.errors import UsageError
from netmesh.base.ids import parse_id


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
            return parse_id(self.provider, "the provider")
        return None

    def __str__(self) -> str:
        return f"{self.provider}/{self.tool_id}"
