"""Finding providers through a directory. Nothing is watched until something asks."""

from collections.abc import AsyncIterator
from functools import partial

from netmesh.base.errors import NetMeshError
from netmesh.contracts.announcement import parse_service_name
from netmesh.rpc.errors import RpcError
from netmesh.rpc.peer import Peer
from netmesh.rpc.switchboard import Introduce, Switchboard
from netmesh.services import names
from netmesh.services.attachment import Attachment
from netmesh.services.listing import Listing
from netmesh.services.roster import Provider, Roster
from netmesh.wire.status import Status


class _PatientBindings:
    """Binds no name while its other providers may be on their way back to the directory."""

    def __init__(self, bindings: names.Bindings, listing: Listing) -> None:
        self.get = bindings.get
        self._bind = bindings.setdefault
        self._listing = listing

    def setdefault(self, name: str, entity_id: bytes) -> bytes:
        if self._listing.is_filling:
            raise names.UnknownService(f"the operator has just restarted; ask for {name!r} again")
        return self._bind(name, entity_id)


class Discovery:
    def __init__(
        self,
        switchboard: Switchboard,
        directory: Peer,
        attachment: Attachment,
        bindings: names.Bindings,
        introduce: Introduce | None = None,
    ) -> None:
        self.directory = directory
        self.listing = Listing()
        self.bindings: names.Bindings = _PatientBindings(bindings, self.listing)
        self._switchboard = switchboard
        self._attachment = attachment
        self._dial = partial(Peer, switchboard, introduce=introduce)
        self._roster = Roster(self.listing, directory, switchboard.driver.router, self._dial)
        self._found: dict[str, tuple[bytes, Peer]] = {}
        self._is_watching = False
        self._ended: NetMeshError | None = None

    @property
    def providers(self) -> list[Provider]:
        """As known now. `listing.changes` tells of news."""
        return self._roster.providers

    def watch(self) -> None:
        if not self._is_watching:
            self._is_watching = True
            self._switchboard.start(self.listing.run(self.directory))

    def end(self, error: NetMeshError) -> None:
        """This node is out of the mesh. Every question from now on gets this answer."""
        self._ended = error
        self.directory.close()
        self.listing.changes.notify()

    async def settle(self) -> None:
        """Wait for the directory's list, unless it is out of reach or an earlier list will do."""
        self.watch()
        listing = self.listing
        while not (self._ended or listing.is_current or listing.failure):
            if listing.entries and not self._attachment.is_attached:
                break
            await listing.changes.next.wait()
        self.require_membership()

    def require_membership(self) -> None:
        if self._ended:
            raise self._ended.with_traceback(None)

    async def follow(self) -> AsyncIterator[list[Provider]]:
        """Yield the providers, once settled and then at each change."""
        await self.settle()
        shown = None
        while True:
            changed = self.listing.changes.next
            if (providers := self.providers) != shown:
                yield (shown := providers)
            await changed.wait()
            self.require_membership()

    async def resolve(self, name: str) -> list[Provider]:
        """The endpoints that a name means, or an error that says why there are none."""
        await self.settle()
        while True:
            changed = self.listing.changes.next
            offering = [each for each in self.providers if name in each.services]
            try:
                owner = names.choose(name, {p.entity_id: p.member for p in offering}, self.bindings)
                return [each for each in offering if each.entity_id == owner]
            except names.UnknownService:
                if not self.listing.is_filling:
                    self.require_directory()
                    raise
            await changed.wait()
            await self.settle()

    def require_directory(self) -> None:
        """Raise if a provider's absence may only mean that the directory cannot be asked."""
        self.require_membership()
        if not self.listing.is_current:
            reason = self.listing.failure or "it has not answered"
            message = f"the directory at {self.directory.contact.address} is unreachable: {reason}"
            raise RpcError(Status.UNREACHABLE, message, may_have_run=False)

    async def find(self, name: str) -> Peer:
        """A Peer that follows the name's owner from endpoint to endpoint."""
        name = parse_service_name(name)
        provider = (await self.resolve(name))[-1]
        owner, peer = self._found.get(name, (None, None))
        if peer is None or peer.is_closed or owner != provider.entity_id:
            if not self._found:
                self._switchboard.start(self._redirect_found())
            peer = self._dial(provider.peer.contact)
            self._found[name] = provider.entity_id, peer
        return peer

    async def _redirect_found(self) -> None:
        while not self._ended:
            await self.listing.changes.next.wait()
            providers = self.providers
            for name, (owner, peer) in self._found.items():
                contacts = {
                    each.peer.contact.relay_id: each.peer.contact
                    for each in providers
                    if each.entity_id == owner and name in each.services
                }
                if contacts:
                    peer.redirect(contacts.get(peer.contact.relay_id) or [*contacts.values()][-1])
