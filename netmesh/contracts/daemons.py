"""A daemon is a service that `up` supervises."""

import hashlib


def daemon_id(node_id: int, name: str) -> int:
    """The same after a restart, and different on each node."""
    digest = hashlib.blake2s(node_id.to_bytes(8) + name.encode(), key=b"netmesh daemon id v1")
    return int.from_bytes(digest.digest()[:6])  # Every reader of JSON keeps this many bits.
