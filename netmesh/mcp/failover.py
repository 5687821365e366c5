"""Spreading calls over equivalent providers, each of which has the user's consent.

A call moves on only if it was never sent or was refused, so it still runs at most once.
"""

import asyncio
import itertools
import logging
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from netmesh.base.cap_id import ToolKey
from netmesh.base.limits import RECONNECT_TIMEOUT
from netmesh.contracts.definition import definition_of, is_substitutable
from netmesh.mcp.callbacks import Listener
from netmesh.mcp.client import Client, NotTaken
from netmesh.mcp.consent import Consent
from netmesh.mcp.jsonrpc import Fields
from netmesh.services.catalog_index import Capability

log = logging.getLogger(__name__)

PATIENCE = 0.75
"""Seconds that an unsent call waits for one provider while there are others."""
REST = 5.0
"""Seconds for which a provider that did not take a call comes last."""


@dataclass
class _Load:
    running: int = 0
    turn: int = 0
    rests_until: float = 0.0
    """Zero while it takes calls."""


class Failover:
    def __init__(self, client: Client, consent: Consent) -> None:
        self._client, self._view, self._consent = client, client.view, consent
        self._clock = asyncio.get_running_loop().time
        self._loads: defaultdict[ToolKey, _Load] = defaultdict(_Load)
        self._turns = itertools.count(1)
        self._meant: dict[str, ToolKey] = {}
        self._grouped_at = -1
        self._groups: dict[str, list[Capability]] = {}
        self._leaders: dict[str, str] = {}

    def leaders(self) -> dict[str, str]:
        """For each listed tool that has equivalents, the id of the one with the lowest node id."""
        if self._grouped_at != self._view.generation:
            self._grouped_at = self._view.generation
            equal = defaultdict(list)
            for each in self._view.capabilities():
                if is_substitutable(each.tool):
                    equal[each.key.tool_id, *definition_of(each.tool).items()].append(each)
            groups = (sorted(g, key=_order) for g in equal.values() if len(g) > 1)
            self._groups = {each.cap_id: group for group in groups for each in group}
            self._leaders = {cap_id: group[0].cap_id for cap_id, group in self._groups.items()}
        return self._leaders

    def listed_with(self, capability: Capability) -> list[Capability]:
        """It and its equivalents, with or without consent, as of the last `leaders`."""
        return self._groups.get(capability.cap_id, [capability])

    def stand_ins(self, key: ToolKey) -> list[Capability]:
        """Those in sight that may take a call to `key`, which itself need not be."""
        held = map(self._view.held, self._consent.equivalents(key))
        return [each for each in held if each and self._consent.allows(each)]

    async def call(
        self,
        cap_id: str,
        arguments: Fields,
        require_consent: Callable[[Capability], None],
        listener: Listener | None,
    ) -> Fields:
        if not (left := await self._candidates(cap_id)):
            return await self._client.call(cap_id, arguments, require_consent, listener)
        while True:
            now = self._clock()
            capability = min(left, key=lambda each: self._place(each, now))
            left.remove(capability)
            load = self._loads[capability.key]
            load.turn, load.running = next(self._turns), load.running + 1
            if load.rests_until:  # One call finds out whether it is back.
                load.rests_until = now + REST
            patience = PATIENCE if left else RECONNECT_TIMEOUT
            try:
                result = await self._client.call(
                    cap_id, arguments, require_consent, listener, capability, patience
                )
            except NotTaken as error:
                if left and not load.rests_until:
                    log.warning("calls to %s go elsewhere for now: %s", capability.cap_id, error)
                load.rests_until = self._clock() + REST
                if not left:
                    raise
            else:
                load.rests_until = 0.0
                return result
            finally:
                load.running -= 1

    def _place(self, capability: Capability, now: float) -> tuple[bool, bool, int, int]:
        load = self._loads[capability.key]
        return (
            now < load.rests_until,
            self._view.is_cordoned(capability.peer),
            load.running,
            load.turn,
        )

    async def _candidates(self, cap_id: str) -> list[Capability]:
        if found := self._known_candidates(cap_id):
            return found
        if cap_id in self._view.resolved and self._consent.allows(self._view.resolved[cap_id]):
            return []
        await self._view.settle(lambda: self._known_candidates(cap_id))
        return self._known_candidates(cap_id)

    def _known_candidates(self, cap_id: str) -> list[Capability]:
        """An id keeps its last meaning after the directory has dropped its provider."""
        self._consent.bind(self._view)
        capability = self._view.resolved.get(cap_id) or self._view.peek(cap_id)
        key = capability.key if capability else self._meant.get(cap_id)
        if not (key := key or self._consent.key_of(cap_id)):
            return []
        if (found := self.stand_ins(key)) and cap_id in (key.path, key.short_id):
            self._meant[cap_id] = key
        return found


def _order(capability: Capability) -> tuple[int, str]:
    return capability.peer.contact.node_id, capability.cap_id
