"""Who is calling, and who may."""

import asyncio
from dataclasses import dataclass
from typing import ClassVar, Protocol, Self

from netmesh.authority.membership import Certificate
from netmesh.base import ids
from netmesh.base.address import HostPort
from netmesh.base.errors import UsageError


class Reach(Protocol):
    """The connection behind a Caller."""

    @property
    def credential(self) -> bytes: ...

    @property
    def address(self) -> HostPort: ...

    @property
    def path(self) -> str: ...

    async def answers(self, timeout: float) -> bool: ...


class Caller:
    """The identity that the handshake proved. There is one Caller for each connection."""

    def __init__(self, entity_id: bytes, reach: Reach) -> None:
        self.entity_id = entity_id
        self.node_id = ids.node_id(entity_id)
        self.origin_hash = ids.origin_hash(entity_id)
        self._reach = reach
        self._moved = asyncio.Event()

    @property
    def address(self) -> HostPort:
        """Where its datagrams come from now. Never grant rights by this."""
        return self._reach.address

    @property
    def path(self) -> str:
        """`direct`, `relay` or `relay_tcp`. At a relay, `address` is the relay's."""
        return self._reach.path

    @property
    def name(self) -> str:
        """The name that a device joined under. Empty for a holder of the PSK."""
        credential = self._reach.credential
        return Certificate.peek(credential)[1].name if credential else ""

    async def answers(self, timeout: float) -> bool:
        """Whether the caller's process shows a sign of life in time."""
        return await self._reach.answers(timeout)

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

    def __or__(self, other: "Access") -> "Access":
        """Whoever either admits."""
        return Access(self.public or other.public, self.allowed | other.allowed)

    def admits(self, caller: Caller, owner: bytes) -> bool:
        return (
            self.public
            or caller.entity_id == owner
            or caller.entity_id in self.allowed
            or caller.origin_hash in self.allowed
        )


Access.OWNER = Access()
Access.PUBLIC = Access(public=True)
