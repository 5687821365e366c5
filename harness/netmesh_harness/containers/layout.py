"""Where each host and router is, and the commands that wire them together.

Each host has a /24 and a veth to its router, so even neighbours' packets pass the faults there.
"""

from dataclasses import dataclass

from netmesh_harness.topology import Nat, Network, Topology

CORE = "core"
FIRST_ADDRESS = 2


@dataclass(frozen=True)
class Place:
    number: int
    subnet: str
    """The first three numbers of its addresses."""
    router: str
    public_ip: str | None
    """Of its NAT."""

    @property
    def name(self) -> str:
        """Of its network namespace, and of its link at its router. Its own end is `eth0`."""
        return f"host{self.number}"


def within(namespace: str, command: str) -> str:
    return f"nsenter --net=/run/netns/{namespace} {command}"


def nft(namespace: str, script: str) -> str:
    return within(namespace, f"nft '{script}'")


def place(topology: Topology, host: str) -> Place:
    number, network = topology.number(host), topology.network_of(host)
    router = _router(topology, network) if network else CORE
    if network and network.nat:
        subnet = f"10.{topology.number(network)}.{number}"
        return Place(number, subnet, router, f"{_uplink(topology, network)}.{FIRST_ADDRESS}")
    # Set aside for tests of networks (RFC 2544), and unlike the private ranges behind the NATs.
    return Place(number, f"198.18.{number}", router, None)


def wiring(topology: Topology) -> list[str]:
    commands = [*_new_router(CORE), within(CORE, "ip route add blackhole default")]
    for network in topology.networks.values():
        router = _router(topology, network)
        commands += _new_router(router)
        commands += _link(CORE, router, "wan", _uplink(topology, network))
        if network.nat:
            commands.append(nft(router, _nat(network.nat)))
    for host in topology.hosts:
        at = place(topology, host)
        commands += _link(at.router, at.name, "eth0", at.subnet)
        # As wide as the other links, so that a host's own traffic can be compared with theirs.
        commands.append(within(at.name, "ip link set lo mtu 1500"))
        if (own := topology.network_of(host)) and not own.nat:
            via = f"{_uplink(topology, own)}.{FIRST_ADDRESS}"
            commands.append(within(CORE, f"ip route add {at.subnet}.0/24 via {via}"))
    return commands


def addressing(namespace: str, device: str, subnet: str, last: int) -> list[str]:
    return [
        within(namespace, f"ip address add {subnet}.{last}/24 dev {device}"),
        within(namespace, f"ip route add default via {subnet}.1"),
    ]


def _router(topology: Topology, network: Network) -> str:
    return f"router{topology.number(network)}"


def _uplink(topology: Topology, network: Network) -> str:
    return f"198.19.{topology.number(network)}"


def _new_router(name: str) -> list[str]:
    # Docker sets sysctls only for the container's own namespace, and mounts them read-only.
    forward = "unshare --mount-proc sh -c 'echo 1 > /proc/sys/net/ipv4/ip_forward'"
    return [f"ip netns add {name}", within(name, forward)]


def _link(router: str, namespace: str, device: str, subnet: str) -> list[str]:
    return [
        within(router, f"ip link add {namespace} up type veth peer {device} netns {namespace}"),
        within(router, f"ip address add {subnet}.1/24 dev {namespace}"),
        within(namespace, f"ip link set {device} up"),
        *addressing(namespace, device, subnet, FIRST_ADDRESS),
    ]


def _nat(kind: Nat) -> str:
    # Without the input rule, a peer's early packet would leave state that takes the public port.
    unasked = "iifname wan ct state new,invalid drop"
    masquerade = "masquerade fully-random" if kind is Nat.RANDOM else "masquerade"
    return f"""table ip nat {{
        chain out {{ type nat hook postrouting priority 100; oifname wan {masquerade}; }}
        chain input {{ type filter hook input priority 0; {unasked}; }}
        chain forward {{ type filter hook forward priority -10; {unasked}; }}
    }}"""
