"""What a test declares: hosts, and the networks that they are on. A topology is always valid.

There is one core router. A host is attached to it directly, or to the router of its network.
"""

import enum
import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path

from netmesh_harness.errors import HarnessError

MAX_HOSTS = 32


class Nat(enum.Enum):
    """Both kinds let in only replies: packets from the address and port that were written to."""

    PORT_PRESERVING = "port-preserving"
    """A socket has one public port for all of its peers: its own, if that is free."""
    RANDOM = "random"
    """A socket has a new public port for each peer."""


@dataclass(frozen=True)
class Network:
    """Hosts behind a router of their own."""

    name: str
    nat: Nat | None = None


@dataclass(frozen=True)
class Host:
    name: str
    _: KW_ONLY
    network: str | None = None
    nat: Nat | None = None
    """Short for a network of this host alone, with that NAT."""
    image: str | None = None
    """Needs `sh` and coreutils or BusyBox. Local processes use the test's own `PATH` instead."""
    files: Mapping[str, Path] = field(default_factory=dict)
    """Local files or directories, by their paths in the host's home."""
    status: Sequence[str] = ()
    """A command whose output is saved when a test fails."""


class Topology:
    def __init__(self, *parts: Host | Network) -> None:
        _check_names(parts)
        self.hosts = {part.name: part for part in parts if isinstance(part, Host)}
        self.networks = {part.name: part for part in parts if isinstance(part, Network)}
        if not 1 <= len(self.hosts) <= MAX_HOSTS:
            raise HarnessError(f"a topology has {len(self.hosts)} hosts; declare 1 to {MAX_HOSTS}")
        for host in self.hosts.values():
            self._check(host)
        if empty := self.networks.keys() - {host.network for host in self.hosts.values()}:
            name = min(empty)
            raise HarnessError(f"network {name!r} has no host; give one network={name!r}")
        for host in self.hosts.values():
            if host.nat:
                self.networks[host.name] = Network(host.name, host.nat)

    def _check(self, host: Host) -> None:
        if host.network and host.nat:
            raise HarnessError(
                f"host {host.name!r} has both a network and a NAT; put the NAT on the network"
            )
        if host.network and host.network not in self.networks:
            raise HarnessError(
                f"host {host.name!r} is on an undeclared network; add Network({host.network!r})"
            )
        for source in host.files.values():
            if not Path(source).exists():
                raise HarnessError(
                    f"host {host.name!r} is to have {source}, which does not exist; "
                    "give a path that starts from Path(__file__)"
                )

    def network_of(self, host: str) -> Network | None:
        return self.networks.get(self.hosts[host].network or host)

    def nat_of(self, host: str) -> Network | None:
        """The host's network, if it has a NAT."""
        network = self.network_of(host)
        return network if network and network.nat else None

    def number(self, part: str | Network) -> int:
        """A host's place among the hosts, or a network's among the networks, from 1."""
        if isinstance(part, Network):
            return list(self.networks).index(part.name) + 1
        return list(self.hosts).index(part) + 1


def _check_names(parts: Sequence[Host | Network]) -> None:
    seen = set()
    for part in parts:
        if not isinstance(part, Host | Network):
            raise HarnessError(f"{part!r} cannot be in a topology; give a Host or a Network")
        if not re.fullmatch(r"[a-z][a-z0-9-]{0,23}", part.name):
            raise HarnessError(
                f"{part.name!r} cannot be a name; use a letter and up to 23 more of a-z, 0-9 and -"
            )
        if part.name in seen:
            raise HarnessError(f"{part.name!r} is declared twice; rename one")
        if not isinstance(part.nat, Nat | None):
            raise HarnessError(f"{part.nat!r} is no NAT; use Nat.PORT_PRESERVING or Nat.RANDOM")
        seen.add(part.name)
