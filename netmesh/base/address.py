"""`HOST:PORT` as people write it."""

import ipaddress
import re
from typing import NamedTuple, Self

from netmesh.base.errors import UsageError

_HOST_PORT = re.compile(r"(?:\[(?P<v6>[^\]]+)\]|(?P<host>[\w.-]{1,253})):(?P<port>[0-9]{1,5})")


class HostPort(NamedTuple):
    """An IP address or a host name, and a UDP port."""

    host: str
    port: int

    @classmethod
    def parse(cls, text: str, what: str = "the address") -> Self:
        match = _HOST_PORT.fullmatch(text.strip())
        if match and int(match["port"]) <= 65535:
            address = cls((match["v6"] or match["host"]), int(match["port"]))
            if address.ip is not None:
                return cls(str(address.ip), address.port)
            if not match["v6"] and not address.host.replace(".", "").isdigit():
                return cls(address.host.lower(), address.port)
        raise UsageError(f"{what} must be HOST:PORT or [IPV6]:PORT, not {text!r}")

    @property
    def ip(self) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
        """The host as an IP address, or None if it is a name."""
        try:
            return ipaddress.ip_address(self.host)
        except ValueError:
            return None

    @property
    def is_loopback(self) -> bool:
        return self.ip.is_loopback if self.ip else self.host == "localhost"

    @property
    def is_wildcard(self) -> bool:
        return self.ip is not None and self.ip.is_unspecified

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
