"""A device's subnets, channels and org in its authority directory: gaining and leaving them.

Each change is on disk when its method returns, and needs no running node. One subnet credential is
active for each authority. What has been left is remembered, so that its link cannot bring it back.
"""

import contextlib
from collections.abc import Iterator
from functools import partial
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from netmesh.authority.bearer import MAX_SHOWN
from netmesh.authority.channel import ChannelCredential
from netmesh.authority.invitation import Invitation
from netmesh.authority.org import OrgCertificate
from netmesh.authority.relations import Delivery
from netmesh.authority.subnet import SubnetCredential, format_scope
from netmesh.base import files
from netmesh.base.errors import NetMeshError
from netmesh.store.adoption import adopt
from netmesh.store.authority_dir import AuthorityDir, Held, Wallet
from netmesh.store.org_files import parse_audience
from netmesh.store.record_file import RecordFile

Kind = Literal["subnet", "channel"]


class Waiting(msgspec.Struct, frozen=True):
    """A standalone link that this device has claimed, and that awaits approval."""

    token: bytes
    switch: bool

    @property
    def invitation(self) -> Invitation:
        return Invitation.peek(self.token)[1]


class LeftOrg(msgspec.Struct, frozen=True):
    org: bytes
    left_at: int


class Links(msgspec.Struct):
    waiting: list[Waiting] = []
    org_offer: bytes = b""
    """The invitation that delivered the org certificate."""
    has_org_audience: bool = False
    left_org: LeftOrg | None = None
    """It counts while the directory has no certificate."""
    left_offers: list[tuple[str, bytes]] = []
    """Each relation that has been left or replaced, and the invitation that had delivered it."""


class Change(NamedTuple):
    before: Held
    after: Held


class RelationStore:
    def __init__(self, directory: AuthorityDir) -> None:
        self.directory = directory
        self._links = RecordFile(directory.path / "links.json", Links, secret=True)

    def links(self) -> Links:
        return self._links.read() or Links()

    def held(self) -> list[Held]:
        return (self.directory.wallet.read() or Wallet()).held

    def active_subnet(self, authority: bytes) -> Held | None:
        return _active_subnet(self.held(), authority)

    def require_room(self, invitation: Invitation, now: float, *, switch: bool) -> None:
        """Raise if what a link gives could not be installed, before the link is spent."""
        relations, held = invitation.relations, self.held()
        others = [each for each in held if each.offer != invitation.offer]
        owner = self.directory.owner()
        if relations.org and owner and owner.certificate.org != relations.org:
            org = owner.certificate.org.hex()
            raise NetMeshError(f"this device is in the org {org}; `net-mesh org leave` first")
        if relations.mesh:
            return
        if any(offer == invitation.offer for _, offer in self.links().left_offers):
            raise NetMeshError(
                "this device has left or replaced what this link gave; ask for a new link"
            )
        if (terms := relations.subnet) and not switch:
            active = _active_subnet(others, terms.authority)
            if active and active.name != format_scope(terms.scope):
                raise NetMeshError(
                    f"subnet {active.name} is active; --switch makes this one active instead"
                )
        if relations.channel:
            name = relations.channel.name
            channels = [e for e in others if (e.kind, e.state) == ("channel", "active")]
            if any(e.name == name and _channel_end(e) > now for e in channels):
                raise NetMeshError(
                    f"this device has a credential for {name}; `net-mesh channel leave` first"
                )
            if sum(each.name != name for each in channels) >= MAX_SHOWN:
                raise NetMeshError(f"a device can be on at most {MAX_SHOWN} channels; leave one")

    def install(self, invitation: Invitation, entity: bytes, delivery: Delivery, now: int) -> None:
        """Keep what a link has delivered, and stop waiting for it."""
        relations, offer = invitation.relations, invitation.offer
        if relations.names == ["mesh"]:
            return
        with self._changing() as (held, links):
            if delivery.certificate and ("org", offer) not in links.left_offers:
                audience = delivery.audience
                shared = parse_audience(audience, "the org's audience") if audience else None
                certificate = OrgCertificate.decode(delivery.certificate)
                adopt(self.directory, entity, certificate, shared)
                _retire(links, "org", links.org_offer, successor=offer)
                links.org_offer, links.has_org_audience, links.left_org = offer, bool(shared), None
            for new in _credentials(invitation, delivery, now):
                if (new.kind, offer) not in links.left_offers:
                    for old in [each for each in held if _place(each) == _place(new)]:
                        held.remove(old)
                        _retire(links, old.kind, old.offer, successor=offer)
                    held.append(new)
                    _make_active(held, new)
            links.waiting = [each for each in links.waiting if each.invitation.offer != offer]

    def renew(self, old: Held, credential: bytes, now: int) -> None:
        """Unless it has been left or replaced meanwhile."""
        with self._changing() as (held, _):
            for at, each in enumerate(held):
                if each.credential == old.credential and each.state != "left":
                    due, count = _renewal_time(credential, now), each.renewals + 1
                    held[at] = replace(each, credential=credential, renew_at=due, renewals=count)

    def wait_for(self, new: Waiting) -> None:
        """It takes the place of an earlier link to the same relation."""
        with self._changing() as (_, links):
            relations = new.invitation.relations
            links.waiting = [e for e in links.waiting if e.invitation.relations != relations]
            links.waiting.append(new)

    def give_up(self, old: Waiting) -> None:
        with self._changing() as (_, links):
            links.waiting = [each for each in links.waiting if each != old]

    def activate(self, scope: str) -> tuple[Held, Held | None]:
        """Return the credential, and the one that was active for its authority."""
        with self._changing() as (held, _):
            chosen = _find(held, "subnet", scope)
            if chosen.state == "left":
                raise NetMeshError(f"this device has left subnet {scope}; ask for a new link")
            previous = _active_subnet(held, _place(chosen)[2])
            return _make_active(held, chosen), previous

    def leave(self, kind: Kind, name: str | None, now: int) -> Change:
        """Without a name, leave the only one."""
        with self._changing() as (held, links):
            before = after = _find(held, kind, name)
            if before.state != "left":
                after = held[held.index(before)] = replace(before, state="left", left_at=now)
                _retire(links, kind, before.offer)
                self._links.write(links)  # First, or a crash would let the link bring it back.
            return Change(before, after)

    def leave_org(self, now: int) -> tuple[LeftOrg, bool]:
        """Also say whether anything changed. A request to join an org is given up too."""
        directory = self.directory
        with self._changing() as (_, links):
            owner = directory.owner()
            asked = [org for each in links.waiting if (org := each.invitation.relations.org)]
            org = owner.certificate.org if owner else next(iter(asked), None)
            if org:
                links.left_org = LeftOrg(org, now)
                _retire(links, "org", links.org_offer)
                links.waiting = [e for e in links.waiting if not e.invitation.relations.org]
                links.org_offer = b""
                self._links.write(links)
            if links.left_org is None:
                raise NetMeshError(
                    "this node is in no org; `net-mesh org join` redeems a link to one"
                )
            files.remove(directory.ownership.path, directory.audience_path)
            return links.left_org, org is not None

    def erase(self) -> None:
        """All but the revocations, which must outlast any credential."""
        directory = self.directory
        if directory.path.exists():
            with files.lock(directory.wallet.path):
                files.remove(self._links.path, directory.wallet.path)
                files.remove(directory.ownership.path, directory.audience_path)

    @contextlib.contextmanager
    def _changing(self) -> Iterator[tuple[list[Held], Links]]:
        with files.lock(self.directory.wallet.path):
            before, held, links = self.held(), self.held(), self.links()
            yield held, links
            if held != before:
                self.directory.wallet.write(Wallet(held))
            if links != self.links():
                self._links.write(links)


def _retire(links: Links, kind: str, offer: bytes, successor: bytes = b"") -> None:
    if offer not in (b"", successor) and (kind, offer) not in links.left_offers:
        links.left_offers.append((kind, offer))


def _credentials(invitation: Invitation, delivery: Delivery, now: int) -> Iterator[Held]:
    relations = invitation.relations
    held = partial(Held, offer=invitation.offer, standalone=not relations.mesh)
    if relations.subnet and delivery.subnet:
        scope, due = format_scope(relations.subnet.scope), _renewal_time(delivery.subnet, now)
        yield held("subnet", scope, delivery.subnet, renew_at=due)
    if relations.channel and delivery.channel:
        ChannelCredential.decode(delivery.channel)
        yield held("channel", relations.channel.name, delivery.channel)


def _renewal_time(credential: bytes, now: int) -> int:
    """Renewing early leaves two thirds of the life for the operator to be down in."""
    return now + max((SubnetCredential.decode(credential).leaf.not_after - now) // 3, 1)


def _channel_end(held: Held) -> int:
    return ChannelCredential.decode(held.credential).leaf.not_after


def _place(held: Held) -> tuple[str, str, bytes]:
    """A wallet has one credential in each place."""
    if held.kind == "channel":
        return held.kind, held.name, b""
    return held.kind, held.name, SubnetCredential.decode(held.credential).leaf.authority


def _active_subnet(held: list[Held], authority: bytes) -> Held | None:
    active = (each for each in held if (each.kind, each.state) == ("subnet", "active"))
    return next((each for each in active if _place(each)[2] == authority), None)


def _make_active(held: list[Held], chosen: Held) -> Held:
    at = held.index(chosen)
    while chosen.kind == "subnet" and (rival := _active_subnet(held, _place(chosen)[2])):
        held[held.index(rival)] = replace(rival, state="standby")
    held[at] = replace(chosen, state="active")
    return held[at]


def _find(held: list[Held], kind: Kind, name: str | None) -> Held:
    named = [each for each in held if each.kind == kind and name in (None, each.name)]
    kept = [each for each in named if each.state != "left"]
    if not named:
        raise NetMeshError(
            f"this node has no {kind} {name or 'credential'}; "
            "`net-mesh node status` lists what it has"
        )
    if name is None and len(kept) > 1:
        raise NetMeshError(f"name the {kind}: one of {', '.join(each.name for each in kept)}")
    return kept[0] if kept else max(named, key=lambda each: each.left_at)
