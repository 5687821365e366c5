"""What a log record can say about itself, for `log tail` and `failures tail`."""

import hashlib


def marks(*, daemon: str | None = None, failure: str | None = None) -> dict[str, str | None]:
    """For `extra=`: the daemon that a record is about, and the source of a failure that it is."""
    return {"daemon": daemon, "failure": failure}


def daemon_id(name: str) -> int:
    """The same on every node and in every run."""
    digest = hashlib.blake2s(name.encode(errors="replace"), key=b"netmesh-daemon-v1").digest()
    return int.from_bytes(digest[:8], "little")
