"""What providers, directories and watchers say to each other. See docs/protocol.md."""

import contextlib
import re
from typing import Annotated, Any, ClassVar

import msgspec

from netmesh.base.errors import UsageError
from netmesh.base.ids import KEY_SIZE, parse_id
from netmesh.crypto.signed import SignedRecord

ANNOUNCE = "netmesh.directory.announce"
WATCH = "netmesh.directory.watch"

PROTECTED = "protected"
"""Announced in place of every name that only an org may learn."""

CLASH = 0x8200
"""The status for a second live copy of one endpoint."""
MAX_ANNOUNCEMENT = 1536
SERVICE_NAME_PATTERN = r"\A[a-z0-9][a-z0-9._-]{0,47}\Z"

_Name = Annotated[bytes, msgspec.Meta(min_length=8, max_length=8)]
_Signed = Annotated[bytes, msgspec.Meta(max_length=MAX_ANNOUNCEMENT)]


class Announcement(SignedRecord, frozen=True, array_like=True):
    domain: ClassVar[str] = "announcement"

    noise_key: Annotated[bytes, msgspec.Meta(min_length=KEY_SIZE, max_length=KEY_SIZE)]
    endpoint: _Name
    addresses: tuple[str, ...]
    name: Annotated[str, msgspec.Meta(pattern=SERVICE_NAME_PATTERN)]
    revision: int
    """Differs whenever what is served under the name does."""

    def key(self, signer: bytes) -> bytes:
        return signer + self.endpoint + self.name.encode()


class Listed(msgspec.Struct, array_like=True):
    announcement: _Signed
    public: bool
    allowed: list[int | bytes]
    rules: list[Any] = []
    """Each is an `authority.rules.Rule`."""


class Presence(msgspec.Struct, array_like=True):
    """All that one endpoint announces. Each replaces the one before."""

    endpoint: _Name
    incarnation: _Name
    listed: list[Listed]
    age: float = 0.0
    """Seconds for which this run had lasted when the stream opened."""


class Entry(msgspec.Struct, array_like=True, frozen=True, omit_defaults=True):
    announcement: _Signed
    member: Annotated[str, msgspec.Meta(max_length=64)]
    address: Annotated[str, msgspec.Meta(max_length=80)]
    """Where the directory sees the provider, unless that is at a relay."""
    cordoned: bool = False


class Page(msgspec.Struct, array_like=True):
    entries: list[Entry]
    removed: list[bytes]
    complete: bool
    """The watcher now has all that the directory has for it."""
    grace: Annotated[float, msgspec.Meta(ge=0, le=60)]
    """Seconds for which providers may still be finding their way back after a restart."""


def parse_service_name(text: str) -> str:
    name = text.strip().lower()
    if not re.match(SERVICE_NAME_PATTERN, name):
        raise UsageError(
            "an announced name has 1 to 48 letters, digits, dots, hyphens or underscores, "
            f"and starts with a letter or digit; {text[:60]!r} does not"
        )
    with contextlib.suppress(UsageError):
        parse_id(name, "")
        name = ""
    if not name:
        raise UsageError(f"the name {text!r} could be taken for a node id; add a letter")
    return name
