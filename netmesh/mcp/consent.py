"""The consumer's gate: which capabilities its user lets a model call.

It is separate from the provider's policy, and neither can open the other. Consent is given to an
id, and is bound to the tool that the id first means: a provider's full key, a server and a tool.
From then on it covers that tool under any id, and no other tool under any. A pin that was given
in one managed mesh is bound in no other.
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
from netmesh.contracts.names import pinned_names
from netmesh.services.catalog_index import Capability
from netmesh.store.pins import APPROVED, Meaning, PinStore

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
        self._allowed: set[ToolKey] = set()
        self._stamp: tuple[int, ...] | None = None
        self._approved: dict[str, ToolKey | None] = {}
        self._unsaved: dict[str, ToolKey] = {}
        self._keys: frozenset[ToolKey | None] = frozenset()
        self._approvals: dict[str, Approval] = {}
        self._refresh()

    def allows(self, key: ToolKey) -> bool:
        if key in self._allowed:
            return True
        self._refresh()
        return key in self._keys

    def pinned(self) -> Mapping[str, Approval]:
        """The approved pins, by the name of their tool."""
        self._refresh()
        return self._approvals

    def granted(self) -> set[ToolKey]:
        """All that `allows` would allow. While the pin file is unreadable, no pin counts."""
        try:
            self._refresh()
        except (NetMeshError, OSError):
            return set(self._allowed)
        return self._allowed | {key for key in self._keys if key}

    def bind(self, peek: Callable[[str], Capability | None]) -> None:
        """Bind each consent that has yet to be bound, if its id means something now."""
        for cap_id, capability in _found(self._unbound, peek).items():
            self._unbound.remove(cap_id)
            self._allowed.add(capability.key)
            if cap_id == capability.key.short_id != capability.cap_id:
                log.warning(
                    "--allow-capability %s names no server, so another run may give it to another; "
                    "in this run it means %s, which is the id to use",
                    cap_id,
                    capability.cap_id,
                )
        try:
            self._refresh()
        except (NetMeshError, OSError):
            return  # The next question about a pin raises it.
        unbound = [cap_id for cap_id, key in self._approved.items() if key is None]
        if found := _found(unbound, peek):
            try:
                self.pins.bind({cap_id: self._meaning(each) for cap_id, each in found.items()})
            except (NetMeshError, OSError) as error:
                log.warning("the keys of some pins are held for this run only: %s", error)
                self._unsaved |= {cap_id: each.key for cap_id, each in found.items()}
            self._stamp = None

    async def request(self, cap_id: CapId, capability: Capability | None) -> str:
        """Record that a model wants a pin. Return the pin's state."""
        meaning = self._meaning(capability) if capability else Meaning(issuer=self._issuer)
        return await asyncio.to_thread(self.pins.request, cap_id, meaning)  # It may wait to lock.

    def _meaning(self, capability: Capability) -> Meaning:
        return Meaning(capability.key, capability.member, self._issuer)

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
            cap_id: pin.key or self._unsaved.get(cap_id)
            for cap_id, pin in self.pins.entries().items()
            if pin.state == APPROVED and pin.counts_in(cap_id, self._issuer)
        }
        if approved != self._approved:
            self._adopt(approved)
        self._stamp = stamp if is_settled else None

    def _adopt(self, approved: dict[str, ToolKey | None]) -> None:
        self._approved, self._keys = approved, frozenset(approved.values())
        self._unsaved = {cap_id: key for cap_id, key in self._unsaved.items() if cap_id in approved}
        self._approvals = {}
        for name, cap_id in pinned_names(approved).items():
            key = approved[cap_id]
            self._approvals[name] = Approval(cap_id, key, key.cap_id if key else cap_id)


def _found(
    cap_ids: Iterable[str], peek: Callable[[str], Capability | None]
) -> dict[str, Capability]:
    return {cap_id: capability for cap_id in cap_ids if (capability := peek(cap_id))}
