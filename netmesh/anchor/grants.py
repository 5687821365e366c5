"""What `--allow-capability` says, as a credential's rights. It needs no `anchor` extra."""

from collections.abc import Iterable

from netmesh.authority.browser import BrowserRights
from netmesh.authority.channel import parse_channel
from netmesh.base.cap_id import CapId
from netmesh.base.errors import UsageError
from netmesh.contracts.announcement import parse_service_name
from netmesh.contracts.names import published_id


def parse_grants(grants: Iterable[str]) -> BrowserRights:
    """Each is `PROVIDER/TOOL`, `subscribe:CHANNEL` or `publish:CHANNEL`."""
    lists: dict[str, list[str]] = {"capabilities": [], "subscribe": [], "publish": []}
    for grant in grants:
        match grant.strip().lower().partition(":"):
            case ("subscribe" | "publish") as right, ":", channel:
                lists[right].append(_channel_pattern(channel))
            case _:
                lists["capabilities"].append(_capability_pattern(grant))
    return BrowserRights(**{right: tuple(dict.fromkeys(names)) for right, names in lists.items()})


def _capability_pattern(text: str) -> str:
    pattern = text.strip()
    if pattern == "*":
        return pattern
    if "*" in pattern[:-1]:
        raise UsageError(f"`*` can only end a capability, as in SERVER/*, not {text[:200]!r}")
    named = CapId.parse(pattern)
    if named.node_id is None:
        named = CapId(parse_service_name(named.provider), named.tool_id)
    return str(named).lower() if pattern.endswith("*") else str(published_id(named))


def _channel_pattern(text: str) -> str:
    pattern = text.strip()
    parse_channel(pattern[:-1] + "_" if pattern.endswith("*") else pattern)
    return pattern
