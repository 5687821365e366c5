"""The harness's kinds of fault, on the containers of a compose project."""

import functools
import re
from collections import Counter

from loadtests.soak.deployment import Deployment, run
from netmesh_harness import Fault, Settings, until

_SPARE = range(128, 255)
"""The engine hands out only the lower half of each network's addresses."""


class Chaos:
    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment
        self._api = deployment.api
        self._moves: Counter[str] = Counter()

    def kill(self, role: str) -> Fault:
        """Healing starts it again, on the same volumes."""
        container = self._deployment.container(role)
        self._api.kill(container)
        self._api.wait(container)
        return Fault(f"{role} killed", lambda: 1, lambda: self._api.start(container))

    def pause(self, role: str) -> Fault:
        container = self._deployment.container(role)
        self._api.pause(container)
        paused = self._deployment.inspect(role)["State"]["Paused"]
        return Fault(f"{role} paused", lambda: int(paused), lambda: self._api.unpause(container))

    def partition(self, role: str, but_for: str | None = None) -> Fault:
        """Drop its packets both ways. Only the egress hook does so without telling the sender."""
        kept = self._networks(but_for).values() if but_for else ()
        spared = ", ".join(["0.0.0.0", *(each["IPAddress"] for each in kept)])
        self._administer(
            role,
            f"""links=$(ls /sys/class/net | grep ^eth | paste -sd,)
            nft "table netdev cut {{
                chain arriving {{
                    type filter hook ingress devices = {{ $links }} priority 0
                    ip saddr != {{ {spared} }} counter drop
                }}
                chain leaving {{
                    type filter hook egress devices = {{ $links }} priority 0
                    ip daddr != {{ {spared} }} counter drop
                }}
            }}" """,
        )

        def dropped() -> int:
            listing = self._administer(role, "nft list table netdev cut")
            return sum(map(int, re.findall(r"packets (\d+)", listing)))

        return Fault(
            f"{role} cut off",
            # Healing waits for the first packet, which an idle role sends only with a keepalive.
            functools.cache(lambda: until(dropped, what=f"a packet of {role} to be dropped")),
            lambda: self._administer(role, "nft delete table netdev cut"),
        )

    def readdress(self, role: str) -> Fault:
        """It has no network until healing, and then new addresses under its old names."""
        container, before = self._deployment.container(role), self._networks(role)
        for network in before:
            self._api.disconnect_container_from_network(container, network)

        def reconnect() -> None:
            for network, old in before.items():
                self._api.connect_container_to_network(
                    container, network, self._spare(network, old["IPAddress"]), aliases=[role]
                )

        return Fault(f"{role} moved", lambda: len(before) - len(self._networks(role)), reconnect)

    def _spare(self, network: str, old: str) -> str:
        held = self._api.inspect_network(network)["Containers"].values()
        taken = {old, *(each["IPv4Address"].partition("/")[0] for each in held)}
        while True:
            self._moves[network] += 1
            address = f"{old.rpartition('.')[0]}.{_SPARE[self._moves[network] % len(_SPARE)]}"
            if address not in taken:
                return address

    def _networks(self, role: str) -> dict[str, dict[str, str]]:
        return self._deployment.inspect(role)["NetworkSettings"]["Networks"]

    def _administer(self, role: str, script: str) -> str:
        """The roles have no capabilities, so another container visits their network namespace."""
        return run(
            *("docker", "run", "--rm", "--pull=never", "--cap-drop=ALL", "--cap-add=NET_ADMIN"),
            f"--network=container:{self._deployment.container(role)}",
            *(Settings().network_image, "sh", "-ec", script),
        )
