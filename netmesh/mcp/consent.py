"""The consumer's gate: which capabilities its user lets a model call.

It is separate from the provider's policy, and neither can open the other. Consent is given to an
id, and is bound to the tool that the id first means: a provider's full key, a server and a tool.
From then on it covers that tool under any id, and no other tool under any, for as long as the tool
keeps the definition that it had then. A pin that was given in one managed mesh is bound in no
other.
"""

import asyncio
import logging
import os
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from netmesh.base.cap_id import CapId, ToolKey
from netmesh.base.errors import NetMeshError
from netmesh.contracts.definition import SUBSTITUTABLE, definition_of
from netmesh.contracts.names import pinned_names
from netmesh.contracts.tool import Tool
from netmesh.services.catalog_index import Capability
from netmesh.services.catalog_view import CatalogView
from netmesh.store.pins import APPROVED, Definition, Meaning, Pin, PinStore

log = logging.getLogger(__name__)

_TIMESTAMP_GRAIN_NS = 50_000_000


class Approval(NamedTuple):
    cap_id: str
    key: ToolKey | None
    target: str
    """The id to call: that of `key`, once there is one."""


class Home(NamedTuple):
    """The managed mesh that a consumer is a member of."""

    issuer: bytes
    directory: Path


class Consent:
    """Every question costs one `stat`, so that a rejected pin stops the very next call.

    While the pin file is unreadable, questions about pins raise the store's error.
    """

    def __init__(
        self, pins: PinStore, allowed: Iterable[CapId] = (), home: Home | None = None
    ) -> None:
        self.pins = pins
        self.home = home
        self._issuer = home.issuer if home else None
        self._path = str(pins.path)
        self._unbound = set(map(str, allowed))
        self._allowed: dict[ToolKey, Definition] = {}
        self._allowed_ids: dict[str, ToolKey] = {}
        self._stamp: tuple[int, ...] | None = None
        self._approved: dict[str, Pin] = {}
        self._unsaved: dict[str, Meaning] = {}
        self._pins_of: dict[ToolKey | None, dict[str, Pin]] = {}
        self._approvals: dict[str, Approval] = {}
        self._definitions: dict[ToolKey, tuple[Tool, Definition]] = {}
        self._reported: dict[str, tuple[Definition | None, Definition]] = {}
        self._reviewed_at = -1
        self._equivalents: dict[ToolKey, list[ToolKey]] | None = None
        self._refresh()

    def allows(self, capability: Capability) -> bool:
        """Whether this tool has consent, as it is defined now."""
        if (allowed := self._allowed.get(capability.key)) is not None:
            definition = self._definition(capability)
            if allowed is definition or allowed == definition:
                return True
        self._refresh()
        return self._is_pinned(capability)

    def among(self, capabilities: Iterable[Capability | None]) -> list[Capability]:
        """Those that `allows` would allow. While the pin file is unreadable, no pin counts."""
        has_pins = self._has_pins()
        return [
            each
            for each in capabilities
            if each
            and (
                (each.key in self._allowed and self._allowed[each.key] == self._definition(each))
                or (has_pins and self._is_pinned(each))
            )
        ]

    def outdated(self, capability: Capability) -> tuple[str | None, list[str]] | None:
        """For a tool without consent that once had it: its pin's id, if any, and what changed."""
        pins = self._pins_of.get(capability.key, {})
        given = [(cap_id, pin.definition) for cap_id, pin in pins.items()]
        for cap_id, old in (*given, (None, self._allowed.get(capability.key))):
            if old is not None:
                new = self._definition(capability)
                return cap_id, [part for part in old | new if old.get(part) != new.get(part)]
        return None

    def key_of(self, cap_id: str) -> ToolKey | None:
        """The tool that consent under this id is for, whether or not it is in sight."""
        if (pin := self._approved.get(cap_id)) and pin.key:
            return pin.key
        matching = (key for key in self.granted() if key.cap_id == cap_id)
        return self._allowed_ids.get(cap_id) or next(matching, None)

    def equivalents(self, key: ToolKey) -> list[ToolKey]:
        """It and the others that were approved as substitutable, with an equal definition."""
        if not self._has_pins():
            return []
        if self._equivalents is None:
            pinned = {pin.key: pin.definition for pin in self._approved.values() if pin.key}
            groups: dict[object, list[ToolKey]] = {}
            for each, definition in (self._allowed | pinned).items():
                if definition and SUBSTITUTABLE in definition:
                    kind = (each.tool_id, frozenset(definition.items()))
                    groups.setdefault(kind, []).append(each)
            self._equivalents = {each: group for group in groups.values() for each in group}
        return self._equivalents.get(key, [])

    def pinned(self) -> Mapping[str, Approval]:
        """The approved pins, by the name of their tool."""
        self._refresh()
        return self._approvals

    def granted(self) -> set[ToolKey]:
        """The tools that were given consent, whatever has become of their definitions."""
        return {*self._allowed, *filter(None, self._pins_of if self._has_pins() else ())}

    def bind(self, view: CatalogView) -> None:
        """Bind each consent whose tool is in sight for the first time, and record any change."""
        for cap_id, capability in _found(self._unbound, view.peek).items():
            self._unbound.remove(cap_id)
            self._allowed.setdefault(capability.key, self._definition(capability))
            self._allowed_ids[cap_id], self._equivalents = capability.key, None
            if cap_id == capability.key.short_id != capability.cap_id:
                log.warning(
                    "--allow-capability %s names no server, so another run may give it to another; "
                    "in this run it means %s, which is the id to use",
                    cap_id,
                    capability.cap_id,
                )
        if not self._has_pins():
            return  # The next question about a pin raises the reason.
        found = _found(self._pins_of.get(None, ()), view.peek)
        if self._reviewed_at != view.generation:
            self._reviewed_at = view.generation
            found |= self._news(view)
        if found:
            meanings = {cap_id: self._meaning(each) for cap_id, each in found.items()}
            try:
                self.pins.bind(meanings)
            except (NetMeshError, OSError) as error:
                log.warning("what some pins are bound to is held for this run only: %s", error)
                self._unsaved = meanings | self._unsaved
            self._stamp = None

    async def request(self, cap_id: CapId, capability: Capability | None) -> str:
        """Record that a model wants a pin. Return the pin's state."""
        meaning = self._meaning(capability) if capability else Meaning(issuer=self._issuer)
        return await asyncio.to_thread(self.pins.request, cap_id, meaning)  # It may wait to lock.

    def _meaning(self, capability: Capability) -> Meaning:
        definition = definition_of(capability.tool)
        return Meaning(capability.key, capability.member, self._issuer, definition)

    def _definition(self, capability: Capability) -> Definition:
        """Only for tools that were given consent, which bounds the cache."""
        known = self._definitions.get(capability.key)
        if known is None or known[0] is not capability.tool:
            known = (capability.tool, definition_of(capability.tool))
            self._definitions[capability.key] = known
        return known[1]

    def _is_pinned(self, capability: Capability) -> bool:
        for pin in self._pins_of.get(capability.key, {}).values():
            if pin.definition == self._definition(capability):
                return True
        return False

    def _news(self, view: CatalogView) -> dict[str, Capability]:
        """A sighting is reported once, so that processes whose views differ do not take turns."""
        news = {}
        for cap_id, pin in self._approved.items():
            if pin.key and (capability := view.held(pin.key)):
                sighting = (pin.definition, self._definition(capability))
                is_new = pin.definition is None or sighting != self._reported.get(cap_id)
                self._reported[cap_id] = sighting
                if is_new and sighting[1] != (pin.seen or pin.definition):
                    news[cap_id] = capability
        return news

    def _has_pins(self) -> bool:
        """Whether the pin file is readable."""
        try:
            self._refresh()
        except (NetMeshError, OSError):
            return False
        return True

    def _refresh(self) -> None:
        stamp: tuple[int, ...]
        try:
            found = os.stat(self._path)  # noqa: PTH116 (Path.stat costs twice as much)
            stamp = (found.st_ctime_ns, found.st_mtime_ns, found.st_ino, found.st_size)
        except FileNotFoundError:
            stamp = (0,)
        if stamp == self._stamp:
            return
        # A second write within one tick of the file clock could leave the stamp as it is.
        is_settled = abs(time.time_ns() - stamp[0]) > _TIMESTAMP_GRAIN_NS
        approved = {
            cap_id: _completed(pin, self._unsaved.get(cap_id))
            for cap_id, pin in self.pins.entries().items()
            if pin.state == APPROVED and pin.counts_in(cap_id, self._issuer)
        }
        if approved != self._approved:
            self._adopt(approved)
        self._stamp = stamp if is_settled else None

    def _adopt(self, approved: dict[str, Pin]) -> None:
        self._approved, self._pins_of = approved, {}
        self._reviewed_at, self._equivalents = -1, None
        for cap_id, pin in approved.items():
            self._pins_of.setdefault(pin.key, {})[cap_id] = pin
        self._unsaved = {key: each for key, each in self._unsaved.items() if key in approved}
        self._approvals = {}
        for name, cap_id in pinned_names(approved).items():
            key = approved[cap_id].key
            self._approvals[name] = Approval(cap_id, key, key.cap_id if key else cap_id)


def _completed(pin: Pin, unsaved: Meaning | None) -> Pin:
    if unsaved is None or pin.key not in (None, unsaved.key):
        return pin
    return pin._replace(key=unsaved.key, definition=pin.definition or unsaved.definition)


def _found(
    cap_ids: Iterable[str], peek: Callable[[str], Capability | None]
) -> dict[str, Capability]:
    return {cap_id: capability for cap_id in cap_ids if (capability := peek(cap_id))}
