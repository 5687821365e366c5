"""Who is registered at a relay. Each mesh has a table of its own, so none can name another's."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from netmesh.base.limits import KIB, MIB
from netmesh.protocol.path import Address
from netmesh.wire.relay import DELIVER

REGISTRATION_LIFE = 30.0
MAX_GUESTS = 256
MAX_PER_HOLDER = 1024
_GUEST_RATE = 64 * KIB


@dataclass(frozen=True)
class Quotas:
    registrations: int = 100_000
    """In all. One host may hold a quarter of them, and at least 64."""
    channels: int = 8192
    """Endpoints that one registration may be sending to."""
    rate: float = 512 * MIB
    """Bytes a second that one registration may send."""


class Ticket(NamedTuple):
    """What a registration has proved."""

    mesh: bytes
    holder: bytes
    id: bytes
    """Belongs to this run of the endpoint, and is what its peers see."""
    alias: bytes
    """Lasts across runs, and is what dialers ask for."""
    is_guest: bool
    """A guest reaches only the operator, which alone can answer."""
    is_operator: bool
    life: float


class Registration:
    def __init__(
        self,
        ticket: Ticket,
        address: Address,
        nonce: bytes,
        table: dict[bytes, "Registration"],
        rate: float,
        now: float,
    ) -> None:
        self.ticket = ticket
        self.address = address
        self.nonce = nonce
        self.table = table
        self.rate = rate
        self.header = bytes([DELIVER]) + ticket.id
        self.heard_at = self.paid_until = now
        self.expires_at = now + ticket.life
        self.channels: set[bytes] = set()


class Registry:
    def __init__(self, quotas: Quotas) -> None:
        self.by_address: dict[Address, Registration] = {}
        self._quotas = quotas
        self._meshes: dict[bytes, dict[bytes, Registration]] = {}
        self._guests: dict[bytes, dict[Registration, None]] = {}
        self._shares: Counter[object] = Counter()
        """Registrations by host, and by key."""

    def add(self, ticket: Ticket, address: Address, nonce: bytes, now: float) -> bool:
        """False if a quota is used up."""
        self.remove(self.by_address.get(address))
        self.remove(self._meshes.get(ticket.mesh, {}).get(ticket.id))
        if ticket.is_guest and len(guests := self._guests.get(ticket.mesh, {})) >= MAX_GUESTS:
            self.remove(next(iter(guests)))
        quotas = self._quotas
        if (
            len(self.by_address) >= quotas.registrations
            or self._shares[address[0]] >= max(quotas.registrations // 4, 64)
            or self._shares[ticket.mesh, ticket.holder] >= MAX_PER_HOLDER
        ):
            return False
        table = self._meshes.setdefault(ticket.mesh, {})
        rate = min(quotas.rate, _GUEST_RATE) if ticket.is_guest else quotas.rate
        added = Registration(ticket, address, nonce, table, rate, now)
        self.by_address[address] = table[ticket.id] = table[ticket.alias] = added
        self._shares.update((address[0], (ticket.mesh, ticket.holder)))
        if ticket.is_guest:
            self._guests.setdefault(ticket.mesh, {})[added] = None
        return True

    def remove(self, registration: Registration | None) -> None:
        if registration is None:
            return
        ticket, table = registration.ticket, registration.table
        del self.by_address[registration.address]
        for name in (ticket.id, ticket.alias):
            if table.get(name) is registration:
                del table[name]
        self._guests.get(ticket.mesh, {}).pop(registration, None)
        if not table:
            self._meshes.pop(ticket.mesh, None)
            self._guests.pop(ticket.mesh, None)
        for share in (registration.address[0], (ticket.mesh, ticket.holder)):
            self._shares[share] -= 1
            if not self._shares[share]:
                del self._shares[share]

    def sweep(self, now: float) -> None:
        """Forget the silent and the expired, and start the count of channels again."""
        for registration in list(self.by_address.values()):
            registration.channels.clear()
            if min(registration.heard_at + REGISTRATION_LIFE, registration.expires_at) <= now:
                self.remove(registration)
