"""Who is calling, and who may."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Self

from netmesh.base import ids
from netmesh.base.address import HostPort
from netmesh.base.errors import UsageError


class Caller:
    """The identity that the handshake proved. There is one Caller for each connection."""

    def __init__(self, entity_id: bytes, locate: Callable[[], HostPort]) -> None:
        self.entity_id = entity_id
        self.node_id = ids.node_id(entity_id)
        self.origin_hash = ids.origin_hash(entity_id)
        self._locate = locate
        self._moved = asyncio.Event()

    @property
    def address(self) -> HostPort:
        """Where its datagrams come from now. Never grant rights by this."""
        return self._locate()

    async def until_moved(self) -> None:
        await self._moved.wait()

    def note_move(self) -> None:
        self._moved.set()
        self._moved.clear()

    def __repr__(self) -> str:
        return f"Caller(node_id={ids.format_id(self.node_id)}, address={self.address})"


@dataclass(frozen=True)
class Access:
    """Who may call a service, besides the identity that serves it."""

    OWNER: ClassVar["Access"]
    """Nobody else."""
    PUBLIC: ClassVar["Access"]
    """Every member of the mesh."""

    public: bool = False
    allowed: frozenset[int | bytes] = frozenset()
    """Origin hashes and entity ids."""

    @classmethod
    def allow(cls, *callers: int | bytes | str) -> Self:
        """These callers, each an entity id or an origin hash, as a value or as text."""
        named = [ids.parse_principal(c, "a caller") if isinstance(c, str) else c for c in callers]
        for name in named:
            if not (len(name) == ids.KEY_SIZE if isinstance(name, bytes) else 0 <= name < 2**64):
                raise UsageError("a caller must be a 32-byte entity id or a 64-bit origin hash")
        return cls(allowed=frozenset(named))

    def admits(self, caller: Caller, owner: bytes) -> bool:
        return (
            self.public
            or caller.entity_id == owner
            or caller.entity_id in self.allowed
            or caller.origin_hash in self.allowed
        )


Access.OWNER = Access()
Access.PUBLIC = Access(public=True)
