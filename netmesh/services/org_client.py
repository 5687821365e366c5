"""The caller's side of protected calls.

A client has connections of its own, so its credentials count for no other call of the node. No
request goes to a provider until it has shown a certificate of the org that it should be of.
"""

import asyncio
import contextlib
from collections.abc import Callable
from functools import cached_property
from weakref import WeakSet

from msgspec.structs import replace

from netmesh.authority.bearer import Bearer, Proof, audience_proof
from netmesh.authority.org import Audience, capability_id, service_tag
from netmesh.authority.rules import InOrg, KnownTo
from netmesh.base.bounded import BoundedDict
from netmesh.base.cap_id import ToolKey
from netmesh.base.errors import CredentialError, UsageError
from netmesh.contracts.announcement import PROTECTED
from netmesh.contracts.tool import NATIVE, Tool
from netmesh.rpc.errors import Refused, RpcError
from netmesh.rpc.link import Link
from netmesh.rpc.peer import Peer
from netmesh.rpc.switchboard import Switchboard
from netmesh.services.attachment import Attachment
from netmesh.services.catalog_index import Capability
from netmesh.services.catalog_view import MAX_PROVIDERS, CatalogView, UnknownCapability
from netmesh.services.discovery import Discovery
from netmesh.services.roster import Provider
from netmesh.services.tool_calls import Tools
from netmesh.services.tool_lookup import patiently
from netmesh.services.verifier import Verifier
from netmesh.store.org_files import OrgCredentials
from netmesh.transport.contact import Contact
from netmesh.wire.status import DENIALS, Status

_CERTIFICATE_PATIENCE = 2.0


class _OrgDiscovery(Discovery):
    @property
    def providers(self) -> list[Provider]:
        return [each for each in super().providers if PROTECTED in each.services]


class OrgClient(Tools):
    """`call`, `call_typed` and `stream` find a provider. `at` names one."""

    def __init__(
        self,
        switchboard: Switchboard,
        verifier: Verifier,
        attachment: Attachment,
        credentials: OrgCredentials,
        directory: Callable[[], tuple[Contact, bool]],
    ) -> None:
        """`directory` gives its contact, and whether it may be a provider without saying so."""
        super().__init__(self._peek, self._find_anywhere)
        trust = verifier.trust
        certificate = credentials.certificate or trust.certificate
        if certificate is None:
            raise UsageError("give a certificate, since this node belongs to no org")
        credentials.check(trust.entity_id, certificate)
        self._switchboard = switchboard
        self._verifier = verifier
        self._attachment = attachment
        self._directory = directory
        self._credentials = credentials
        self._org = InOrg(certificate.org)
        self._audience: Audience | None = None
        self._proof = Proof()
        self._own = Bearer(trust, trust.entity_id, self._proof)
        self._links: WeakSet[Link] = WeakSet()
        self._providers: BoundedDict[bytes, Bearer] = BoundedDict(MAX_PROVIDERS)
        self._peers: dict[Contact, Peer] = {}
        self._known: dict[str, tuple[Capability, Bearer, InOrg]] = {}
        verifier.roots |= {certificate.org, *(each.org for each in credentials.grants)}
        verifier.watchers.append(self._follow_membership)
        self._follow_membership()

    async def connect(self, contact: Contact | str, service: str) -> Peer:
        """A peer that carries these credentials, for raw calls to a provider of `service`."""
        peer = self._peer(contact)
        await self._identify(peer, service)
        return peer

    def at(self, contact: Contact | str) -> Tools:
        """The protected services of one provider. This needs no right to discover them."""
        peer = self._peer(contact)

        async def find(service: str, streaming: bool) -> Capability:
            key = ToolKey(await self._identify(peer, service), PROTECTED, service)
            tool = Tool(
                tool_id=service,
                server=PROTECTED,
                name=service,
                version="",
                compat_tier=NATIVE,
                input_schema={},
                streaming=streaming,
            )
            return Capability(key.cap_id, key, tool, peer, None)

        return Tools(lambda _: None, find)

    def _peer(self, contact: Contact | str) -> Peer:
        contact = Contact.parse(contact) if isinstance(contact, str) else contact
        if contact not in self._peers or self._peers[contact].is_closed:
            self._peers[contact] = Peer(self._switchboard, contact, self._introduce)
        return self._peers[contact]

    async def _identify(self, peer: Peer, service: str) -> bytes:
        self._require_dispatch(service)
        entity = (link := await peer.link()).caller.entity_id
        if not self._vouched(entity, service):
            await self._introduce(link)  # It may have a newer certificate, or accept ours now.
        if not self._vouched(entity, service):
            raise Refused(Status.ADMISSION_DENIED, "denied, or the provider is not of the org")
        return entity

    def _follow_membership(self) -> None:
        """What was taken from the node's directory is renewed there, and given up there."""
        given, trust, org = self._credentials, self._verifier.trust, self._org.org
        certificate, proof = given.certificate or trust.certificate, Proof()
        if certificate and certificate.org == org:
            grants = tuple(each.encode() for each in given.grants)
            proof = Proof(certificate.encode(), given.dispatcher.encode(), grants)
        audiences = [*given.audiences, *filter(None, [trust.audience])]
        audience = next((each for each in audiences if each[:2] == (True, org)), None)
        if (proof, audience) != (self._proof, self._audience):
            self._proof, self._audience = proof, audience
            self._own = Bearer(trust, trust.entity_id, proof)
            self._known.clear()
            for link in self._links:
                self._verifier.show_again(link, self._introduce)

    async def _introduce(self, link: Link) -> None:
        self._links.add(link)
        provider, shown = link.caller.entity_id, None
        keys: set[bytes] = set()
        while shown != (proof := self._proof_for(provider, keys := keys | self._keys(provider))):
            self._providers[provider] = await self._verifier.show(link, shown := proof)

    def _proof_for(self, provider: bytes, keys: set[bytes]) -> Proof:
        known = self._audience and audience_proof(self._audience, self._own.entity_id, provider)
        return replace(self._proof, audience_proof=known or b"", audience_keys=tuple(sorted(keys)))

    def _keys(self, provider: bytes) -> set[bytes]:
        """The audience keys of the grants whose target it has proved to be."""
        bearer, now = self._providers.get(provider), self._verifier.now()
        grants = {
            each.grant_id
            for each in self._credentials.grants
            if bearer and each.reaches(provider) and not bearer.objection(InOrg(each.org), now)
        }
        return {each.key for each in self._credentials.audiences if each.scope in grants}

    def _vouched(self, provider: bytes, service: str) -> tuple[Bearer, InOrg] | None:
        """The provider's credentials, and the rule by which they entitle it to these requests."""
        capability, now = capability_id(service_tag(service)), self._verifier.now()
        granting = [
            InOrg(each.org)
            for each in self._credentials.grants
            if each.capability == capability and each.reaches(provider)
        ]
        if bearer := self._providers.get(provider):
            for rule in (self._org, *granting):
                if not bearer.objection(rule, now):
                    return bearer, rule
        return None

    def _require_dispatch(self, service: str) -> None:
        if not self._proof.certificate:
            raise Refused(Status.ADMISSION_DENIED, "denied: this node has left the org")
        if not self._credentials.dispatcher.covers(capability_id(tag := service_tag(service))):
            raise CredentialError(f"the dispatcher grant is for another capability than {tag}")

    @cached_property
    def _view(self) -> CatalogView:
        contact, may_provide = self._directory()
        board, directory = self._switchboard, Peer(self._switchboard, contact, self._introduce)
        discovery = _OrgDiscovery(board, directory, self._attachment, {}, self._introduce)
        view = CatalogView(discovery, directory if may_provide else None)
        self._resolved = view.resolved
        board.start(view.follow())
        return view

    def _peek(self, service: str) -> Capability | None:
        if service in self._known and service in self._resolved:
            capability, bearer, rule = self._known[service]
            if bearer.objection(rule, self._verifier.now()) is None:
                return capability
        return None

    async def _find_anywhere(self, service: str, streaming: bool) -> Capability:
        self._require_dispatch(service)
        return await patiently(self._look, service, self._view.changed)

    async def _ask_for_certificate(self, peer: Peer) -> None:
        """The one that it showed on connecting may have been renewed since."""
        with contextlib.suppress(RpcError, TimeoutError):
            async with asyncio.timeout(_CERTIFICATE_PATIENCE):
                await self._introduce(await peer.link())

    async def _look(self, service: str) -> Capability:
        view = self._view
        offers = [each for each in await view.with_id(service) if each.key.server == PROTECTED]
        if not any(self._vouched(each.key.entity_id, service) for each in offers):
            await asyncio.gather(*(self._ask_for_certificate(each.peer) for each in offers))
        for found in offers:
            if vouched := self._vouched(found.key.entity_id, service):
                view.resolved[service], self._known[service] = found, (found, *vouched)
                return found
        capability, now = capability_id(service_tag(service)), self._verifier.now()
        grants = [each for each in self._credentials.grants if each.capability == capability]
        own = self._own.dispatch_objection(capability, now) or next(
            filter(None, (self._own.objection(KnownTo(each.org), now) for each in grants)), None
        )
        if own:
            message = f"denied: this node's own check of these credentials finds: {own}"
            raise Refused(Status.ADMISSION_DENIED, message)
        view.require_directory()
        for problem in view.problems().values():
            if getattr(problem, "status", None) not in DENIALS:
                raise UnknownCapability(
                    f"{service!r} was not found; one provider failed: {problem}"
                )
        scopes = {each.scope for each in self._credentials.audiences}
        has_key = any(each.grant_id in scopes for each in grants) if grants else self._audience
        cause = (
            "the name may be wrong, or its provider is down or denies them, and logs the reason"
            if has_key
            else "discovery needs the audience key, and they have none for it"
        )
        raise UnknownCapability(f"no provider shows {service!r} to these credentials; {cause}")
