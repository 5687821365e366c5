"""Tool ids, pinned tool names and server names.

Pin files and hosts' permission lists hold these names, so their derivation is fixed. For the
first two it is that of the Rust `net-mesh`, down to the bytes that Rust's default hasher is fed,
except that pinned names are shorter.
"""

import re
from collections.abc import Iterable
from contextlib import suppress

from siphash24 import siphash13

from netmesh.base.cap_id import CapId
from netmesh.base.errors import UsageError
from netmesh.contracts.announcement import parse_service_name

MAX_TOOL_ID = 200
MAX_PINNED_NAME = 48
"""Hosts allow 60 or 64 characters, and count a prefix of their own such as `mcp__SERVER__`."""
MAX_SERVER_NAME = 48
TOOL_ID_PATTERN = rf"\A[a-z0-9._/-]{{1,{MAX_TOOL_ID}}}\Z"

_SUFFIX = len("_000000")
_UNSAFE = re.compile(r"[^A-Za-z0-9_-]")


def tool_id(name: str) -> str:
    """The id under which a tool called `name` is published."""
    if re.match(TOOL_ID_PATTERN, name) and {"", ".", ".."}.isdisjoint(name.split("/")):
        return name
    stem = _UNSAFE.sub("_", name).lower()
    return _with_hash(stem, name.encode(errors="surrogatepass") + b"\xff", MAX_TOOL_ID)


def server_name(label: str) -> str:
    """The name under which a server with this free-text label is announced."""
    with suppress(UsageError):
        return parse_service_name("-".join(label.split()))
    stem = "-".join(re.findall(r"[a-z0-9]+", label.lower())) or "server"
    return _with_hash(stem, label.encode(errors="surrogatepass"), MAX_SERVER_NAME)


def published_id(cap_id: CapId) -> CapId:
    """The id that a person means by a server's own name for a tool, such as `getWeather`.

    A tool part with a `/` may start with a server's name, so only a catalogue can settle it.
    """
    provider, tool = cap_id
    if cap_id.node_id is None:
        try:
            provider = parse_service_name(provider)
        except UsageError:
            return cap_id
    return CapId(provider, tool if "/" in tool else tool_id(tool))


def pinned_names(cap_ids: Iterable[str]) -> dict[str, str]:
    """Map a distinct name that every host accepts to each capability id, in order of id."""
    names: dict[str, str] = {}
    for cap_id in sorted(cap_ids):
        stem = _UNSAFE.sub("_", cap_id)
        if len(stem) + _SUFFIX > MAX_PINNED_NAME:  # A node id tells a model the least.
            stem = re.sub(r"\A\d+_", "", stem)
        salt = 0
        while True:
            hashed = cap_id.encode() + b"\xff" + salt.to_bytes(4, "little")
            name = _with_hash(stem, hashed, MAX_PINNED_NAME)
            if name not in names:
                break
            salt += 1
        names[name] = cap_id
    return names


def _with_hash(stem: str, hashed: bytes, limit: int) -> str:
    suffix = f"_{siphash13(hashed, key=bytes(16)).intdigest() & 0xFFFFFF:06x}"
    return stem[: limit - _SUFFIX] + suffix
