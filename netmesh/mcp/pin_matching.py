"""Which pins an id can mean, judged without a catalogue. In doubt, it means the pin."""

from collections.abc import Mapping
from typing import NamedTuple

from netmesh.base import ids
from netmesh.base.cap_id import CapId
from netmesh.contracts.names import tool_id
from netmesh.store.pins import Pin


class _Reading(NamedTuple):
    """None stands for what an id leaves open."""

    node_id: int | None
    server: str | None
    tool_id: str

    def agrees_with(self, other: "_Reading") -> bool:
        return all(a is None or b is None or a == b for a, b in zip(self, other, strict=True))


def pins_meant(cap_id: CapId, pins: Mapping[str, Pin]) -> list[str]:
    """The pin of that id, and each that covers, or may come to cover, a tool of that id."""
    wanted = _readings(cap_id)
    return [
        pin_id
        for pin_id, pin in pins.items()
        if pin_id == str(cap_id)
        or any(one.agrees_with(other) for one in _covered(pin_id, pin) for other in wanted)
    ]


def _covered(pin_id: str, pin: Pin) -> list[_Reading]:
    if key := pin.key:
        return [_Reading(ids.node_id(key.entity_id), key.server, key.tool_id)]
    return _readings(CapId.parse(pin_id))


def _readings(cap_id: CapId) -> list[_Reading]:
    if (node_id := cap_id.node_id) is None:
        return [_Reading(None, cap_id.provider.lower(), tool_id(cap_id.tool_id))]
    server, _, tool = cap_id.tool_id.partition("/")
    qualified = [_Reading(node_id, server, tool_id(tool))] if tool else []
    return [_Reading(node_id, None, tool_id(cap_id.tool_id)), *qualified]
