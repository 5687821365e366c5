"""consumer - router - provider, each in a network namespace with no way out.

Needs root, iproute2, nftables and ethtool. A namespace lasts as long as the process that holds it,
and that process ends with ours, so nothing is left behind.
"""

import contextlib
import json
import subprocess

PROVIDER_IP, CONSUMER_IP = "10.77.1.2", "10.77.2.2"


class Namespace(contextlib.AbstractContextManager):
    def __init__(self):
        command = ["unshare", "--net", "sh", "-c", "echo ready && exec cat"]
        self._holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._holder.stdout.readline(), "making a network namespace needs root"
        self.pid = self._holder.pid
        self.prefix = ["nsenter", f"--net=/proc/{self.pid}/ns/net"]
        self.run("ip link set lo up")

    def run(self, *commands):
        script = " && ".join(commands)
        done = subprocess.run([*self.prefix, "sh", "-c", script], capture_output=True, text=True)
        assert done.returncode == 0, f"{script}: {done.stderr}"
        return done.stdout

    def __exit__(self, *_):
        self._holder.communicate()


class Topology(contextlib.ExitStack):
    """The router's interfaces are `p` and `c`. Each host's is `e0`."""

    def __enter__(self):
        self.provider, self.router, self.consumer = (
            self.enter_context(Namespace()) for _ in range(3)
        )
        for host, side, ip in [
            (self.provider, "p", PROVIDER_IP),
            (self.consumer, "c", CONSUMER_IP),
        ]:
            gateway = ip.removesuffix("2") + "1"
            self.router.run(
                f"ip link add {side} type veth peer name e0 netns {host.pid}",
                f"ip addr add {gateway}/24 dev {side}",
                f"ip link set {side} up",
            )
            host.run(
                f"ip addr add {ip}/24 dev e0",
                "ip link set e0 up",
                f"ip route add default via {gateway}",
                # Otherwise the router sees a whole train of datagrams as one packet.
                "ethtool -K e0 tx-udp-segmentation off",
            )
        self.router.run(
            "echo 1 > /proc/sys/net/ipv4/ip_forward",
            "nft 'add table ip faults'",
            "nft 'add chain ip faults forward { type filter hook forward priority 0; }'",
        )
        return self

    def rule(self, name, match, action="drop"):
        """Add a fault at the router. `hits` counts the packets that it has met."""
        self.router.run(
            f"nft 'add counter ip faults {name}'",
            f"nft 'add rule ip faults forward {match} counter name {name} {action}'",
        )

    def hits(self, name):
        listed = json.loads(self.router.run(f"nft --json list counter ip faults {name}"))
        return listed["nftables"][-1]["counter"]["packets"]

    def heal(self):
        self.router.run("nft 'flush chain ip faults forward'")

    def spoil(self, loss_percent):
        """Lose, duplicate and reorder datagrams, each way."""
        udp = "meta l4proto udp numgen random mod 100 <"
        self.rule("lost", f"{udp} {loss_percent}")
        self.rule("detoured", f"{udp} 20", "meta priority set 1:2")
        for side, ip in [("p", PROVIDER_IP), ("c", CONSUMER_IP)]:
            self.rule("duplicated", f"oifname {side} {udp} 10", f"dup to {ip} device {side}")
            # Without netem, a slow class that some packets take is what lets others overtake.
            self.router.run(
                f"tc qdisc add dev {side} root handle 1: htb",
                f"tc class add dev {side} parent 1: classid 1:2 htb rate 1mbit burst 1 cburst 1",
            )

    def held_back(self):
        """How many packets have had to wait in the slow class."""
        shown = self.router.run("tc -s class show dev p", "tc -s class show dev c").split()
        return sum(int(shown[at + 1]) for at, word in enumerate(shown) if word == "overlimits")
