"""The consumer's consent: which capabilities a model has asked for, and which it may call."""

from collections.abc import Mapping, Set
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

Definition = dict[str, str]
"""The parts of a tool that an approval covers, by name."""


class Pin(NamedTuple):
    state: str
    key: ToolKey | None
    """The tool that its id meant when first seen. It never changes."""
    member: str | None = None
    """The name that the tool's provider joined under, for people to read."""
    issuer: bytes | None = None
    """Until it has a key: the managed mesh that its id was given in."""
    definition: Definition | None = None
    """As approved, or else as first seen. Only an approval replaces it."""
    seen: Definition | None = None
    """The definition that the tool was last seen with, if that is another."""

    def counts_in(self, cap_id: str, issuer: bytes | None) -> bool:
        """Whether it holds in that managed mesh, or for None, with a direct target.

        A node id names the same provider to a direct target. A name is another's in every mesh.
        """
        if self.key or self.issuer in (None, issuer):
            return True
        return issuer is None and CapId.parse(cap_id).node_id is not None


class Meaning(NamedTuple):
    """What an id means to whoever asks for a pin or approves it, as far as that is known."""

    key: ToolKey | None = None
    member: str | None = None
    issuer: bytes | None = None
    definition: Definition | None = None


_UNKNOWN = Meaning()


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

    def bind(self, meanings: Mapping[str, Meaning]) -> None:
        """Record what these pins' tools look like now. A key or a definition is set only once."""
        with self._store.edit() as pins:
            _bind(pins, meanings)

    def approve(self, cap_id: str | CapId, meaning: Meaning = _UNKNOWN) -> bool:
        """Return whether this changed anything. A pin that means something else is refused."""
        return bool(self.approve_all({str(cap_id): meaning}))

    def approve_all(self, meanings: Mapping[str, Meaning]) -> set[str]:
        """Approve all or none, each as its meaning defines it, or else as it was last seen.

        Return the ids of the pins that this changed.
        """
        meanings = {_key(cap_id): meaning for cap_id, meaning in meanings.items()}
        with self._store.edit() as pins:
            before = _entries(pins)
            for key in meanings.keys() & before.keys():
                _require_agreement(key, before[key], meanings[key])
            _set(pins, meanings.keys(), APPROVED)
            _bind(pins, meanings)
            for pin in pins:
                if pin["cap_id"] in meanings and "seen" in pin:
                    pin["definition"] = pin.pop("seen")
            after = _entries(pins)
        return {key for key in meanings if after[key] != before.get(key)}

    def reject(self, *cap_ids: str | CapId) -> bool:
        """Remove these pins, in either state. Return whether there was one."""
        keys = set(map(_key, cap_ids))
        with self._store.edit() as pins:
            changed = not keys.isdisjoint(_states(pins))
            pins[:] = [pin for pin in pins if pin["cap_id"] not in keys]
        return changed

    def request(self, cap_id: str | CapId, meaning: Meaning = _UNKNOWN) -> str:
        """Record a pending pin unless there is a pin already. Return the pin's state."""
        key = _key(cap_id)
        with self._store.edit() as pins:
            states = _states(pins)
            if key in states:
                _bind(pins, {key: meaning} if meaning.key else {})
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
            _set(pins, {key}, PENDING)
            _bind(pins, {key: meaning})
        return PENDING


def _key(cap_id: str | CapId) -> str:
    return str(CapId.parse(str(cap_id)))


def _entries(pins: list[Record]) -> dict[str, Pin]:
    # Where an edited file lists an id twice, "pending" sorts last and wins: no consent by accident.
    ordered = sorted(pins, key=lambda pin: (pin["cap_id"], pin["state"], "entity_id" in pin))
    return {pin["cap_id"]: _pin(pin) for pin in ordered}


def _pin(pin: Record) -> Pin:
    member = string(pin["member"], "member") if "member" in pin else None
    issuer = parse_hex(string(pin["issuer"], "issuer"), "issuer") if "issuer" in pin else None
    definitions = (_definition(pin, name) for name in ("definition", "seen"))
    return Pin(pin["state"], _tool_key(pin), member, issuer, *definitions)


def _definition(pin: Record, name: str) -> Definition | None:
    if name not in pin:
        return None
    if not isinstance(pin[name], dict):
        raise UsageError(f"{name} must be an object")
    return {part: string(text, f"each part of {name}") for part, text in pin[name].items()}


def _states(pins: list[Record]) -> dict[str, str]:
    return {cap_id: pin.state for cap_id, pin in _entries(pins).items()}


def _tool_key(pin: Record) -> ToolKey | None:
    if "entity_id" not in pin:
        return None
    entity_id, server, tool_id = (string(pin.get(name), name) for name in ToolKey._fields)
    return ToolKey(parse_hex(entity_id, "entity_id"), server, tool_id)


def _require_agreement(cap_id: str, pin: Pin, meaning: Meaning) -> None:
    if pin.key and meaning.key and pin.key != meaning.key:
        raise UsageError(
            f"the {pin.state} pin {cap_id} is for {pin.key.cap_id}, but that id now means "
            f"{meaning.key.cap_id}; approve the one that you mean by its full id, or reject the "
            "pin first"
        )
    if meaning.issuer and not pin.counts_in(cap_id, meaning.issuer):
        raise UsageError(
            f"the {pin.state} pin {cap_id} is for another mesh; choose that mesh with --profile "
            "or --joined, approve this one's tool as NODE/SERVER/TOOL, or reject the pin first"
        )


def _bind(pins: list[Record], meanings: Mapping[str, Meaning]) -> None:
    for pin in pins:
        if not (meaning := meanings.get(pin["cap_id"])):
            continue
        if "entity_id" not in pin and _pin(pin).counts_in(pin["cap_id"], meaning.issuer):
            _bind_key(pin, meaning)
        if meaning.definition and meaning.key == _tool_key(pin):
            pin.pop("seen", None)
            is_other = pin.setdefault("definition", meaning.definition) != meaning.definition
            if is_other and pin["state"] == APPROVED:  # Asking again cannot swap what is asked for.
                pin["seen"] = meaning.definition


def _bind_key(pin: Record, meaning: Meaning) -> None:
    if key := meaning.key:
        pin.pop("issuer", None)
        pin.update(key._asdict(), entity_id=key.entity_id.hex())
        pin.update({"member": meaning.member} if meaning.member else {})
    elif meaning.issuer:
        pin["issuer"] = meaning.issuer.hex()


def _set(pins: list[Record], keys: Set[str], state: str) -> None:
    pins += [{"cap_id": key} for key in keys - {pin["cap_id"] for pin in pins}]
    for pin in pins:
        if pin["cap_id"] in keys:
            pin["state"] = state
    pins.sort(key=lambda pin: pin["cap_id"])


def _normalise(pin: Record) -> Record:
    state = string(pin.get("state"), "state").strip().lower()
    if state not in (PENDING, APPROVED):
        raise UsageError(f'state must be "{PENDING}" or "{APPROVED}"')
    _pin(pin)
    return {"cap_id": _key(string(pin.get("cap_id"), "cap_id")), "state": state}
