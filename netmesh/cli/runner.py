"""Executes a `MeshPlan`: the event loop, stop signals, the deadline, the node and its peer."""

import asyncio
import logging
import signal
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from netmesh.base.errors import UsageError
from netmesh.base.loops import new_event_loop
from netmesh.cli.invocation import Invocation
from netmesh.cli.target import MeshPlan

if TYPE_CHECKING:
    from netmesh.node.mesh import Mesh
    from netmesh.rpc.peer import Peer

log = logging.getLogger(__name__)
T = TypeVar("T")

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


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
    """Open the node, attach to the plan's peer and return what `body` returns.

    SIGINT and SIGTERM cancel `body`, which cleans up in `finally` or `async with`. That is how a
    service ends, so it returns None; for a client, it raises `KeyboardInterrupt`.
    """
    if plan.identity is None:
        if plan.hosted:
            raise UsageError(
                "this command needs a lasting identity: pass --identity PATH or set identity in "
                "the profile; `net-mesh identity generate` makes one"
            )
        log.warning("no --identity given, so this run uses a temporary one that no --allow names")
    try:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)  # The images start with it held.
        psk = plan.psk.read()
        with asyncio.Runner(loop_factory=new_event_loop) as runner:
            return runner.run(_until_stopped(lambda: _execute(invocation, plan, psk, body)))
    except KeyboardInterrupt:
        if plan.hosted:
            return None
        raise


async def _until_stopped(work: Callable[[], Awaitable[T]]) -> T:
    task = asyncio.ensure_future(work())
    stopping = False

    def stop() -> None:
        # Only once: supervisors signal both the process and its group, and a second
        # cancellation would cut the clean-up short.
        nonlocal stopping
        if not stopping:
            stopping = True
            task.cancel()

    for number in _STOP_SIGNALS:
        asyncio.get_running_loop().add_signal_handler(number, stop)
    try:
        return await task
    except asyncio.CancelledError:
        if stopping:
            raise KeyboardInterrupt from None
        raise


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
