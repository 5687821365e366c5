"""The network between containers: veth links, Linux's own NAT, and faults in nftables and tc."""

import shlex

from netmesh_harness.backend import ASK_TIMEOUT, Effect, Rule
from netmesh_harness.containers import layout
from netmesh_harness.containers.hosts import ContainerHosts
from netmesh_harness.containers.impairments import Impairment, preparation
from netmesh_harness.containers.layout import within
from netmesh_harness.errors import HarnessError
from netmesh_harness.topology import Topology
from netmesh_harness.waiting import until

_PROBE_FRAGMENTS = 2


class KernelWires:
    def __init__(self, topology: Topology, hosts: ContainerHosts) -> None:
        self._administer = hosts.administer
        self._places = {host: layout.place(topology, host) for host in topology.hosts}
        self._last_numbers = dict.fromkeys(topology.hosts, layout.FIRST_ADDRESS)
        self._impairments: dict[Rule, list[Impairment]] = {}
        self._probes: dict[Rule, int] = {}
        self._serial = 0
        names = self._administer(
            *layout.wiring(topology),
            *(within(at.name, "readlink /proc/self/ns/net") for at in self._places.values()),
        )
        self._namespaces = dict(zip(self._places, names.split(), strict=True))

    def ip(self, host: str) -> str:
        return f"{self._places[host].subnet}.{self._last_numbers[host]}"

    def public_ip(self, host: str) -> str:
        return self._places[host].public_ip or self.ip(host)

    def bind_ip(self, host: str) -> str:
        return "0.0.0.0"

    def namespace(self, host: str) -> str:
        return self._namespaces[host]

    def expose(self, host: str, port: int) -> None:
        """Every port is routed already."""

    def move(self, host: str) -> None:
        at, last = self._places[host], self._last_numbers[host] + 1
        if last == 255:
            raise HarnessError("this lab has no address left to move to; start another")
        self._administer(
            within(at.name, "ip -4 address flush dev eth0"),
            *layout.addressing(at.name, "eth0", at.subnet, last),
        )
        self._last_numbers[host] = last

    def ask(self, host: str, port: int, request: str) -> str:
        script = f'exec 3<>/dev/tcp/127.0.0.1/{port} && printf %s "$0" >&3 && cat <&3'
        command = shlex.join(["timeout", str(ASK_TIMEOUT), "bash", "-c", script, request])
        return self._administer(within(self._places[host].name, f"{command} || true"))

    def add(self, rule: Rule) -> None:
        places = self._places
        commands = [] if self._serial else [c for at in places.values() for c in preparation(at)]
        self._serial += 1
        impairments = [
            Impairment(rule, self._serial, senders, at)
            for host, at in places.items()
            if (senders := [places[sender] for sender, to in rule.pairs if to == host])
        ]
        self._administer(*commands, *(c for each in impairments for c in each.apply()))
        self._impairments[rule] = impairments
        if rule.effect is Effect.DROP_FRAGMENTS:
            self._probe(rule)

    def _probe(self, rule: Rule) -> None:
        """Send each receiver a datagram that needs fragments, and see that they are dropped."""
        receivers = {to for _, to in rule.pairs}
        send = "bash -c 'head -c 1600 /dev/zero > /dev/udp/{}/9'"
        self._administer(
            *(within(self._places[host].router, send.format(self.ip(host))) for host in receivers)
        )
        what = "the probe's fragments to be dropped"
        until(lambda: min(self._counts(rule)) >= _PROBE_FRAGMENTS, what=what)
        self._probes[rule] = sum(self._counts(rule))

    def hits(self, rule: Rule) -> int:
        return sum(self._counts(rule)) - self._probes.get(rule, 0)

    def _counts(self, rule: Rule) -> list[int]:
        lines = self._administer(*(each.count() for each in self._impairments[rule])).splitlines()
        return [int(line.split()[1]) for line in lines]

    def remove(self, rule: Rule) -> None:
        self._administer(*(c for each in self._impairments.pop(rule) for c in each.lift()))

    def describe(self) -> str:
        show = "ip -brief -4 address; ip route; nft list ruleset"
        names = [f"echo {at.name} is {host}" for host, at in self._places.items()]
        return self._administer(*names, f"ip -all netns exec sh -c '{show}'")
