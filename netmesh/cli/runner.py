"""Executes a `MeshPlan` or a `JoinedPlan`: the deadline, the node and its peer."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from netmesh.base import ids
from netmesh.base.background import background
from netmesh.base.errors import UsageError
from netmesh.cli.invocation import Invocation
from netmesh.cli.joined import JoinedPlan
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
    """None when the plan listens, or is a member's."""
    has_lasting_identity: bool
    started: Callable[[], None]
    """A service calls this once it is ready, which lifts the `--timeout` deadline."""

    @property
    def connection(self) -> dict[str, str]:
        """What a service tells those who would attach to it. It holds no secret."""
        contact = self.mesh.contact
        return {
            "bind": str(contact.address),
            "node_id": ids.format_id(contact.node_id),
            "node_pubkey": contact.noise_key.hex(),
            "origin_hash": ids.format_id(self.mesh.identity.origin_hash),
        }


def run(
    invocation: Invocation,
    plan: MeshPlan | JoinedPlan,
    body: Callable[[Session], Awaitable[T]],
    *,
    endpoint: str | None = None,
) -> T | None:
    """Open the node, attach to the plan's peer and return what `body` returns.

    `endpoint` is the lasting name of a provider that runs as a member.
    """
    if plan.identity is None:
        if plan.hosted:
            raise UsageError(
                "this command needs a lasting identity: pass --identity PATH or set identity in "
                "the profile; `net-mesh identity generate` makes one"
            )
        log.warning("no --identity given, so this run uses a temporary one that no --allow names")

    def prepare() -> Work[T]:
        return partial(_execute, invocation, plan, _node_maker(plan, endpoint), body)

    return run_until_stopped(prepare, hosted=plan.hosted)


def _node_maker(plan: MeshPlan | JoinedPlan, endpoint: str | None) -> Callable[[], "Mesh"]:
    from netmesh.node.mesh import Mesh

    bind = None if plan.bind is None else str(plan.bind)
    metrics = None if plan.metrics is None else str(plan.metrics)
    if isinstance(plan, JoinedPlan):
        return partial(
            Mesh.joined, plan.directory, endpoint=endpoint, bind=bind, metrics_addr=metrics
        )
    return partial(
        Mesh, bind=bind, psk=plan.psk.read(), identity=plan.identity, metrics_addr=metrics
    )


async def _execute(
    invocation: Invocation,
    plan: MeshPlan | JoinedPlan,
    make_node: Callable[[], "Mesh"],
    body: Callable[[Session], Awaitable[T]],
) -> T:
    from netmesh.transport.contact import Contact

    target = plan.target if isinstance(plan, MeshPlan) else None
    consequence = (
        "before the peer answered; nothing was sent to it"
        if isinstance(plan, MeshPlan)
        else "before the operator answered; nothing was called"
    )
    mesh = make_node()
    mesh.unready = "starting" if plan.hosted else "calling"  # Callers wait only for a host.
    if plan.delegation:
        mesh.hold_delegation(plan.delegation)

    def started() -> None:
        deadline.reschedule(None)
        mesh.unready = None

    # The node closes outside the deadline, so that a result in hand is never thrown away.
    async with AsyncExitStack() as closing:
        try:
            async with asyncio.timeout(invocation.time_left()) as deadline:
                await closing.enter_async_context(mesh)
                if mesh.metrics_address:
                    log.info("metrics at http://%s/metrics", mesh.metrics_address)
                peer = await mesh.connect(Contact(**target._asdict())) if target else None
                consequence = (
                    "during start-up"
                    if plan.hosted
                    else "before the reply; the request may have run, and was not repeated"
                )
                async with background(mesh.until_ended()):
                    return await body(Session(mesh, peer, plan.identity is not None, started))
        except TimeoutError:
            if deadline.expired():
                raise invocation.timed_out(consequence) from None
            raise
