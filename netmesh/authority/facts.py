"""What roots have declared since they issued credentials: revocations, and the shape of subnets.

Facts may arrive in any order and any number of times, and the outcome is the same. No fact undoes
a revocation. Each question costs the same however many are held.
"""

import hashlib
from collections.abc import Hashable
from typing import Any, TypeVar

from netmesh.authority.org import NO_KEY, Floors, RevokedGrants
from netmesh.authority.subnet import (
    ControlFact,
    Descriptor,
    ExportPolicy,
    GatewayAdvertisement,
    SubjectFloor,
    SubnetFloor,
    SubnetRights,
    lineage,
)
from netmesh.base.errors import CredentialError
from netmesh.base.limits import MIB
from netmesh.crypto.identity import SIGNATURE_SIZE

Statement = Descriptor | GatewayAdvertisement | ExportPolicy
Fact = Floors | RevokedGrants | SubnetFloor | SubjectFloor | Statement
K = TypeVar("K")
S = TypeVar("S", Descriptor, GatewayAdvertisement, ExportPolicy)

FACT_ID_SIZE = 16
MAX_FACT = 8 * MIB

_TAGS: dict[type[Fact], bytes] = {
    Descriptor: b"\x01",
    GatewayAdvertisement: b"\x02",
    ExportPolicy: b"\x03",
    SubnetFloor: b"\x04",
    SubjectFloor: b"\x05",
    Floors: b"F",
    RevokedGrants: b"G",
}
_KINDS = {tag: kind for kind, tag in _TAGS.items()}
_HEARTBEAT_SIZE = 1 + len(Floors(org=NO_KEY, issued_at=0, floors=()).encode()) + SIGNATURE_SIZE


def encode_fact(fact: Fact) -> bytes:
    """For a subnet's, these are the bytes of its file."""
    return _TAGS[type(fact)] + fact.encode()


def decode_fact(data: bytes, *, was_verified: bool = False) -> Fact:
    if (kind := _KINDS.get(data[:1])) is None:
        raise CredentialError("this is no revocation or control fact")
    if len(data) > MAX_FACT and not was_verified:
        raise CredentialError(f"a bundle may have at most {MAX_FACT // MIB} MiB")
    return kind.decode(data[1:], was_verified=was_verified)


def is_revocation(data: bytes) -> bool:
    """Of an encoded fact. No later one makes a revocation needless."""
    kind = _KINDS.get(data[:1])
    is_bundle = kind is Floors and len(data) > _HEARTBEAT_SIZE
    return is_bundle or kind in (RevokedGrants, SubnetFloor, SubjectFloor)


def fact_id(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=FACT_ID_SIZE).digest()


class Facts:
    def __init__(self) -> None:
        self.held: dict[bytes, bytes] = {}
        """Each fact that still matters, encoded, by its id."""
        self.revision = 0
        self.org_floors: dict[tuple[bytes, bytes], int] = {}
        """By org and member."""
        self.revoked_grants: set[tuple[bytes, int, bytes]] = set()
        """Each one's org, `GrantKind` and id."""
        self.heard_from: dict[bytes, int] = {}
        """When each org issued its newest bundle."""
        self._subnet_floors: dict[tuple[Any, ...], dict[int, int]] = {}
        self._newest: dict[Hashable, tuple[tuple[int, int, bytes], Fact]] = {}

    def is_news(self, fact: Fact, name: bytes) -> bool:
        """`name` is its `fact_id`."""
        held = self._newest.get(_slot(fact))
        return name not in self.held and (held is None or held[0] < _rank(fact, name))

    def add(self, fact: Fact, data: bytes) -> bytes | None:
        """Hold a fact that is news. Return the id of one that it makes needless."""
        self.held[name := fact_id(data)] = data
        self._apply(fact)
        self.revision += 1
        if (slot := _slot(fact)) is None:
            return None
        old, self._newest[slot] = self._newest.get(slot), (_rank(fact, name), fact)
        if old:
            del self.held[old[0][2]]
        return old[0][2] if old else None

    def raise_org_floor(self, org: bytes, member: bytes, floor: int) -> None:
        _raise(self.org_floors, (org, member), floor)

    def statements(self, kind: type[S]) -> list[S]:
        """The newest of a kind, for each authority and scope, and for each gateway."""
        return [fact for _, fact in self._newest.values() if isinstance(fact, kind)]

    def epoch(self, authority: bytes, scope: int) -> int:
        """The topology epoch that is in force in a scope."""
        held = (self._newest.get((Descriptor, authority, each, b"")) for each in lineage(scope))
        return max((each[0][0] for each in held if each), default=0)

    def subnet_floor(
        self, authority: bytes, scope: int, epoch: int, subject: bytes = b"", right: int = 0
    ) -> int:
        """The floor for everyone, or for one right of one subject, on credentials of an epoch."""
        return max(
            (
                floor
                for each in lineage(scope)
                for since, floor in self._subnet_floors.get(
                    (authority, each, subject, right), {}
                ).items()
                if epoch <= since
            ),
            default=0,
        )

    def _apply(self, fact: Fact) -> None:
        if isinstance(fact, Floors | RevokedGrants):
            _raise(self.heard_from, fact.org, fact.issued_at)
        if isinstance(fact, Floors):
            for member, floor in fact.floors:
                self.raise_org_floor(fact.org, member, floor)
        elif isinstance(fact, RevokedGrants):
            self.revoked_grants.update((fact.org, kind, name) for kind, name, _ in fact.grants)
        elif isinstance(fact, SubnetFloor | SubjectFloor):
            targets = [(b"", 0)]
            if isinstance(fact, SubjectFloor):
                targets = [(fact.subject, right) for right in SubnetRights(fact.rights)]
            for target in targets:
                floors = self._subnet_floors.setdefault((fact.authority, fact.scope, *target), {})
                _raise(floors, fact.epoch, fact.minimum_generation)


def _slot(fact: Fact) -> Hashable:
    """Of the facts in one slot only the newest matters. A revocation has none."""
    if isinstance(fact, Floors) and not fact.floors:
        return Floors, fact.org
    if isinstance(fact, Statement):
        return type(fact), fact.authority, fact.scope, getattr(fact, "gateway", b"")
    return None


def _rank(fact: Fact, name: bytes) -> tuple[int, int, bytes]:
    if isinstance(fact, ControlFact):
        return fact.epoch, fact.revision, name
    return 0, fact.issued_at, name


def _raise(floors: dict[K, int], key: K, floor: int) -> None:
    floors[key] = max(floor, floors.get(key, 0))
