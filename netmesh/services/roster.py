"""The providers that admit this node, each with a Peer that is dialed only when it is called."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from netmesh.base import ids
from netmesh.base.address import HostPort
from netmesh.base.errors import CredentialError
from netmesh.contracts.announcement import Announcement, Entry
from netmesh.rpc.peer import Peer
from netmesh.services.listing import Listing
from netmesh.transport.contact import Contact
from netmesh.transport.router import Router
from netmesh.wire.relay import relay_id

log = logging.getLogger(__name__)

_NOWHERE = HostPort("relayed", 0)


@dataclass(frozen=True)
class Provider:
    """One endpoint. An identity may have several."""

    entity_id: bytes
    member: str
    """The name that it joined under, if it is a device."""
    services: Mapping[str, int]
    """The names that it announces to this node, each with a revision of what it serves there."""
    peer: Peer
    cordoned: bool = False
    """An operator wants calls to go elsewhere, where there is a choice."""

    @property
    def node_id(self) -> int:
        return self.peer.contact.node_id


class Roster:
    def __init__(
        self, listing: Listing, directory: Peer, router: Router, dial: Callable[[Contact], Peer]
    ) -> None:
        self._listing = listing
        self._directory = directory
        self._router = router
        self._dial = dial
        self._revision = -1
        self._verified: dict[Entry, tuple[bytes, Announcement] | None] = {}
        self._providers: dict[bytes, tuple[list[Entry], Provider]] = {}

    @property
    def providers(self) -> list[Provider]:
        """In the order in which they were listed. One that has not changed is the same object."""
        if self._revision != self._listing.revision:
            self._revision = self._listing.revision
            self._rebuild()
        return [provider for _, provider in self._providers.values()]

    def _rebuild(self) -> None:
        known = self._verified
        self._verified = {
            entry: known[entry] if entry in known else _verify(entry)
            for entry in self._listing.entries.values()
        }
        grouped: dict[bytes, list[Entry]] = {}
        for entry, verified in self._verified.items():
            if verified:
                grouped.setdefault(verified[0] + verified[1].endpoint, []).append(entry)
        before, self._providers = self._providers, {}
        for place, entries in grouped.items():
            old = before.pop(place, None)
            if old is None or old[0] != entries:
                old = entries, self._provider(entries, old[1].peer if old else None)
            self._providers[place] = old
        for _, provider in before.values():
            if provider.peer is not self._directory:
                provider.peer.retire()

    def _provider(self, entries: list[Entry], peer: Peer | None) -> Provider:
        verified = [each for entry in entries if (each := self._verified[entry])]
        (signer, announcement), entry = verified[-1], entries[-1]
        places = self._router.plausible(dict.fromkeys([entry.address, *announcement.addresses]))
        contact = Contact(
            places[0] if places else _NOWHERE,
            ids.node_id(signer),
            announcement.noise_key,
            tuple(places[1:]),
            relay_id(signer, announcement.endpoint),
        )
        if contact.relay_id == self._directory.contact.relay_id:
            peer = self._directory
        elif peer is None:
            peer = self._dial(contact)
        else:
            peer.redirect(contact)
        services = {a.name: a.revision for _, a in verified}
        return Provider(signer, entry.member, services, peer, entry.cordoned)


def _verify(entry: Entry) -> tuple[bytes, Announcement] | None:
    try:
        return Announcement.verify(entry.announcement)
    except CredentialError as error:
        log.warning("skipping an entry of the directory: %s", error)
        return None
