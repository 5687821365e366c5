"""The consumer's gate: which capabilities its user lets a model call.

It is separate from the provider's policy, and neither can open the other.
"""

import asyncio
import os
import time
from collections.abc import Iterable, Mapping

from netmesh.base.cap_id import CapId
from netmesh.contracts.names import pinned_names
from netmesh.store.pins import APPROVED, PinStore

_TIMESTAMP_GRAIN_NS = 50_000_000


class Consent:
    """Every question costs one `stat`, so that a rejected pin stops the very next call.

    While the pin file is unreadable, questions about pins raise the store's error.
    """

    def __init__(self, pins: PinStore, allowed: Iterable[CapId] = ()) -> None:
        self.pins = pins
        self._path = str(pins.path)
        self._allowed = frozenset(map(str, allowed))
        self._stamp: tuple[int, ...] | None = None
        self._approved: frozenset[str] = frozenset()
        self._names: dict[str, str] = {}
        self._refresh()

    def allows(self, cap_id: str) -> bool:
        if cap_id in self._allowed:
            return True
        self._refresh()
        return cap_id in self._approved

    def pinned(self) -> Mapping[str, str]:
        """The id of each approved pin, by the name of its tool."""
        self._refresh()
        return self._names

    async def request(self, cap_id: CapId) -> str:
        """Record that a model wants a pin. Return the pin's state."""
        return await asyncio.to_thread(self.pins.request, cap_id)  # It may wait for a lock.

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
        approved = frozenset(key for key, state in self.pins.read().items() if state == APPROVED)
        if approved != self._approved:
            self._approved, self._names = approved, pinned_names(approved)
        self._stamp = stamp if is_settled else None
