"""How to reach a node and know it. A contact holds no secret."""

import re
from dataclasses import dataclass
from typing import Self

from netmesh.base import ids
from netmesh.base.address import HostPort
from netmesh.base.errors import UsageError


@dataclass(frozen=True)
class Contact:
    """As text: `NODE_ID@HOST:PORT#PUBLIC_KEY`."""

    address: HostPort
    node_id: int
    noise_key: bytes
    alternatives: tuple[HostPort, ...] = ()
    """Further addresses of the same endpoint."""
    relay_id: bytes = b""
    """Its name at the mesh's relays. Neither this nor `alternatives` is part of the text."""

    @property
    def places(self) -> tuple[HostPort, ...]:
        """Port 0 stands for no address at all."""
        return tuple(each for each in (self.address, *self.alternatives) if each.port)

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(r"([^@#]+)@([^@#]+)#([^@#]+)", "".join(text.split()))
        if not match:
            raise UsageError("a contact must be NODE_ID@HOST:PORT#PUBLIC_KEY")
        return cls(
            HostPort.parse(match[2], "the contact's address"),
            ids.parse_id(match[1], "the contact's node id"),
            ids.parse_hex(match[3], "the contact's public key"),
        )

    def __str__(self) -> str:
        return f"{ids.format_id(self.node_id)}@{self.address}#{self.noise_key.hex()}"
