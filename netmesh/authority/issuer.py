"""Everything that an operator signs. The issuer's key names the mesh, and outlives any PSK."""

import os
from dataclasses import dataclass

from netmesh.authority.invitation import Door, Grant, Invitation, Token, guest_identity
from netmesh.authority.membership import Certificate, Removals, Root
from netmesh.authority.passes import RelayPass, Role
from netmesh.authority.relations import MESH_ONLY, Relations
from netmesh.crypto.identity import Identity, derive_key

OPERATOR_NAME = "operator"


@dataclass
class Issuer:
    key: Identity
    root: Root
    operator: Identity
    domain_name: str
    addresses: tuple[str, ...] = ()
    relays: tuple[str, ...] = ()

    @property
    def door_key(self) -> bytes:
        return derive_key(self.key.seed, b"netmesh door key v1")

    def door(self, addresses: tuple[str, ...] = ()) -> Door:
        guest = RelayPass(guest_identity(self.door_key).entity_id, Role.GUEST, 0)
        return Door(
            self.operator.entity_id,
            self.operator.noise_key,
            addresses or self.addresses,
            self.relays,
            self.door_key,
            guest.signed_by(self.key),
        )

    def invite(
        self,
        *,
        now: int,
        life: int,
        uses: int,
        needs_approval: bool,
        subject: bytes | None,
        addresses: tuple[str, ...] = (),
        relations: Relations = MESH_ONLY,
    ) -> Token:
        invitation = Invitation(
            os.urandom(16),
            now,
            now + life,
            uses,
            needs_approval or relations.org is not None,
            subject,
            self.domain_name,
            self.own_grant().membership.trust_domain,
            self.door(addresses),
            relations,
        )
        return Token(self.key.entity_id, invitation, invitation.signed_by(self.key))

    def grant(self, certificate: Certificate, renew_at: int) -> Grant:
        return self._grant(certificate, Role.MEMBER, renew_at, self.door())

    def own_grant(self, addresses: tuple[str, ...] = ()) -> Grant:
        """For the operator's own identity, in any of its processes."""
        certificate = Certificate(self.operator.entity_id, OPERATOR_NAME)
        return self._grant(certificate, Role.OPERATOR, 0, self.door(addresses))

    def removals(self, serial: int, members: frozenset[bytes]) -> bytes:
        return Removals(serial, members).signed_by(self.root.identity)

    def _grant(self, certificate: Certificate, role: Role, renew_at: int, door: Door) -> Grant:
        relay_pass = RelayPass(certificate.member, role, certificate.not_after).signed_by(self.key)
        membership = self.root.admit(certificate)
        return Grant(membership, relay_pass, self.key.entity_id, door, self.domain_name, renew_at)
