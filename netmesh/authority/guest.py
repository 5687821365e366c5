"""A guest: someone outside the mesh, such as a browser, for whom an anchor vouches."""

import hashlib
from typing import Annotated

import msgspec


class Guest(msgspec.Struct, frozen=True, array_like=True):
    key: Annotated[bytes, msgspec.Meta(max_length=128)]
    """The public key that it proved to the anchor."""
    name: Annotated[str, msgspec.Meta(pattern=r"\A[ -~]{0,64}\Z")] = ""

    def entity_id(self, anchor: bytes) -> bytes:
        """A digest, so that no anchor can pass a guest off as a member or as another's guest."""
        return hashlib.sha256(b"netmesh guest v1" + anchor + self.key).digest()
