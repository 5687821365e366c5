"""Who is calling, and who may."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, Protocol, Self

import msgspec

from netmesh.authority.bearer import Bearer
from netmesh.authority.guest import Guest
from netmesh.authority.membership import Certificate
from netmesh.authority.rules import (
    Callers,
    GenesisRole,
    Group,
    Protected,
    Reason,
    Rule,
    ViaAnchor,
    parse_callers,
)
from netmesh.base import ids
from netmesh.base.address import HostPort
from netmesh.base.changes import Changes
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

    guest: Guest | None = None
    """Set if the caller is no member, but a guest for whom `anchor` vouches."""
    anchor: bytes | None = None

    def __init__(self, entity_id: bytes, reach: Reach, wall_clock: Callable[[], float]) -> None:
        self.entity_id = entity_id
        self.node_id = ids.node_id(entity_id)
        self.origin_hash = ids.origin_hash(entity_id)
        self.bearer: Bearer | None = None
        """The credentials that it has shown on this connection."""
        self.credential_changes = Changes()
        """An answer that `objection` has given may have changed."""
        self._wall_clock = wall_clock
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

    def objection(self, rule: Rule) -> Reason | None:
        """None if its credentials meet the rule now."""
        bearer = self.bearer
        return bearer.objection(rule, self._wall_clock()) if bearer else Reason.NO_PROOF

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


class GuestCaller(Caller):
    """Takes the place of an anchor on one of its connections, with none of the anchor's rights."""

    guest: Guest

    def __init__(self, guest: Guest, anchor: Caller) -> None:
        super().__init__(guest.entity_id(anchor.entity_id), anchor._reach, anchor._wall_clock)
        self.guest, self.anchor = guest, anchor.entity_id

    @property
    def name(self) -> str:
        """What the anchor calls it, marked so that it cannot be read as a device's name."""
        return f"guest:{self.guest.name}"

    def objection(self, rule: Rule) -> Reason | None:
        if not isinstance(rule, ViaAnchor):
            return Reason.NO_PROOF
        return None if rule.anchor == self.anchor else Reason.SIGNER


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
    rules: frozenset[Rule] = frozenset()
    """Credentials that meet any one of these will do."""
    owner: bool = True
    """False holds the serving identity to the rules too."""

    @classmethod
    def allow(cls, *callers: Callers | str) -> Self:
        """These callers, each an entity id or an origin hash, or any text that `--allow` takes."""
        parsed = [parse_callers(c, "a caller") if isinstance(c, str) else c for c in callers]
        rules = frozenset(each for each in parsed if isinstance(each, Group))
        named = frozenset(each for each in parsed if not isinstance(each, Group))
        for name in named:
            if not (len(name) == ids.KEY_SIZE if isinstance(name, bytes) else 0 <= name < 2**64):
                raise UsageError("a caller must be a 32-byte entity id or a 64-bit origin hash")
        return cls(allowed=named, rules=rules)

    @classmethod
    def org(cls, org: bytes | str) -> Self:
        """The members of an organization, whose id is its root key."""
        return cls.allow(f"org:{_hex(org)}")

    @classmethod
    def subnet(cls, authority: bytes | str, scope: str = "global") -> Self:
        """Those attached to a scope, to a part of it, or to one that covers it."""
        return cls.allow(f"subnet:{_hex(authority)}:{scope}")

    @classmethod
    def anchor(cls, anchor: bytes | str) -> Self:
        """The browsers that an anchor, named by its entity id, vouches for."""
        return cls.allow(f"anchor:{_hex(anchor)}")

    @classmethod
    def genesis(cls, role: str) -> Self:
        """The nodes that this node's Genesis authority has certified in a role."""
        return cls.allow(f"genesis:{role}")

    def __or__(self, other: "Access") -> "Access":
        """Whoever either admits."""
        if self.public or other.public:  # Every member passes, so only guests need a rule.
            rules = self.rules | other.rules
            return Access(True, rules=frozenset(r for r in rules if isinstance(r, ViaAnchor)))
        return Access(
            False,
            self.allowed | other.allowed,
            self.rules | other.rules,
            self.owner or other.owner,
        )

    @property
    def for_discovery(self) -> "Access":
        """Who may learn that the service exists. An org grants that apart from calling it."""
        rules = (
            msgspec.structs.replace(rule, discovering=True) if isinstance(rule, Protected) else rule
            for rule in self.rules
        )
        return replace(self, rules=frozenset(rules))

    @property
    def for_directory(self) -> "Access":
        """A directory never meets a guest, so it shows what is for guests to their anchor."""
        anchors = {rule.anchor for rule in self.rules if isinstance(rule, ViaAnchor)}
        rules = frozenset(
            GenesisRole(rule.role, listing=True) if isinstance(rule, GenesisRole) else rule
            for rule in self.rules - set(map(ViaAnchor, anchors))
        )
        return replace(self, allowed=self.allowed | anchors, rules=rules)

    def admits(self, caller: Caller, owner: bytes) -> bool:
        if self.public and caller.guest is None:
            return True
        for rule in self.rules:
            if caller.objection(rule) is None:
                return True
        return caller.guest is None and (
            (caller.entity_id == owner and self.owner)
            or caller.entity_id in self.allowed
            or caller.origin_hash in self.allowed
        )


def _hex(key: bytes | str) -> str:
    return key if isinstance(key, str) else key.hex()


Access.OWNER = Access()
Access.PUBLIC = Access(public=True)
