"""The commands that apply a rule to the packets for one receiver, count them, and lift it.

A NAT hides who sent a packet. So the sender's router writes the sender's number in the DSCP field,
the rules at the receiver's router match on it, and that router clears it again.
"""

import shlex
from dataclasses import dataclass
from importlib.resources import files

from netmesh_harness.backend import SLOW_LANE, Effect, Rule, burst
from netmesh_harness.containers.layout import Place, nft, within

_AFTER_NAT = "prerouting priority -50"
_BEFORE_REASSEMBLY = "prerouting priority -450"


def preparation(at: Place) -> list[str]:
    """Needed once for each host before the first rule. Until then, links run at full speed."""
    return [
        # With offloads, a router would see a whole train of packets as one.
        within(at.name, "ethtool -K eth0 tx-udp-segmentation off tso off gso off >/dev/null"),
        within(at.router, f"tc qdisc add dev {at.name} root handle 1: htb"),
        nft(
            at.router,
            f"""table ip {at.name} {{
                chain delayed {{
                    type filter hook prerouting priority raw
                    iifname "delay*" notrack
                }}
                chain sent {{
                    type filter hook prerouting priority -150
                    iifname {at.name} ip dscp set {at.number}
                }}
                chain received {{
                    type filter hook postrouting priority 150
                    oifname {at.name} ip dscp set 0
                }}
            }}""",
        ),
    ]


@dataclass(frozen=True)
class Impairment:
    rule: Rule
    serial: int
    senders: list[Place]
    receiver: Place

    @property
    def _table(self) -> str:
        return f"rule{self.serial}_{self.receiver.name}"

    @property
    def _namespace(self) -> str:
        # Routers make fragments after their last hook, so only the receiver sees them all.
        fragments = self.rule.effect is Effect.DROP_FRAGMENTS
        return self.receiver.name if fragments else self.receiver.router

    @property
    def _rate(self) -> int:
        """Of its slow lane, or 0 if it has none."""
        rates = {Effect.REORDERING: SLOW_LANE, Effect.BANDWIDTH: int(self.rule.amount)}
        return rates.get(self.rule.effect, 0)

    @property
    def _lane(self) -> str:
        return f"dev {self.receiver.name} classid 1:{self.serial:x}"

    @property
    def _line(self) -> str:
        return f"delay{self.serial}_{self.receiver.number}"

    def apply(self) -> list[str]:
        hook, statement = self._statement()
        table = f"""table ip {self._table} {{
            counter hits {{}}
            chain apply {{ type filter hook {hook}; {statement}; }}
        }}"""
        means = [*self._shape(), *self._lay_line(), *self._narrow(int(self.rule.amount))]
        return [*means, nft(self._namespace, table)]

    def count(self) -> str:
        """Prints a word and a number. A slow lane counts only the packets that it held back."""
        if self._rate:
            return within(
                self._namespace, f"tc -s class show {self._lane} | grep -o 'overlimits [0-9]*'"
            )
        listing = nft(self._namespace, f"list counter ip {self._table} hits")
        return f"{listing} | grep -o 'packets [0-9]*'"

    def lift(self) -> list[str]:
        return [nft(self._namespace, f"delete table ip {self._table}"), *self._narrow(0)]

    def _statement(self) -> tuple[str, str]:
        to, amount, hit = self.receiver, self.rule.amount, "counter name hits"
        forward = f"forward priority {self.rule.stage()}"
        senders = ", ".join(str(sender.number) for sender in self.senders)
        pair = f"oifname {to.name} ip dscp {{ {senders} }}"
        udp = f"{pair} meta l4proto udp"
        # A share of 100% must still name a number that the generator can give.
        some = f"{udp} numgen random mod 10000 <= {round(amount * 100) - 1}"
        lane = f'meta priority set "1:{self.serial:x}"'
        match self.rule.effect:
            case Effect.PARTITION:
                return forward, f"{pair} {hit} drop"
            case Effect.BLOCK_UDP:
                return forward, f"{udp} {hit} drop"
            case Effect.LOSS:
                return forward, f"{some} {hit} drop"
            case Effect.DUPLICATION:
                return forward, f"{some} {hit} dup to ip daddr device {to.name}"
            case Effect.REORDERING:
                return forward, f"{some} {lane}"
            case Effect.BANDWIDTH:
                return forward, f"{pair} {lane}"
            case Effect.DELAY:
                divert = f"dup to ip daddr device {self._line} drop"
                return forward, f'{pair} iifname != "delay*" {hit} {divert}'
            case Effect.COUNT:
                return forward, f"{pair} ip length >= {amount:.0f} {hit}"
            case Effect.MTU:
                return _AFTER_NAT, f"ip daddr {to.subnet}.0/24 ip length > {amount:.0f} {hit}"
            case Effect.DROP_FRAGMENTS:
                return _BEFORE_REASSEMBLY, f"ip frag-off & 0x3fff != 0 {hit} drop"

    def _shape(self) -> list[str]:
        """Without netem, a slow class that some packets take is what lets others overtake."""
        if not self._rate:
            return []
        size = 1 if self.rule.effect is Effect.REORDERING else burst(self._rate)
        limit = f"rate {self._rate}bit burst {size} cburst {size} quantum 1514"
        return [within(self._namespace, f"tc class add {self._lane} parent 1: htb {limit}")]

    def _lay_line(self) -> list[str]:
        """A packet comes back from the line into its router, and only then meets other rules."""
        if self.rule.effect is not Effect.DELAY:
            return []
        source = files(__package__).joinpath("delay_line.py").read_text()
        program = shlex.join(["python3", "-c", source, self._line, str(self.rule.amount)])
        trusting = f"echo 0 | tee /proc/sys/net/ipv4/conf/{{all,{self._line}}}/rp_filter >/dev/null"
        return [
            "[ -e /dev/net/tun ] || { mkdir -p /dev/net && mknod /dev/net/tun c 10 200; }",
            within(self._namespace, program),
            within(self._namespace, f"unshare --mount-proc bash -c '{trusting}'"),
            within(self._namespace, f"ip link set {self._line} txqueuelen 10000 up"),
        ]

    def _narrow(self, mtu: int) -> list[str]:
        if self.rule.effect is not Effect.MTU:
            return []
        to, limit = self.receiver, f"mtu lock {mtu}" if mtu else ""
        return [within(to.router, f"ip route replace {to.subnet}.0/24 dev {to.name} {limit}")]
