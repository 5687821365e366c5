"""An anchor, put together: its sockets, its routes and what it reports."""

import contextlib
import re
from collections.abc import AsyncIterator, Collection, Iterable, Iterator
from contextlib import AsyncExitStack
from urllib.parse import urlsplit

from prometheus_client.metrics_core import Metric

from netmesh.anchor.games import OpenIssuer
from netmesh.anchor.gateway import Gateway, open_gateway
from netmesh.anchor.ice import IcePort, StunPort
from netmesh.anchor.limits import Rate
from netmesh.anchor.listener import serve_http
from netmesh.anchor.origins import origin_of
from netmesh.anchor.reception import Reception
from netmesh.anchor.settings import Settings
from netmesh.anchor.status import serve_status
from netmesh.anchor.tls import serving_tls
from netmesh.anchor.web import Site
from netmesh.authority.browser import AnchorCard
from netmesh.base.address import HostPort
from netmesh.base.background import background
from netmesh.base.errors import ConnectError, explain
from netmesh.base.listener import bind_tcp
from netmesh.crypto.identity import Identity
from netmesh.node.mesh import Mesh
from netmesh.node.metrics import counter, gauge
from netmesh.store.browser_ledger import BrowserLedger
from netmesh.transport.network import Network

_SPARE_CONNECTIONS = 4096
"""Besides one WebSocket for each browser."""
_ICE_OUTCOMES = ("direct", "relayed", "failed")


class Anchor:
    """Made by `open_anchor`."""

    def __init__(
        self,
        gateway: Gateway,
        settings: Settings,
        ledger: BrowserLedger,
        issuers: Collection[bytes],
        signer: Identity | None,
        listening_on: HostPort,
        ice: IcePort,
        public: list[HostPort],
        stun: HostPort | None,
    ) -> None:
        mesh, limits = gateway.mesh, settings.limits
        member, key = mesh.admission.membership, mesh.identity.noise_key.hex()
        url = re.sub(r":0(?=/|$)", f":{listening_on.port}", settings.url, count=1)
        self.card = card = AnchorCard(url, key, member.root.hex(), member.trust_domain.hex())
        self.listening_on, self.rtc_bind = listening_on, ice.socket.local
        self.reception = Reception(gateway, ice, ledger, card, issuers, limits)
        self.issuer = None
        if settings.games and signer:
            self.issuer = OpenIssuer(settings.games, signer, card, limits.credentials_per_minute)
        self._public, self._stun = public, stun
        self._offers = Rate(limits.offers_per_minute, "offers")
        self.site = Site(
            self.reception,
            mesh.network,
            settings.origins | {origin_of(url)},
            self._offers,
            self._addresses,
            self.contact,
            self.issuer,
            console=settings.console,
        )

    def contact(self) -> dict[str, object]:
        stun = {"rtc_stun_addr": str(self._stun)} if self._stun else {}
        return {
            "rtc_addr": str(self._addresses(urlsplit(self.card.url).hostname or "")[0]),
            **stun,
            "rtc_bootstrap": self.card.url,
            "noise_pubkey": self.card.key,
        }

    def counters(self) -> dict[str, int]:
        reception, outcomes = self.reception, self.reception.ice_outcomes
        ended = {f"ice_{each}": outcomes[each] for each in _ICE_OUTCOMES}
        rates = [self._offers, reception.by_credential, self.issuer and self.issuer.by_address]
        sessions = reception.sessions.values()
        return {
            "ice_attempted": outcomes["attempted"],
            **ended,
            "ice_pending": outcomes["attempted"] - sum(ended.values()),
            "bootstrap_rate_limited": self.site.refusals["rate_limited"],
            "bootstrap_rate_table_full": sum(each.evictions for each in rates if each),
            "peers": sum(bool(each.carriers) for each in sessions),
            "half_open": sum(not each.carriers for each in sessions),
            "requests_in_progress": sum(each.conversation.in_progress for each in sessions),
        }

    def metrics(self) -> Iterator[Metric]:
        now, tally = self.counters(), self.reception.tally
        outcomes = {each: now[f"ice_{each}"] for each in _ICE_OUTCOMES}
        yield gauge("anchor_peers", "Pages connected now.", now["peers"])
        yield gauge("anchor_half_open", "Offers answered, not yet connected.", now["half_open"])
        yield gauge("anchor_requests_in_progress", "Of pages.", now["requests_in_progress"])
        yield counter("anchor_ice", "WebRTC attempts that have ended.", outcomes, "outcome")
        yield counter("anchor_refusals", "HTTP requests refused.", self.site.refusals, "refusal")
        yield counter("anchor_requests", "Pages' requests.", tally.requests, "outcome")
        yield counter("anchor_sent_bytes", "Sent to pages.", tally.sent, "carrier")
        if self.issuer:
            yield counter("anchor_credentials", "Issued openly.", self.issuer.issued, "game")

    def _addresses(self, reached_at: str) -> list[HostPort]:
        bound = self.rtc_bind
        return self._public or [bound._replace(host=reached_at) if bound.is_wildcard else bound]


@contextlib.asynccontextmanager
async def open_anchor(
    mesh: Mesh,
    settings: Settings,
    ledger: BrowserLedger,
    issuers: Collection[bytes],
    signer: Identity | None = None,
) -> AsyncIterator[Anchor]:
    """Serve browsers with credentials from `issuers`. `signer` issues those of the games."""
    network = mesh.network
    async with AsyncExitStack() as stack:
        listener, listening_on = bind_tcp(settings.listen, "--listen")
        stack.enter_context(listener)
        ice = IcePort(network, settings.rtc_host or network.any_host, settings.rtc_ports)
        stack.callback(ice.socket.close)
        public = await _resolved(network, settings.rtc_public, ice.socket.local.port)
        anchor = Anchor(
            await stack.enter_async_context(open_gateway(mesh)),
            settings,
            ledger,
            issuers,
            signer,
            listening_on,
            ice,
            public,
            _open_stun(network, settings, stack),
        )
        tls = await stack.enter_async_context(serving_tls(settings.tls)) if settings.tls else None
        most = settings.limits.max_peers + _SPARE_CONNECTIONS
        await stack.enter_async_context(serve_http(anchor.site, listener, tls, most))
        stack.push_async_callback(anchor.reception.close)
        await stack.enter_async_context(background(anchor.reception.sweeper.run()))
        await stack.enter_async_context(serve_status(mesh, anchor.contact, anchor.counters))
        mesh.metric_sources.append(anchor.metrics)
        yield anchor


def _open_stun(network: Network, settings: Settings, stack: AsyncExitStack) -> HostPort | None:
    """The address to give out."""
    if settings.stun_bind is None:
        return None
    socket = StunPort(network, settings.stun_bind).socket
    stack.callback(socket.close)
    host, port = settings.stun_public or socket.local
    if HostPort(host, port).is_wildcard:
        host = urlsplit(settings.url).hostname or host
    return HostPort(host, port or socket.local.port)


async def _resolved(network: Network, places: Iterable[HostPort], port: int) -> list[HostPort]:
    """Browsers take only IP addresses as candidates."""
    found = []
    for place in places:
        try:
            hosts = [place.host] if place.ip else await network.resolve(place.host)
        except OSError as error:
            raise ConnectError(f"cannot resolve {place.host}: {explain(error)}") from None
        found += [HostPort(host, place.port or port) for host in hosts]
    return list(dict.fromkeys(found))
