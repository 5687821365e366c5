"""The consumer's consent: which capabilities a model has asked for, and which it may call."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from netmesh.base.cap_id import CapId, ToolKey
from netmesh.base.errors import NetMeshError, UsageError
from netmesh.base.ids import parse_hex
from netmesh.base.text import printable
from netmesh.store.documents import string
from netmesh.store.json_store import JsonStore, Record

PENDING = "pending"
APPROVED = "approved"

# A model can request pins without asking anybody, so requests are bounded. Approvals are not.
MAX_PENDING = 256
MAX_REQUESTED_ID = 512


class Pin(NamedTuple):
    state: str
    key: ToolKey | None
    """The tool that its id meant when first seen. It never changes."""


class PinStore:
    """Every method takes any spelling of a capability id, and reads the file afresh."""

    def __init__(self, path: str | Path) -> None:
        self._store = JsonStore(path, "pins", _normalise, NetMeshError)
        self.path = self._store.path

    def read(self) -> dict[str, str]:
        """The state of each pin, sorted by capability id."""
        return _states(self._store.read())

    def entries(self) -> dict[str, Pin]:
        return _entries(self._store.read())

    def bind(self, keys: Mapping[str, ToolKey]) -> None:
        """Give these pins their keys, unless they have one or are gone."""
        with self._store.edit() as pins:
            _bind(pins, keys)

    def approve(self, cap_id: str | CapId) -> bool:
        """Return whether this changed anything."""
        key = _key(cap_id)
        with self._store.edit() as pins:
            changed = _states(pins).get(key) != APPROVED
            if changed:
                _set(pins, key, APPROVED)
        return changed

    def reject(self, cap_id: str | CapId) -> bool:
        """Remove a pin in either state. Return whether there was one."""
        key = _key(cap_id)
        with self._store.edit() as pins:
            changed = key in _states(pins)
            pins[:] = [pin for pin in pins if pin["cap_id"] != key]
        return changed

    def request(self, cap_id: str | CapId, tool: ToolKey | None = None) -> str:
        """Record a pending pin unless there is a pin already. Return the pin's state."""
        key = _key(cap_id)
        with self._store.edit() as pins:
            states = _states(pins)
            keys = {key: tool} if tool else {}
            if key in states:
                _bind(pins, keys)
                return states[key]
            if len(key) > MAX_REQUESTED_ID or printable(key) != key:
                raise UsageError(
                    f"a requested capability id has at most {MAX_REQUESTED_ID} characters, "
                    "all printable"
                )
            if list(states.values()).count(PENDING) >= MAX_PENDING:
                raise NetMeshError(
                    f"{MAX_PENDING} pin requests are pending already; "
                    "approve or reject some with `net-mesh mcp pin`"
                )
            _set(pins, key, PENDING)
            _bind(pins, keys)
        return PENDING


def _key(cap_id: str | CapId) -> str:
    return str(CapId.parse(str(cap_id)))


def _entries(pins: list[Record]) -> dict[str, Pin]:
    # Where an edited file lists an id twice, "pending" sorts last and wins: no consent by accident.
    ordered = sorted(pins, key=lambda pin: (pin["cap_id"], pin["state"], "entity_id" in pin))
    return {pin["cap_id"]: Pin(pin["state"], _tool_key(pin)) for pin in ordered}


def _states(pins: list[Record]) -> dict[str, str]:
    return {cap_id: pin.state for cap_id, pin in _entries(pins).items()}


def _tool_key(pin: Record) -> ToolKey | None:
    if "entity_id" not in pin:
        return None
    entity_id, server, tool_id = (string(pin.get(name), name) for name in ToolKey._fields)
    return ToolKey(parse_hex(entity_id, "entity_id"), server, tool_id)


def _bind(pins: list[Record], keys: Mapping[str, ToolKey]) -> None:
    for pin in pins:
        if "entity_id" not in pin and (key := keys.get(pin["cap_id"])):
            pin.update(key._asdict(), entity_id=key.entity_id.hex())


def _set(pins: list[Record], key: str, state: str) -> None:
    if key not in _states(pins):
        pins.append({"cap_id": key, "state": state})
    for pin in pins:
        if pin["cap_id"] == key:
            pin["state"] = state
    pins.sort(key=lambda pin: pin["cap_id"])


def _normalise(pin: Record) -> Record:
    state = string(pin.get("state"), "state").strip().lower()
    if state not in (PENDING, APPROVED):
        raise UsageError(f'state must be "{PENDING}" or "{APPROVED}"')
    _tool_key(pin)
    return {"cap_id": _key(string(pin.get("cap_id"), "cap_id")), "state": state}
