"""The plan of `anchor serve`: its mesh, its sockets, and whose credentials it takes."""

import copy
import re
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urlsplit

from netmesh.base import ids, paths
from netmesh.base.address import HostPort
from netmesh.base.errors import UsageError
from netmesh.cli.invocation import Invocation
from netmesh.cli.joined import JoinedPlan, plan_joined
from netmesh.cli.options import OptionGroup, TargetOptions, flag, option
from netmesh.cli.plan import Plan
from netmesh.cli.profiles import Profile, parse_bind
from netmesh.cli.service_options import MetricsOptions
from netmesh.cli.target import MeshPlan, plan_service
from netmesh.cli.tls_options import TlsOptions
from netmesh.cli.values import parse_count
from netmesh.crypto.identity import Identity

if TYPE_CHECKING:
    from netmesh.anchor.settings import Settings


@dataclass(frozen=True)
class SocketOptions(OptionGroup):
    url: Annotated[str, option("--url", "URL", "Where pages reach the anchor: https://HOST.")]
    listen: Annotated[
        str | None,
        option(
            "--listen",
            "IP:PORT",
            "The TCP address. Default: 0.0.0.0:8443, or that of a URL like http://localhost:8080.",
        ),
    ] = None
    no_tls: Annotated[
        bool, flag("--no-tls", "Serve plain HTTP, behind a proxy that ends the URL's TLS.")
    ] = False
    rtc_bind: Annotated[
        str | None,
        option("--rtc-bind", "IP:PORT", "The UDP address for all browsers. Default: a free port."),
    ] = None
    rtc_ports: Annotated[
        str | None, option("--rtc-ports", "LOW-HIGH", "Take the first free UDP port of a range.")
    ] = None
    rtc_public_addr: Annotated[
        list[str] | None,
        option(
            "--rtc-public-addr",
            "HOST[:PORT]",
            "Where browsers reach that port. Default: where their HTTPS request arrived.",
        ),
    ] = None
    rtc_stun_bind: Annotated[
        str | None, option("--rtc-stun-bind", "IP:PORT", "Also answer plain STUN, here.")
    ] = None
    rtc_stun_public_addr: Annotated[
        str | None, option("--rtc-stun-public-addr", "HOST[:PORT]", "Where browsers reach that.")
    ] = None


@dataclass(frozen=True)
class DoorOptions(OptionGroup):
    credential_issuer: Annotated[
        list[str] | None,
        option("--credential-issuer", "HEX", "Take credentials that this public key signed."),
    ] = None
    issuer_identity: Annotated[
        str | None,
        option(
            "--issuer-identity",
            "PATH",
            "The key that signs credentials. Default: one in the state directory.",
        ),
    ] = None
    allow_origin: Annotated[
        list[str] | None,
        option("--allow-origin", "ORIGIN", "Admit the pages of an origin besides the anchor's."),
    ] = None
    no_console: Annotated[bool, flag("--no-console", "Do not serve the console page.")] = False
    game: Annotated[
        list[str] | None,
        option(
            "--game",
            "ID[:PER_MINUTE]",
            "Give anyone who asks a credential for the tools and channels ID/*.",
        ),
    ] = None
    open_games: Annotated[
        str | None,
        option("--open-games", "FILE", "The same for the games of a file, and for every origin."),
    ] = None
    game_stats_secs: Annotated[
        str | None, option("--game-stats-secs", "N", "Print how many were issued, this often.")
    ] = None
    rtc_max_peers: Annotated[str, option("--rtc-max-peers", "N", "Pages at once.")] = "1024"
    offers_per_minute: Annotated[str, option("--offers-per-minute", "N", "From one address.")] = (
        "120"
    )
    offers_per_credential: Annotated[
        str, option("--offers-per-credential-per-minute", "N", "With one credential.")
    ] = "10"
    credentials_per_minute: Annotated[
        str, option("--credentials-per-minute", "N", "Issued openly to one address.")
    ] = "120"


@dataclass(frozen=True)
class AnchorPlan(Plan):
    mesh: MeshPlan | JoinedPlan
    settings: "Settings"
    state_dir: Path | None
    issuers: tuple[bytes, ...]
    """Trusted besides the signer."""
    signer: Identity | None
    signer_path: Path | None
    """With neither a signer nor `issuers`, execution makes the state directory's own."""
    stats_interval: int | None

    def report(self, invocation: Invocation) -> dict[str, object]:
        settings, ports = self.settings, self.settings.rtc_ports
        trusted = [*self.issuers, *([self.signer.entity_id] if self.signer else [])]
        report = self.mesh.report(invocation)
        if isinstance(self.mesh, MeshPlan):
            report["ignored_profile_remote_defaults"] = invocation.profile.has_remote_defaults
            if self.mesh.identity is None and isinstance(identity := report["identity"], dict):
                identity["reason"] = (
                    "execution makes one, and keeps it in the state directory"
                    if self.state_dir
                    else "execution uses a temporary one"
                )
        return {
            "bootstrap_url": settings.url,
            "listen": str(settings.listen),
            "rtc_bind": str(HostPort(settings.rtc_host or "::", ports[0])),
            "rtc_ports": f"{ports[0]}-{ports[-1]}" if len(ports) > 1 else None,
            "rtc_public_addr": [str(each) for each in settings.rtc_public],
            "rtc_stun_bind": settings.stun_bind and str(settings.stun_bind),
            "rtc_stun_public_addr": settings.stun_public and str(settings.stun_public),
            "tls": settings.tls and settings.tls.report(),
            "issuer_fingerprint": next(map(ids.fingerprint, trusted), None),
            "allowed_origins": sorted(settings.origins),
            "games": sorted(settings.games),
            "limits": asdict(settings.limits),
            "state_dir": self.state_dir and str(self.state_dir),
            **report,
        }


def plan_anchor(
    invocation: Invocation,
    target: TargetOptions,
    metrics: MetricsOptions,
    sockets: SocketOptions,
    door: DoorOptions,
    tls: TlsOptions,
    state_dir: Path | None,
) -> AnchorPlan:
    from netmesh.store.anchor_dir import AnchorDir
    from netmesh.store.identity_file import load_identity

    mesh = _plan_mesh(invocation, target, metrics, state_dir)
    if state_dir is None and isinstance(mesh, JoinedPlan):
        state_dir = mesh.directory
    if state_dir is None and mesh.identity:
        raise UsageError(
            "--identity needs --state-dir, or a restart would make spent credentials good again"
        )
    home = state_dir and AnchorDir(state_dir)
    if home and isinstance(mesh, MeshPlan) and not mesh.identity and home.identity_path.exists():
        origins = {**mesh.provenance, "identity": "state_dir"}
        mesh = replace(mesh, identity=load_identity(home.identity_path), provenance=origins)
    issuers = tuple(ids.parse_hex(e, "--credential-issuer") for e in door.credential_issuer or ())
    signer_path = door.issuer_identity and paths.expand(door.issuer_identity).absolute()
    key_file = signer_path or (None if issuers or not home else home.issuer_path)
    if not (issuers or key_file):
        raise UsageError("give --state-dir, --issuer-identity or --credential-issuer")
    settings = _settings(sockets, door, tls, mesh.bind, home.path / "acme" if home else None)
    if settings.games and not key_file:
        raise UsageError("to issue credentials for games, the anchor needs --issuer-identity")
    signer = load_identity(key_file) if key_file and (signer_path or key_file.exists()) else None
    stats = door.game_stats_secs
    interval = None if stats is None else parse_count(stats, "--game-stats-secs")
    return AnchorPlan(mesh, settings, state_dir, issuers, signer, signer_path or None, interval)


def _plan_mesh(
    invocation: Invocation, target: TargetOptions, metrics: MetricsOptions, state_dir: Path | None
) -> MeshPlan | JoinedPlan:
    """A profile's identity and peer are a person's, so an anchor takes neither."""
    from netmesh.store.state_dir import StateDir

    unaided = copy.copy(invocation)
    unaided.profile = Profile()
    has_psk = target.psk_hex is not None or target.psk_from is not None
    if state_dir and not has_psk and not target.joined and StateDir(state_dir).standing.read():
        target = replace(target, joined=str(state_dir))
    if joined := plan_joined(unaided, target, metrics):
        return joined
    if not has_psk:
        raise UsageError("an anchor needs a mesh: run `net-mesh join` first, or give --psk-file")
    is_first = {target.node_addr, target.node_id, target.node_pubkey} == {None}
    plan = plan_service(unaided, target, metrics, listen=is_first)
    return replace(plan, bind=HostPort("0.0.0.0", 0)) if is_first and not target.bind else plan


def _settings(
    sockets: SocketOptions,
    door: DoorOptions,
    tls: TlsOptions,
    mesh_bind: HostPort | None,
    acme_cache: Path | None,
) -> "Settings":
    from netmesh.anchor.games import parse_game, read_games
    from netmesh.anchor.limits import Limits
    from netmesh.anchor.origins import parse_origin
    from netmesh.anchor.settings import Settings
    from netmesh.authority.browser import parse_anchor_url

    parts = urlsplit(url := parse_anchor_url(sockets.url))
    source, is_plain = tls.choose(url, acme_cache), parts.scheme == "http"
    if source and (is_plain or sockets.no_tls):
        raise UsageError("a certificate needs an https --url, and conflicts with --no-tls")
    if not (source or is_plain or sockets.no_tls):
        raise UsageError("give --tls-cert and --tls-key, or --acme-directory, or else --no-tls")
    listen = HostPort("0.0.0.0", 8443)
    if is_plain:
        host = (parts.hostname or "").replace("localhost", "127.0.0.1")
        listen = HostPort(host, 80 if parts.port is None else parts.port)
    if sockets.listen is not None:
        listen = parse_bind(sockets.listen, "--listen")
    if mesh_bind and mesh_bind.is_wildcard and ":" in listen.host:
        mesh_bind = None  # A page that arrives by IPv6 is given an IPv6 candidate.
    rtc = (sockets.rtc_bind and parse_bind(sockets.rtc_bind, "--rtc-bind")) or None
    stun, stun_public = sockets.rtc_stun_bind, sockets.rtc_stun_public_addr
    if stun_public and not stun:
        raise UsageError("--rtc-stun-public-addr needs --rtc-stun-bind")
    games = dict(map(parse_game, door.game or ()))
    return Settings(
        url=url,
        listen=listen,
        rtc_host=rtc.host if rtc else mesh_bind.host if mesh_bind else None,
        rtc_ports=_ports(sockets.rtc_ports, rtc.port if rtc else 0),
        rtc_public=tuple(_public(e, "--rtc-public-addr") for e in sockets.rtc_public_addr or ()),
        stun_bind=parse_bind(stun, "--rtc-stun-bind") if stun else None,
        stun_public=_public(stun_public, "--rtc-stun-public-addr") if stun_public else None,
        tls=source,
        origins=frozenset(map(parse_origin, door.allow_origin or ())),
        games=(read_games(door.open_games) if door.open_games else {}) | games,
        limits=Limits(
            parse_count(door.rtc_max_peers, "--rtc-max-peers"),
            parse_count(door.offers_per_minute, "--offers-per-minute"),
            parse_count(door.offers_per_credential, "--offers-per-credential-per-minute"),
            parse_count(door.credentials_per_minute, "--credentials-per-minute"),
        ),
        console=not door.no_console,
    )


def _ports(text: str | None, port: int) -> range:
    if text is None:
        return range(port, port + 1)
    if port:
        raise UsageError("--rtc-ports chooses the port, so that of --rtc-bind must be 0")
    match = re.fullmatch(r"([0-9]{1,5})-([0-9]{1,5})", text.strip())
    if not match or not 0 < int(match[1]) <= int(match[2]) < 2**16:
        raise UsageError("--rtc-ports must be LOW-HIGH, such as 7800-7809")
    return range(int(match[1]), int(match[2]) + 1)


def _public(text: str, what: str) -> HostPort:
    has_port = re.search(r":[0-9]+$", text := text.strip())
    address = HostPort.parse(text if has_port else f"{text}:0", what)
    if address.is_wildcard:
        raise UsageError(f"{what} must be an address that browsers can reach, not {address.host}")
    return address
