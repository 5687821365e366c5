"""Executes a `MeshPlan`: the deadline, the node and its peer."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from netmesh.base.errors import UsageError
from netmesh.cli.invocation import Invocation
from netmesh.cli.stopping import Work, run_until_stopped
from netmesh.cli.target import MeshPlan

if TYPE_CHECKING:
    from netmesh.node.mesh import Mesh
    from netmesh.rpc.peer import Peer

log = logging.getLogger(__name__)
T = TypeVar("T")


@dataclass(frozen=True)
class Session:
    mesh: "Mesh"
    peer: "Peer | None"
    """None when the plan listens."""
    started: Callable[[], None]
    """A service calls this once it is ready, which lifts the `--timeout` deadline."""


def run(
    invocation: Invocation, plan: MeshPlan, body: Callable[[Session], Awaitable[T]]
) -> T | None:
    """Open the node, attach to the plan's peer and return what `body` returns."""
    if plan.identity is None:
        if plan.hosted:
            raise UsageError(
                "this command needs a lasting identity: pass --identity PATH or set identity in "
                "the profile; `net-mesh identity generate` makes one"
            )
        log.warning("no --identity given, so this run uses a temporary one that no --allow names")

    def prepare() -> Work[T]:
        return partial(_execute, invocation, plan, plan.psk.read(), body)

    return run_until_stopped(prepare, hosted=plan.hosted)


async def _execute(
    invocation: Invocation, plan: MeshPlan, psk: bytes, body: Callable[[Session], Awaitable[T]]
) -> T:
    from netmesh.node.mesh import Mesh
    from netmesh.transport.contact import Contact

    bind = None if plan.bind is None else str(plan.bind)
    consequence = "before the peer answered; nothing was sent to it"
    # The node closes outside the deadline, so that a result in hand is never thrown away.
    metrics = plan.metrics and str(plan.metrics)
    mesh = Mesh(bind=bind, psk=psk, identity=plan.identity, metrics_addr=metrics)
    mesh.unready = "starting"

    def started() -> None:
        deadline.reschedule(None)
        mesh.unready = None

    async with mesh:
        if mesh.metrics_address:
            log.info("metrics at http://%s/metrics", mesh.metrics_address)
        try:
            async with asyncio.timeout(invocation.time_left()) as deadline:
                peer = await mesh.connect(Contact(**plan.target._asdict())) if plan.target else None
                consequence = (
                    "during start-up"
                    if plan.hosted
                    else "before the reply; the request may have run, and was not repeated"
                )
                return await body(Session(mesh, peer, started))
        except TimeoutError:
            if deadline.expired():
                raise invocation.timed_out(consequence) from None
            raise
