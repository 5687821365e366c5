"""A node's links, and the tasks that work for them."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from netmesh.authority.guest import Guest
from netmesh.base.address import HostPort
from netmesh.base.tasks import stop_tasks
from netmesh.protocol.connection import Connection
from netmesh.protocol.handshake import Credentials
from netmesh.rpc.access import Caller, GuestCaller
from netmesh.rpc.errors import RpcError
from netmesh.rpc.gate import Gate
from netmesh.rpc.link import Link
from netmesh.rpc.meters import Meters
from netmesh.rpc.waiting_room import WaitingRoom
from netmesh.transport.driver import Driver
from netmesh.transport.network import Network
from netmesh.wire.status import Status

Introduce = Callable[[Link], Awaitable[None]]
"""Runs on a connection that a Peer has dialed, before its first call."""

_LINGER = 0.5
"""How long closing waits for peers to acknowledge the last replies."""
_LINGER_STEP = 0.002


class Switchboard:
    def __init__(
        self,
        network: Network,
        bind: HostPort | None,
        credentials: Credentials,
        gate: Gate,
        meters: Meters | None,
    ) -> None:
        self.links: dict[Connection, Link] = {}
        self.is_closed = False
        self.calls_waiting = 0
        """For a slot or a connection."""
        self.gate = gate
        self.meters = meters
        self.greeters: list[Callable[[Link], None]] = []
        """Told of each new link, before it can carry anything."""
        self.introduce: Introduce | None = None
        self._links_of: dict[Caller, Link] = {}
        self._gates = {credentials: gate}
        self._context = contextvars.copy_context()
        self._tasks: set[asyncio.Task[None]] = set()
        self.driver = Driver(network, bind, credentials, self._accept)
        self.room = WaitingRoom(self.driver)

    @property
    def members(self) -> list[Link]:
        return [link for link in self.links.values() if link.is_member]

    def link_of(self, caller: Caller) -> Link | None:
        return self._links_of.get(caller)

    def hand_to_guest(self, link: Link, guest: Guest) -> None:
        """For good: what a guest may call does not include the way back."""
        del self._links_of[link.caller]
        link.caller, link.is_member = GuestCaller(guest, link.caller), False
        link.handlers.set_caller(link.caller)
        self._links_of[link.caller] = link

    def add_realm(self, credentials: Credentials, gate: Gate) -> None:
        """Answer handshakes under these credentials too. Such peers meet this gate and no other."""
        self._gates[credentials] = gate
        self.driver.endpoint.realms.append(credentials)

    def start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run background work, which ends when the node closes."""
        task = self.driver.loop.create_task(work, context=self._context.copy())
        task.add_done_callback(_report_failure)
        if self.is_closed:
            task.cancel()
        self._own(task)
        return task

    async def close(self) -> None:
        """Cancel the handlers, tell their callers so, and say goodbye to every peer."""
        self.is_closed = True
        for gate in self._gates.values():
            gate.close()
        try:
            for link in self.links.values():
                link.handlers.stop_all(RpcError(Status.UNREACHABLE, "the provider is stopping"))
            await stop_tasks(self._tasks)
            give_up = self.driver.clock() + _LINGER
            while self.driver.clock() < give_up and self._replies_unsent():
                await asyncio.sleep(_LINGER_STEP)
        finally:
            self.driver.close("its node has stopped")
        if stopping := self._tasks - {asyncio.current_task()}:
            await asyncio.wait(stopping)

    def _replies_unsent(self) -> bool:
        return any(link.batcher.held for link in self.links.values())

    def _accept(self, connection: Connection) -> Link:
        gate = self._gates[connection.session.peer.realm]
        link = Link(
            connection, self.driver, gate, self.room, self.meters, self._context, self._release
        )
        self.links[connection] = self._links_of[link.caller] = link
        for greet in self.greeters:
            greet(link)
        return link

    def _release(self, link: Link) -> None:
        del self.links[link.connection], self._links_of[link.caller]
        for task in link.handlers.running.values():
            self._own(task)

    def _own(self, task: asyncio.Task[None]) -> None:
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)


def _report_failure(task: asyncio.Task[None]) -> None:
    """At once: asyncio would say nothing for as long as something refers to the task."""
    if not task.cancelled() and (error := task.exception()):
        context = {"message": "background work of the node failed", "exception": error}
        task.get_loop().call_exception_handler(context)
