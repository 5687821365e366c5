"""Tool ids and pinned tool names.

Pin files and hosts' permission lists hold these names, so their derivation is fixed: it is that
of the Rust `net-mesh`, down to the bytes that Rust's default hasher is fed.
"""

import re
from collections.abc import Iterable

from siphash24 import siphash13

MAX_TOOL_ID = 200
MAX_PINNED_NAME = 64
TOOL_ID_PATTERN = rf"\A[a-z0-9._/-]{{1,{MAX_TOOL_ID}}}\Z"

_UNSAFE = re.compile(r"[^A-Za-z0-9_-]")


def tool_id(name: str) -> str:
    """The id under which a tool called `name` is published."""
    if re.match(TOOL_ID_PATTERN, name) and {"", ".", ".."}.isdisjoint(name.split("/")):
        return name
    stem = _UNSAFE.sub("_", name).lower()
    return _with_hash(stem, name.encode() + b"\xff", MAX_TOOL_ID)


def pinned_names(cap_ids: Iterable[str]) -> dict[str, str]:
    """Map a distinct name that every host accepts to each capability id, in order of id."""
    names: dict[str, str] = {}
    for cap_id in sorted(cap_ids):
        stem = _UNSAFE.sub("_", cap_id)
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
    return stem[: limit - len(suffix)] + suffix
