"""A node's long-term keys, all derived from one 32-byte seed."""

import hashlib
import os
from functools import cached_property
from typing import Self

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from netmesh.base import ids
from netmesh.base.errors import UsageError

SIGNATURE_SIZE = 64


def is_signed_by(entity_id: bytes, signature: bytes, message: bytes) -> bool:
    try:
        Ed25519PublicKey.from_public_bytes(entity_id).verify(signature, message)
    except (InvalidSignature, ValueError):
        return False
    return True


def derive_key(secret: bytes, purpose: bytes) -> bytes:
    """A 32-byte key that is independent of the same secret's keys for other purposes."""
    return hashlib.blake2s(purpose, key=secret).digest()


class Identity:
    """An Ed25519 key pair. Rights are granted to its public half, the entity id."""

    def __init__(self, seed: bytes) -> None:
        if len(seed) != ids.KEY_SIZE:
            raise UsageError(f"an identity's seed must be {ids.KEY_SIZE} bytes, not {len(seed)}")
        self.seed = seed
        self._key = Ed25519PrivateKey.from_private_bytes(seed)
        self.entity_id = self._key.public_key().public_bytes_raw()
        self.node_id = ids.node_id(self.entity_id)
        self.origin_hash = ids.origin_hash(self.entity_id)

    @classmethod
    def generate(cls) -> Self:
        return cls(os.urandom(ids.KEY_SIZE))

    def sign(self, message: bytes) -> bytes:
        return self._key.sign(message)

    @property
    def noise_secret(self) -> bytes:
        return derive_key(self.seed, b"netmesh noise static key v1")

    @cached_property
    def noise_key(self) -> bytes:
        """The public X25519 key that callers pin. It is the same after a restart."""
        secret = X25519PrivateKey.from_private_bytes(self.noise_secret)
        return secret.public_key().public_bytes_raw()

    def __repr__(self) -> str:
        return f"Identity(node_id={ids.format_id(self.node_id)})"
