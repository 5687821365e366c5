"""What an invitation gives besides the mesh, and the operator's bounded means to issue it.

Roots stay offline. For a subnet or a channel the operator holds a grant from the root, and passes a
part of it on. For an org it holds nothing: it only carries what the root signed for one device.
"""

import os
from dataclasses import dataclass, field

import msgspec

from netmesh.authority.channel import ChannelCredential, ChannelRights, ChannelToken
from netmesh.authority.subnet import IssuerGrant, SubnetCredential, SubnetGrant, format_scope
from netmesh.base.errors import NetMeshError
from netmesh.crypto.identity import Identity

LEAF_LIFE = 86_400
CLOCK_LEEWAY = 300
"""How far a device's clock may be from the operator's. A credential starts this much early."""


class SubnetTerms(msgspec.Struct, frozen=True, array_like=True):
    authority: bytes
    scope: int
    rights: int
    epoch: int


class ChannelTerms(msgspec.Struct, frozen=True, array_like=True):
    root: bytes
    name: str
    rights: int


class Relations(msgspec.Struct, frozen=True, array_like=True):
    mesh: bool = True
    """False for a standalone link, which a device that has joined redeems."""
    subnet: SubnetTerms | None = None
    org: bytes | None = None
    channel: ChannelTerms | None = None

    @property
    def names(self) -> list[str]:
        return [name for name in self.__struct_fields__ if getattr(self, name)]


MESH_ONLY = Relations()


class Delivery(msgspec.Struct, frozen=True, omit_defaults=True):
    """Encoded credentials for one device."""

    subnet: bytes = b""
    channel: bytes = b""
    certificate: bytes = b""
    audience: bytes = b""
    withheld: dict[str, str] = {}
    """For each relation that the invitation has and the device no longer gets, the reason."""

    def __repr__(self) -> str:
        return "Delivery(...)"


@dataclass(frozen=True)
class SubnetIssuer:
    grant: IssuerGrant
    key: Identity
    life: int = LEAF_LIFE
    generation: int = 1

    def issue(self, terms: SubnetTerms, subject: bytes, now: int) -> SubnetCredential:
        grant = self.grant
        what = f"subnet {format_scope(terms.scope)}"
        _require_current(grant, now, what)
        leaf = SubnetGrant(
            authority=terms.authority,
            scope=terms.scope,
            epoch=grant.epoch,
            signer=self.key.entity_id,
            subject=subject,
            rights=terms.rights,
            generation=self.generation,
            not_before=max(now - CLOCK_LEEWAY, grant.not_before),
            not_after=min(now + self.life, grant.not_after),
            nonce=_nonce(),
        )
        credential = SubnetCredential(leaf.signed_by(self.key), grant)
        _require_sound(credential, what)
        return credential


@dataclass(frozen=True)
class Delegations:
    """The grants that an operator was started with."""

    subnet: SubnetIssuer | None = None
    channels: dict[str, ChannelToken] = field(default_factory=dict)
    """By name. Each is to the key that signs invitations."""

    def subnet_issuer(self) -> SubnetIssuer:
        if self.subnet is None:
            raise NetMeshError(
                "the operator issues no subnet credentials; it must run `up` with "
                "--subnet-issuer-grant and --subnet-issuer-key"
            )
        return self.subnet

    def channel_grant(self, name: str) -> ChannelToken:
        if name not in self.channels:
            raise NetMeshError(
                f"the operator has no grant for the channel {name}; it must run `up` with "
                "--channel-grant"
            )
        return self.channels[name]

    def issue_channel(
        self, key: Identity, terms: ChannelTerms, subject: bytes, now: int
    ) -> ChannelCredential:
        """It lasts as long as the grant, and cannot be passed on."""
        grant, what = self.channel_grant(terms.name), f"the channel {terms.name}"
        _require_current(grant, now, what)
        if grant.issuer != terms.root:
            raise NetMeshError(f"the operator's grant for {what} is now from another root")
        leaf = msgspec.structs.replace(
            grant,
            issuer=key.entity_id,
            subject=subject,
            rights=terms.rights & ~int(ChannelRights.DELEGATE),
            not_before=max(now - CLOCK_LEEWAY, grant.not_before),
            depth=0,
            nonce=_nonce(),
        )
        credential = ChannelCredential(leaf.signed_by(key), grant)
        _require_sound(credential, what)
        return credential


def _require_current(grant: IssuerGrant | ChannelToken, now: int, what: str) -> None:
    if not grant.not_before <= now < grant.not_after:
        when = "is not valid yet" if now < grant.not_before else "has expired"
        raise NetMeshError(f"the operator's grant for {what} {when}")


def _require_sound(credential: SubnetCredential | ChannelCredential, what: str) -> None:
    if flaw := credential.flaw():
        raise NetMeshError(f"the operator cannot issue this credential for {what}: {flaw}")


def _nonce() -> int:
    return int.from_bytes(os.urandom(8))
