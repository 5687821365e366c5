"""An identity lets another act for it, and may let that one pass the right on."""

from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar, Self

from netmesh.authority.layout import U8, U32, U64, Key, Record, exceeds, window_flaw
from netmesh.base.errors import CredentialError
from netmesh.base.limits import SUBJECT_REVOKED

LONGEST_CHAIN = 8
LONGEST_DELEGATION = 730 * 86_400


class Delegation(Record, frozen=True, kw_only=True):
    label: ClassVar[str] = "delegation"
    prefix: ClassVar[bytes] = b"netmesh delegation v1\0"
    lead: ClassVar[bytes] = b"\x01"
    signer_field: ClassVar[str] = "issuer"

    issuer: Key
    subject: Key
    generation: U32
    not_before: U64
    not_after: U64
    depth: U8
    """How many more times it may be passed on."""

    def flaw(self) -> str | None:
        if self.depth >= LONGEST_CHAIN:
            return f"it may be passed on at most {LONGEST_CHAIN - 1} times"
        return window_flaw(self, LONGEST_DELEGATION)


@dataclass(frozen=True)
class DelegationChain:
    label: ClassVar[str] = "delegation"

    links: tuple[Delegation, ...]
    """From the root's down."""

    @property
    def root(self) -> bytes:
        return self.links[0].issuer

    @property
    def leaf(self) -> Delegation:
        return self.links[-1]

    def encode(self) -> bytes:
        return b"".join(link.encode() for link in self.links)

    @classmethod
    def decode(cls, data: bytes) -> Self:
        links: list[Delegation] = []
        while data or not links:
            link, data = Delegation.decode_first(data)
            links.append(link)
            if flaw := cls(tuple(links)).flaw():
                raise CredentialError(f"the delegation is unusable: {flaw}")
        return cls(tuple(links))

    def flaw(self) -> str | None:
        for parent, child in pairwise(self.links):
            if child.issuer != parent.subject:
                return "it is passed on by another identity than it was given to"
            if child.depth >= parent.depth:
                return "it is passed on further than its issuer allowed"
            if exceeds(child, parent):
                return "it is valid at times when its parent is not"
        return None

    def is_revoked(self, floors: dict[bytes, int]) -> bool:
        return any(
            link.generation < floors.get(link.issuer, 0)
            or SUBJECT_REVOKED in (floors.get(link.issuer), floors.get(link.subject))
            for link in self.links
        )
