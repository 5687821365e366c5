"""Starts the Genesis agent of a node whose state directory is, or becomes, enrolled.

The agent loads the Genesis core, so it is imported only when it is needed: showing the certificate
for one call takes none of it. It belongs to a higher layer, an exception that pyproject.toml lists.
"""

import asyncio
import contextlib
import logging
from typing import TYPE_CHECKING

from netmesh.base.changes import wait_for_event
from netmesh.base.errors import NetMeshError, UsageError
from netmesh.contracts.tool import Tool
from netmesh.genesis.extra import require_genesis
from netmesh.services.catalog_index import Capability
from netmesh.services.governance import Handler
from netmesh.services.permits import NoPermit
from netmesh.wire.status import Status

if TYPE_CHECKING:
    from netmesh.genesis.mesh.agent import Agent
    from netmesh.node.core import Node

log = logging.getLogger(__name__)

_BRIEF_RUN = 5.0
"""A node that lasts longer than this starts its agent unasked, to renew and to report."""
_PATIENCE = 10.0
_ADVICE = "enroll its state directory with `net-mesh genesis enroll`"


def require_core() -> None:
    try:
        require_genesis()
    except NetMeshError as error:
        raise NetMeshError(f"the node is enrolled in Genesis, and {error}") from None


def _import_agent() -> "type[Agent]":
    require_core()
    from netmesh.genesis.mesh.agent import Agent

    return Agent


class GenesisDesk:
    def __init__(self, node: "Node") -> None:
        self._node, self._switchboard, self._verifier = node, node.switchboard, node.verifier
        self._agent: Agent | None = None
        self._has_settled = asyncio.Event()
        self._is_wanted = asyncio.Event()

    def begin(self) -> None:
        """For an enrolled node. Only the first time counts."""
        if self._verifier.before_judging_genesis is None:
            self._verifier.before_judging_genesis = self._settle
            bearers = (link.caller.bearer for link in self._switchboard.members)
            if any(bearer and bearer.genesis for bearer in bearers):
                self._is_wanted.set()
            self._switchboard.start(self._run())

    async def open(self) -> None:
        """Renew first if that is due, since a brief run has no later chance."""
        require_core()
        self.begin()
        if self._is_wanted.is_set():
            await self._settle()
        enrollment = self._verifier.enrollment
        if enrollment and enrollment.renew_at <= self._verifier.now():
            agent = await self._load()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_BRIEF_RUN):
                    await agent.renew_if_due()

    async def close(self) -> None:
        if agent := self._agent:
            self._agent = None
            await agent.close()

    def guard(self, tool: Tool, handler: Handler) -> Handler:
        if self._verifier.enrollment is None:
            raise UsageError(f"{tool.name} is governed, and this node is not enrolled; {_ADVICE}")
        self._is_wanted.set()
        return self._started().guard(tool, handler)

    async def petition(self, capability: Capability, request: bytes) -> bytes:
        if self._verifier.enrollment is None:
            reason = f"the tool is governed, and this node is not enrolled; {_ADVICE}"
            raise NoPermit(Status.DENIED, reason)
        return await (self._agent or await self._load()).petition(capability, request)

    async def _run(self) -> None:
        try:
            if not await wait_for_event(self._is_wanted, _BRIEF_RUN):
                await self._load()
                await self._is_wanted.wait()
            await (await self._load()).follow_revocations()
        except NetMeshError as error:  # Another installation may have enrolled the directory.
            log.error("no certificate is renewed or admitted: %s", error)
        self._has_settled.set()

    async def _settle(self) -> None:
        """The first caller with a certificate waits for the first list, and is not turned away."""
        self._is_wanted.set()
        await wait_for_event(self._has_settled, _PATIENCE)

    async def _load(self) -> "Agent":
        # An import can take longer than peers wait for a sign of life.
        await asyncio.to_thread(_import_agent)
        while not (self._agent or self._verifier.enrollment):  # It was removed meanwhile.
            await self._verifier.changes.next.wait()
        return self._started()

    def _started(self) -> "Agent":
        self._agent = self._agent or _import_agent()(self._node)
        return self._agent
