"""A node's part in live operations. Each `up` is supervised; the directory's is the hub too."""

import contextlib
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from math import inf
from pathlib import Path
from typing import Any

from netmesh.base import ids
from netmesh.base.background import background
from netmesh.base.changes import wait_for_event
from netmesh.base.errors import ConnectError, NetMeshError
from netmesh.node.device import Device
from netmesh.node.mesh import Mesh
from netmesh.node.operator import Operator
from netmesh.rpc.access import Access
from netmesh.rpc.link import Link
from netmesh.rpc.stream import Stream
from netmesh.services.operations.actions import MAX_AUDIENCE, Staged
from netmesh.services.operations.agent import Agent, Daemons, SavedOrders
from netmesh.services.operations.audit import Audit
from netmesh.services.operations.commits import Commits, Members
from netmesh.services.operations.exchange import SERVICE, Exchange, Opening, Request
from netmesh.services.operations.hub import Hub
from netmesh.services.operations.landlord import attend_lodger
from netmesh.services.operations.model import (
    ATTEND,
    LODGE,
    Chain,
    Desired,
    Observed,
    Seen,
    Settings,
)
from netmesh.services.operations.replicas import Replicas
from netmesh.services.operations.rules import require_known, resolve
from netmesh.services.operations.sharing import REPLICA, SharedStore
from netmesh.services.operations.views import View
from netmesh.store.audit_log import AuditLog, Filter
from netmesh.store.content import ContentStore
from netmesh.store.record_file import RecordFile
from netmesh.store.state_dir import StateDir

_OF_THE_HUB = ("propose", "commit", "audit", "audit_page", "audit_verify")
_ROWS_IN_A_SNAPSHOT = 256
_FIRST_ORDERS = 1.0


async def _nothing() -> None: ...


class Operations:
    def __init__(
        self,
        mesh: Mesh,
        state: StateDir,
        store: Path,
        settings: Settings,
        on_stored: Callable[[], Awaitable[object]] = _nothing,
        store_access: Access = Access.OWNER,
    ) -> None:
        """`settings` count at the hub alone."""
        self.exchange = exchange = Exchange(mesh.identity.entity_id)
        self.offer = exchange.offer
        self.log_ring: Callable[[], list[Any]] = list
        self.recent_failures: Callable[[], list[Any]] = list
        self._mesh, self._id, self._epoch = mesh, mesh.identity.node_id, os.urandom(6)
        self._store, self._store_access = store, store_access
        self._closing = contextlib.ExitStack()
        self.close = self._closing.close
        self._hub: Hub | None = None
        discovery = mesh.require_discovery()
        self._replicas = Replicas(mesh.switchboard, mesh.attachment, discovery, store, on_stored)
        orders = RecordFile(state.orders_path, SavedOrders)
        self.agent = Agent(discovery.directory, orders, self._replicas, mesh.network.wall_clock)
        if isinstance(mesh, Device):
            exchange.route = self._route_to_hub
            exchange.operators = self.agent.orders.operators
            self.agent.on_orders = lambda orders: setattr(exchange, "operators", orders.operators)
        else:
            self._be_hub(state, settings)
        for operation in (self.snapshot, self.status, self.daemons, self.staged):
            self.offer(operation.__name__, operation)
        exchange.serve(mesh.gate)
        mesh.vitals.maintenance = lambda: self.agent.report.maintenance
        mesh.vitals.is_cordoned = lambda: self.agent.orders.state.cordoned
        mesh.vitals.failing = lambda: sum(each.is_failing for each in self.agent.report.daemons)

    @contextlib.asynccontextmanager
    async def running(self, daemons: Daemons | None) -> AsyncIterator[None]:
        self.agent.daemons, attachment = daemons, self._mesh.attachment
        work = [self.agent.run(attachment), *([self._hub.run()] if self._hub else [])]
        async with background(*work):
            if self._hub or attachment.is_attached:  # So that a commit can follow `ready`.
                await wait_for_event(self.agent.has_heard, _FIRST_ORDERS)
            yield

    async def operate(self, operation: str, arguments: dict[str, Any], node: str | None) -> Any:
        """For the control socket."""
        request = Request(operation, arguments, node)
        return await self.exchange.perform(request, self.exchange.owner)

    async def snapshot(self) -> Any:
        rows = []
        if self._hub:
            rows = self._audit.store.read(Filter(), _ROWS_IN_A_SNAPSHOT, newest_first=True)[::-1]
        return self._view().snapshot(rows, self.log_ring(), int.from_bytes(self._epoch))

    async def status(self) -> Any:
        return self._view().status()

    async def daemons(self) -> Any:
        return self._view().daemons()

    async def staged(self, content: bytes) -> Staged | None:
        found = await self._replicas.find(content)
        if found is None:
            return None
        # A replica is not this node's to pass on.
        access = Access.OWNER if found.name == REPLICA else self._store_access
        readers = sorted(ids.node_id(e) if isinstance(e, bytes) else e for e in access.allowed)
        return Staged(
            self._id,
            found.kind,
            found.size,
            None if access.public else tuple(readers[: MAX_AUDIENCE // 2]),
        )

    def open_store(self) -> ContentStore:
        """The node's store, as it is served to others."""
        return SharedStore(
            self._store, self.exchange.owner, lambda: self.agent.orders.hold.values()
        )

    def _be_hub(self, state: StateDir, settings: Settings) -> None:
        mesh, exchange = self._mesh, self.exchange
        if isinstance(mesh, Operator):
            audit = mesh.audit
        else:
            store = self._closing.enter_context(contextlib.closing(AuditLog(state.audit_path)))
            audit = Audit(store, mesh.network.wall_clock, exchange.owner)

        def note_refusal(asker: bytes, operation: str, error: NetMeshError) -> None:
            audit.refused({"kind": "read", "operation": operation[:60]}, asker, error, [], False)

        self._audit = audit
        self._hub = hub = Hub(audit, settings, mesh.directory.shun)
        self._commits = Commits(hub, audit, self._id, self._members)
        exchange.operators, exchange.route = hub.policy.operators, self._route_to_node
        exchange.on_refusal = note_refusal
        mesh.gate.serve_stream(ATTEND, hub.attend, access=Access.PUBLIC)
        mesh.gate.serve_stream(LODGE, partial(attend_lodger, hub), access=Access.PUBLIC)
        self.offer("propose", self._commits.propose, to_members=True)  # These are signed.
        self.offer("commit", self._commits.commit, to_members=True)
        self.offer("audit", audit.recent)
        self.offer("audit_page", audit.follow)
        self.offer("audit_verify", audit.verify)

    def _members(self) -> Members:
        mesh = self._mesh
        names = dict.fromkeys((link.caller.node_id for link in mesh.switchboard.members), "")
        members = mesh.ledger.members() if isinstance(mesh, Operator) else []
        names |= {ids.node_id(each.entity): each.name for each in members if not each.removed_at}
        names[self._id] = mesh.admission.membership.claim.name
        return Members(names, frozenset(each.entity for each in members if each.removed_at))

    def _view(self) -> View:
        round_trips = {
            link.caller.node_id: round(link.connection.sender.recovery.rtt.smoothed * 1000, 3)
            for link in self._mesh.switchboard.members
            if link.caller.node_id != self._id
        }
        view = View(self._id, round_trips=round_trips, failures=self.recent_failures())
        if hub := self._hub:
            view.policy = self._commits.refresh().report()
            ends = self._audit.store.ends()
            view.now_ms, view.desired, view.observed = hub.now_ms(), hub.desired, hub.observed
            view.emitted, view.audit_depth = list(hub.emitted), ends.head - ends.base
            return view
        agent, orders = self.agent, self.agent.orders
        chains = {
            number: Chain(
                each.content, each.kind, each.size, each.copies, {self._id}, audience=each.audience
            )
            for number, each in orders.hold.items()
        }
        names = {link.caller.node_id: link.caller.name for link in self._mesh.switchboard.members}
        names[self._id] = self._mesh.admission.membership.claim.name
        view.now_ms = agent.now_ms()
        view.desired = Desired({self._id: orders.state}, chains, orders.frozen_until_ms)
        view.observed = Observed({self._id: Seen(self.exchange.owner, agent.report)}, names)
        return view

    def _route_to_hub(self, request: Request) -> Opening | None:
        if request.node is None:
            is_own = request.operation not in _OF_THE_HUB
        else:
            name = self._mesh.admission.membership.claim.name
            is_own = request.node.strip().lower() in (name, str(self._id), ids.format_id(self._id))
        return None if is_own else self._mesh.require_discovery().directory.stream(SERVICE)

    def _route_to_node(self, request: Request) -> Opening | None:
        if request.node is None or request.operation in _OF_THE_HUB:
            return None
        assert self._hub
        self._commits.refresh()
        if (node := resolve(request.node, self._hub.observed)) == self._id:
            return None
        caller = self._hub.caller_of(node)
        if link := caller and self._mesh.switchboard.link_of(caller):
            request.node = None
            return _stream_back(link)
        require_known(node, self._hub.observed)
        raise ConnectError(f"`net-mesh up` cannot be reached on {ids.format_id(node)}")


@contextlib.asynccontextmanager
async def _stream_back(link: Link) -> AsyncIterator[Stream]:
    """On the node's own connection, which reaches it behind any NAT."""
    call, stream = link.calls.open(SERVICE, inf)
    try:
        await stream.accepted()
        yield stream
    finally:
        link.calls.cancel(call)
