"""What an anchor is told at its start."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from netmesh.anchor.games import Game
from netmesh.anchor.limits import Limits
from netmesh.anchor.tls_source import Acme, TlsFiles
from netmesh.base.address import HostPort


@dataclass(frozen=True)
class Settings:
    url: str
    """Port 0 stands for the port that `listen` gets."""
    listen: HostPort
    rtc_host: str | None = None
    """None is every interface."""
    rtc_ports: range = range(1)
    """The first that is free is taken."""
    rtc_public: tuple[HostPort, ...] = ()
    """Here and in `stun_public`, port 0 stands for the port that is bound."""
    stun_bind: HostPort | None = None
    stun_public: HostPort | None = None
    tls: TlsFiles | Acme | None = None
    origins: frozenset[str] = frozenset()
    """Besides that of `url`."""
    games: Mapping[str, Game] = field(default_factory=dict)
    limits: Limits = field(default_factory=Limits)
    console: bool = True
