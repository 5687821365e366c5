"""One run of `net-mesh up`: from its start, through its control socket, to its drain."""

import asyncio
import contextlib
import logging
import math
import os
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from netmesh.base.changes import wait_for_event
from netmesh.base.errors import ConnectError, NetMeshError
from netmesh.cli.node_plan import NodePlan
from netmesh.cli.node_start import be_own_directory, join_unattended, make_node
from netmesh.cli.node_store import own_store
from netmesh.cli.node_watch import Watching
from netmesh.cli.output import Output
from netmesh.node import status
from netmesh.node.authority_desk import AuthorityDesk
from netmesh.node.channel_desk import ChannelDesk
from netmesh.node.control import NodeControl
from netmesh.node.control_server import Operation, serve_control
from netmesh.node.desk import Desk
from netmesh.node.device import Device
from netmesh.node.draining import calls_running, drain
from netmesh.node.link_desk import LinkDesk, Observation
from netmesh.node.managed import ManagedMesh
from netmesh.node.mesh import Mesh
from netmesh.node.operations import Operations
from netmesh.node.operator import Operator
from netmesh.node.status import Report

log = logging.getLogger(__name__)

_DRAIN_ON_SIGNAL = 0.3
"""With the time that servers and peers get to take their leave, a signal ends a node in 2 s."""
_RELAY_PATIENCE = 1.0


class NodeRun:
    def __init__(self, plan: NodePlan, output: Output) -> None:
        """Reads every input, and so may block on stdin."""
        self._plan = plan
        self._output = output
        self._servers = None
        if plan.services:
            from netmesh.mcp.services_file import load_services

            self._servers = load_services(plan.services)
        self._watching = Watching(plan)
        self._psk = plan.psk.read() if plan.psk else None
        self._incarnation = os.urandom(16).hex()
        self._started_at = int(time.time())
        self._state, self._detail = "starting", "opening the node"
        self._mesh: Mesh | None = None
        self._early_events: list[object] = []
        self._services: Callable[[], Any] = list
        self._look_again: Callable[[], None] = lambda: None
        self._mapping: Callable[[], Report] = _no_mapping
        self._operations: dict[str, Operation] = {"status": self._status, "stop": self._stop}
        self._stop_by = math.inf
        self._last_words: Report | None = None

    async def run(self) -> None:
        """Return on `down`. The caller holds the directory's lock."""
        async with serve_control(NodeControl(self._plan.state.path), self._operation):
            self._life = asyncio.create_task(self._live())
            try:
                await asyncio.wait([self._life])
            finally:
                self._begin_stopping(_DRAIN_ON_SIGNAL)
                await asyncio.wait([self._life])
                error = None if self._life.cancelled() else self._life.exception()
                if error is None and self._last_words:
                    self._output.event(self._last_words)
            if error:
                raise error

    async def _live(self) -> None:
        plan = self._plan
        if plan.freshness:
            plan.state.authority.demand_freshness(plan.freshness)
        if plan.token:
            await join_unattended(plan, plan.token, self._waiting)
        mesh = make_node(plan, self._psk)
        mesh.unready = "starting"
        async with mesh, contextlib.AsyncExitStack() as parts:
            await self._start(mesh, parts)
            try:
                await mesh.until_ended()
            except asyncio.CancelledError:
                if self._state != "stopping":  # One of the parts has failed.
                    raise
                self._life.uncancel()
                if left := await drain(mesh, lambda: self._stop_by):
                    log.warning("stopping with %d call(s) unfinished", left)
            except NetMeshError:
                if not self._has_left():
                    raise
            finally:
                self._state, self._detail = "stopping", "closing the node"
                self._last_words = self._line("stopped", mesh, self._links.report(None))
                self._mesh = None

    async def _start(self, mesh: Mesh, parts: contextlib.AsyncExitStack) -> None:
        if not isinstance(mesh, ManagedMesh):
            mesh.verifier.use(self._plan.state.authority)
        if mesh.discovery is None:
            await be_own_directory(mesh)
        assert mesh.discovery
        mesh.discovery.watch()
        channels = await parts.enter_async_context(ChannelDesk(mesh, self._plan.state))
        self._operations |= AuthorityDesk(mesh).operations
        plan = self._plan
        operations = Operations(
            mesh, plan.state, plan.store, plan.settings, lambda: serve_store(), plan.store_access
        )
        parts.callback(operations.close)
        store = own_store(mesh, plan.store, plan.store_access, operations.open_store)
        serve_store: Operation = await parts.enter_async_context(store)
        self._operations["serve_store"] = serve_store
        self._look_again = operations.agent.look_again
        self._operations["operate"] = operations.operate
        await parts.enter_async_context(self._watching.serving(mesh, operations))
        if self._plan.port_mapping:
            from netmesh.node.port_mapping import mapped_ports

            self._mapping = (await parts.enter_async_context(mapped_ports(mesh))).report
        hosted = None
        if self._servers is not None:
            from netmesh.mcp.hosting import host_services

            self._detail = "starting the services"
            hosting = host_services(
                mesh,
                self._servers,
                self._event,
                path=plan.services,
                state_dir=plan.state.path,
                paused=operations.agent.is_drained,
            )
            hosted = await parts.enter_async_context(hosting)
            self._services = hosted.report
        await parts.enter_async_context(operations.running(hosted))
        if mesh.metrics_address:
            from netmesh.node.managed_metrics import managed_metrics

            mesh.metric_sources.append(partial(managed_metrics, mesh))
        self._links = LinkDesk(mesh, self._plan.state.authority, channels)
        self._operations |= channels.operations | self._links.operations
        if isinstance(mesh, Operator):
            await _await_a_relay(mesh)
            self._operations |= Desk(mesh, channels.served).operations
        self._operations["peers"] = partial(status.peer_table, mesh)
        self._operations["capabilities"] = partial(self._capabilities, mesh)
        observed = await self._links.first_look()
        self._mesh, self._state, mesh.unready = mesh, "ready", None
        for event in (self._line("ready", mesh, observed), *self._early_events):
            self._output.event(event)

    def _event(self, event: object) -> None:
        """Scripts wait for the first line, so `ready` is always that."""
        self._watching.note(event)
        self._look_again()
        if self._state == "starting":
            self._early_events.append(event)
        else:
            self._output.event(event)

    def _waiting(self, reason: str) -> None:
        if reason != self._detail:
            log.warning("%s", reason)
        self._detail = reason

    def _has_left(self) -> bool:
        standing = self._plan.state.standing.read()
        return standing is not None and standing.state == "left"

    def _begin_stopping(self, drain_for: float) -> None:
        """A later request can only shorten the drain."""
        self._stop_by = min(self._stop_by, asyncio.get_running_loop().time() + drain_for)
        if self._state != "stopping":
            self._state, self._detail = "stopping", "letting calls finish"
            self._life.cancel()

    def _operation(self, name: str) -> Operation:
        if self._state != "ready" and name not in ("status", "stop"):
            raise ConnectError(f"the node is {self._state}: {self._detail}")
        if name not in self._operations:
            raise NetMeshError(
                f"the node on {self._plan.state.path} is not enrolling; run this where "
                "`net-mesh up --enroll` runs, with its --state-dir"
            )
        return self._operations[name]

    async def _stop(self, drain: float) -> str:
        self._begin_stopping(drain)
        return self._incarnation

    async def _capabilities(self, mesh: Mesh) -> Report:
        return {"node": mesh.identity.node_id, "nodes": await status.capabilities(mesh)}

    async def _status(self) -> Report:
        if mesh := self._mesh:
            peers, observed = await asyncio.gather(status.peers(mesh), self._links.observe())
        report: Report = {"state": self._state, "state_dir": str(self._plan.state.path)}
        if mesh is None or self._mesh is None:
            return report | {"detail": self._detail, "pid": os.getpid()}
        report |= {"node": self._picture(mesh, observed), **observed.status}
        if isinstance(mesh, Device):
            report["link"] = link = status.link(mesh, peers) | observed.link
            report["node"]["joined"] |= {"attached": link["attached"], "path": link["path"]}
        if isinstance(mesh, ManagedMesh):
            report["membership"] = status.membership(mesh)
        return report | {
            "relays": status.relays(mesh),
            "peers": peers,
            "services": self._services(),
            "calls_running": calls_running(mesh),
        }

    def _line(self, event: str, mesh: Mesh, observed: Observation) -> Report:
        picture = self._picture(mesh, observed)
        return {"event": event, **picture, "state_dir": str(self._plan.state.path)}

    def _picture(self, mesh: Mesh, observed: Observation) -> Report:
        plan = self._plan
        own_source = "joined" if plan.role == "device" else "generated"
        picture = {
            "incarnation": self._incarnation,
            "pid": os.getpid(),
            **status.identity(mesh),
            "psk_source": plan.psk.origin if plan.psk else own_source,
            "started_at": self._started_at,
        }
        if isinstance(mesh, Operator):
            picture["enrollment"] = status.enrollment(mesh) | self._mapping()
        elif plan.port_mapping:
            picture |= self._mapping()
        if isinstance(mesh, Device):
            picture["joined"] = status.joined(mesh) | observed.joined
        if mesh.metrics_address:
            picture["metrics"] = str(mesh.metrics_address)
        return picture | observed.node


def _no_mapping() -> Report:
    return {"port_mapping": "disabled", "mapped_udp": None, "mapped_tcp": None}


async def _await_a_relay(operator: Operator) -> None:
    """So that a token made right after `ready` works. A dead relay delays that only briefly."""
    router, changed = operator.switchboard.driver.router, asyncio.Event()
    give_up = operator.network.clock() + _RELAY_PATIENCE
    router.watchers.append(changed.set)
    try:
        while status.enrollment(operator).get("relay_state") == "unregistered":
            changed.clear()
            if not await wait_for_event(changed, give_up - operator.network.clock()):
                break
    finally:
        router.watchers.remove(changed.set)
