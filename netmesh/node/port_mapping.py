"""`up --port-mapping`: keeps the node's port forwarded at the router, and tells peers of it."""

import asyncio
import contextlib
import logging
import os
from collections.abc import AsyncIterator

from netmesh.base.address import HostPort
from netmesh.base.background import background
from netmesh.base.errors import ConnectError
from netmesh.node.mesh import Mesh
from netmesh.node.operator import Operator
from netmesh.transport import natpmp

log = logging.getLogger(__name__)

ROUTER_VARIABLE = "NET_MESH_ROUTER"
_LEASE = 3600
_LONGEST_PAUSE = 120.0
"""A router that restarts forgets its mappings, so they are renewed long before they lapse."""
_GOODBYE = 0.3


class PortMapping:
    def __init__(self, mesh: Mesh) -> None:
        named = os.environ.get(ROUTER_VARIABLE, "").strip()
        self._named_router = HostPort.parse(named, ROUTER_VARIABLE) if named else None
        self._mesh = mesh
        self._port = mesh.contact.address.port
        # Only an operator listens on TCP.
        self._protocols = (natpmp.UDP, natpmp.TCP) if isinstance(mesh, Operator) else (natpmp.UDP,)
        self._mapped: dict[int, HostPort] = {}
        self._problem: str | None = None

    def report(self) -> dict[str, object]:
        udp, tcp = (self._mapped.get(each) for each in (natpmp.UDP, natpmp.TCP))
        return {
            "port_mapping": "active" if udp else f"unavailable: {self._problem}",
            "mapped_udp": udp and str(udp),
            "mapped_tcp": tcp and str(tcp),
        }

    async def refresh(self) -> float:
        """Make or renew the mappings. Return the seconds until the next time."""
        mapped, pause = {}, _LONGEST_PAUSE
        wanted = self._mapped[natpmp.UDP].port if self._mapped else self._port
        try:
            host = await natpmp.outside_address(self._router)
            for protocol in self._protocols:
                lease = await natpmp.map_port(self._router, protocol, self._port, wanted, _LEASE)
                mapped[protocol] = HostPort(host, wanted := lease.port)
                pause = min(pause, max(lease.seconds / 2, 0.5))
            self._problem = None
        except ConnectError as error:
            if str(error) != self._problem:
                log.warning("no port is mapped: %s", error)
            self._problem = str(error)
        self._advertise(self._mapped.get(natpmp.UDP), mapped.get(natpmp.UDP))
        self._mapped = mapped
        return pause

    async def keep(self, pause: float) -> None:
        while True:
            await asyncio.sleep(pause)
            pause = await self.refresh()

    async def release(self) -> None:
        with contextlib.suppress(ConnectError, TimeoutError):
            async with asyncio.timeout(_GOODBYE):
                for protocol in self._mapped:
                    await natpmp.map_port(self._router, protocol, self._port, 0, 0)

    @property
    def _router(self) -> HostPort:
        return self._named_router or natpmp.default_router()

    def _advertise(self, old: HostPort | None, new: HostPort | None) -> None:
        if old == new:
            return
        mesh, added = self._mesh, [new] if new else []
        router = mesh.switchboard.driver.router
        router.advertised = [*added, *(each for each in router.advertised if each != old)]
        router.note_change()
        if isinstance(mesh, Operator):
            kept = [each for each in mesh.issuer.addresses if each != str(old)]
            mesh.issuer.addresses = (*map(str, added), *kept) or mesh.issuer.addresses


@contextlib.asynccontextmanager
async def mapped_ports(mesh: Mesh) -> AsyncIterator[PortMapping]:
    """A router that refuses is a warning: relays carry the node's traffic without it."""
    mapping = PortMapping(mesh)
    try:
        async with background(mapping.keep(await mapping.refresh())):
            yield mapping
    finally:
        await mapping.release()
