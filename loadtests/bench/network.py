"""The loopback device of the run's own network namespace, and loss and walls on it."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from loadtests.bench.processes import ChildError, output_of

MTU = 1500
_OFFLOADS = ("tso", "gso", "gro", "tx-udp-segmentation")
_INPUT_HOOK = "type filter hook input priority 0"
"""Not output, where a drop is reported to the sender. Each packet passes once."""


def is_untouched() -> bool:
    """True only in a new namespace, where no device is up and so nothing has a way out."""
    return not any("UP" in link["flags"] for link in json.loads(output_of("ip", "-json", "link")))


def own_host(number: int) -> str:
    """A loopback address for each of many nodes, since servers ration what one host may do."""
    return f"127.1.{number // 250}.{number % 250 + 1}"


def raise_loopback() -> None:
    output_of("ip", "link", "set", "lo", "mtu", str(MTU), "up")


@contextmanager
def dropping(matches: Iterable[str]) -> Iterator[None]:
    """Silently drop each packet that meets one of these nftables expressions."""
    rules = "".join(f"{match} drop; " for match in matches)
    output_of("nft", f"table ip walls {{ chain input {{ {_INPUT_HOOK}; {rules}}}; }}")
    try:
        yield
    finally:
        output_of("nft", "delete table ip walls")


@dataclass
class Loss:
    """A rate of loss, with the kernel's counts over every use of it."""

    percent: int
    seen: int = 0
    dropped: int = 0

    @contextmanager
    def applied(self) -> Iterator[None]:
        rules = f"""table inet loss {{
            counter seen {{}}; counter batches {{}}; counter dropped {{}}
            chain input {{
                {_INPUT_HOOK}
                counter name seen
                meta length > {MTU} counter name batches
                numgen random mod 100 < {self.percent} counter name dropped drop
            }}
        }}"""
        output_of("nft", rules)
        try:
            yield
            listed = json.loads(output_of("nft", "--json", "list", "counters"))["nftables"]
        finally:
            output_of("nft", "delete table inet loss")
        counts = {row["counter"]["name"]: row["counter"]["packets"] for row in listed[1:]}
        if counts["batches"]:
            raise ChildError("the loss rule met batches of packets: an offload is still on")
        self.seen += counts["seen"]
        self.dropped += counts["dropped"]


@contextmanager
def single_packets() -> Iterator[None]:
    """Turn offloads off. With them nftables sees, and drops, a whole batch as one packet."""
    _set_offloads("off")
    try:
        yield
    finally:
        _set_offloads("on")


def _set_offloads(state: str) -> None:
    output_of("ethtool", "-K", "lo", *(word for name in _OFFLOADS for word in (name, state)))
