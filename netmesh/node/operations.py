"""A node's part in live operations, from its start to its end. See docs/operations.md."""

from collections.abc import Callable
from typing import Any

from netmesh.node.mesh import Mesh
from netmesh.services.operations.exchange import Exchange, Request


class Operations:
    def __init__(self, mesh: Mesh) -> None:
        self.exchange = Exchange(mesh.identity.entity_id)
        self.offer = self.exchange.offer
        self.log_ring: Callable[[], list[Any]] = list
        self.recent_failures: Callable[[], list[Any]] = list
        self.exchange.serve(mesh.gate)

    async def operate(self, operation: str, arguments: dict[str, Any], node: str | None) -> Any:
        """For the control socket."""
        request = Request(operation, arguments, node)
        return await self.exchange.perform(request, self.exchange.owner)
