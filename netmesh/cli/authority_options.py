"""The options of `genesis authority init` and `serve`, and the plan that they resolve to."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, get_args

from netmesh.base import paths
from netmesh.base.address import HostPort
from netmesh.base.errors import UsageError
from netmesh.cli.options import InspectTarget, OptionGroup, flag, option
from netmesh.cli.plan import Place

if TYPE_CHECKING:
    from netmesh.genesis.authority.bootstrap import Setup
    from netmesh.genesis.authority.core import Core
    from netmesh.genesis.authority.state import Operator

DEFAULT_BIND = "127.0.0.1:8443"


@dataclass(frozen=True)
class AuthorityOptions(OptionGroup):
    state_dir: Annotated[
        str | None,
        option(
            "--state-dir", "DIR", "The authority's state. Default: this user's genesis-authority."
        ),
    ] = None
    inspect_target: InspectTarget = False

    @property
    def store(self) -> Place:
        return Place.chosen(self.state_dir, paths.genesis_authority())

    @property
    def database(self) -> str:
        return "postgresql" if os.environ.get("DATABASE_URL", "").strip() else "sqlite"

    def core(self, **environment: str) -> "Core":
        from netmesh.genesis.authority.core import Core
        from netmesh.genesis.authority.state import State

        return Core(State(paths.expand(self.store.path).absolute()), {**os.environ, **environment})


@dataclass(frozen=True)
class SetupOptions(OptionGroup):
    bootstrap_out: Annotated[
        str | None,
        option(
            "--bootstrap-out",
            "DIR",
            "At first boot, write the root key, an operator's key and an MCP config here.",
        ),
    ] = None
    network: Annotated[
        str | None, option("--network", "NAME", "The network's name. Default: a new one.")
    ] = None
    url: Annotated[
        str | None, option("--url", "URL", "Where clients reach it. Default: this machine.")
    ] = None
    tls_name: Annotated[
        list[str] | None,
        option("--tls-name", "HOST", "A further name for the certificate made at first boot."),
    ] = None
    tls_cert: Annotated[
        str | None, option("--tls-cert", "PATH", "Serve this certificate chain, in PEM.")
    ] = None
    tls_key: Annotated[str | None, option("--tls-key", "PATH", "The key of --tls-cert.")] = None
    plain_http: Annotated[
        bool, flag("--plain-http", "Serve without TLS: on loopback, or with --behind-proxy.")
    ] = False
    behind_proxy: Annotated[
        str | None,
        option("--behind-proxy", "HOPS", "Take clients' addresses from this many proxies."),
    ] = None
    genesis: Annotated[
        str | None, option("--genesis", "PATH", "The signed genesis block of a ceremony.")
    ] = None
    authority_key: Annotated[
        str | None,
        option("--authority-key", "PATH", "The signing key of a ceremony, or of a succession."),
    ] = None
    key_id: Annotated[
        str | None, option("--key-id", "ID", "The signing key's id. Default: na-1.")
    ] = None
    operator: Annotated[
        list[str] | None,
        option(
            "--operator",
            "ID:TIER:PATH",
            "Add an operator's public key. TIER is read, standard or privileged.",
        ),
    ] = None

    @property
    def environment(self) -> dict[str, str]:
        """What these options say in the core's terms."""
        hops = self.behind_proxy and str(count(self.behind_proxy, "--behind-proxy", 9))
        settings = {"NA_PROXY_HOPS": hops or "0", "NA_PUBLIC_URL": self.url and self._origin()}
        return {name: value for name, value in settings.items() if value}

    def check(self, bind: HostPort) -> None:
        if (self.tls_cert is None) != (self.tls_key is None):
            raise UsageError("--tls-cert and --tls-key go together")
        if self.plain_http and self.tls_cert:
            raise UsageError("--plain-http and --tls-cert exclude each other")
        if self.plain_http and not (bind.is_loopback or self.behind_proxy):
            raise UsageError(
                f"--plain-http on {bind} would show invitations to the network; bind to loopback, "
                "or declare the proxy that adds TLS with --behind-proxy 1"
            )
        if self.behind_proxy and not self.url:
            raise UsageError("--behind-proxy needs --url, the proxy's https:// address")
        if self.genesis and not self.authority_key:
            raise UsageError("--genesis needs --authority-key")

    def setup(self, bind: HostPort) -> "Setup":
        from netmesh.genesis.authority.bootstrap import Setup

        local = bind._replace(host="localhost") if bind.is_wildcard else bind
        url = self._origin() if self.url else f"{'http' if self.plain_http else 'https'}://{local}"
        if url.startswith("http:") != self.plain_http and not self.behind_proxy:
            raise UsageError("--url must be http:// with --plain-http, and https:// without it")
        return Setup(
            url,
            out=optional_path(self.bootstrap_out),
            network=_name(self.network, "--network"),
            hosts=tuple(map(_host, self.tls_name or ())),
            serves_own_certificate=not (self.tls_cert or self.plain_http or self.behind_proxy),
            genesis=optional_path(self.genesis),
            key=optional_path(self.authority_key),
            key_id=_name(self.key_id, "--key-id"),
            operators=dict(map(_operator, self.operator or ())),
        )

    def _origin(self) -> str:
        from urllib.parse import urlsplit

        from genesis_mesh.na_service.settings import public_origin

        try:
            origin: str = public_origin((self.url or "").strip().lower())
        except ValueError:
            raise UsageError("--url must be https://HOST[:PORT], with nothing after it") from None
        if (
            origin.startswith("http:")
            and not HostPort(urlsplit(origin).hostname or "", 0).is_loopback
        ):
            raise UsageError("--url must be https://, unless it is on loopback")
        return origin


def optional_path(text: str | None) -> Path | None:
    return None if text is None else paths.expand(text).absolute()


def count(text: str, flag: str, most: int) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text.strip()) or not 1 <= int(text) <= most:
        raise UsageError(f"{flag} must be a whole number from 1 to {most}")
    return int(text)


def _name(text: str | None, what: str) -> str | None:
    from netmesh.genesis.authority.state import NAME

    if text is not None and not re.match(NAME, text := text.strip()):
        raise UsageError(f"{what} must be up to 64 letters, digits, dots, hyphens and underscores")
    return text


def _host(text: str) -> str:
    host = text.strip().strip("[]")
    try:
        if host.isascii():
            return HostPort.parse(f"[{host}]:0" if ":" in host else f"{host}:0").host
    except UsageError:
        pass
    raise UsageError(f"--tls-name must be an ASCII host name or an IP address, not {text!r}")


def _operator(text: str) -> tuple[str, "Operator"]:
    from netmesh.genesis import key_files
    from netmesh.genesis.authority.state import Operator, Tier

    parts = [part.strip() for part in text.split(":", 2)]
    tiers = [tier for tier in get_args(Tier) if len(parts) == 3 and tier == parts[1].lower()]
    if not tiers:
        raise UsageError("--operator must be ID:TIER:PATH, with read, standard or privileged")
    key = key_files.encode(key_files.read_public(paths.expand(parts[2])))
    return _name(parts[0], "an operator's id") or "", Operator(tiers[0], key)
