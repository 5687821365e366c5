"""`net-mesh transfer serve`."""

from typing import Annotated

from netmesh.cli.access_options import AccessOptions
from netmesh.cli.invocation import Invocation
from netmesh.cli.joined import plan_joined
from netmesh.cli.options import TargetOptions, flag, option
from netmesh.cli.output import notice
from netmesh.cli.service_options import MetricsOptions
from netmesh.cli.target import plan_service
from netmesh.cli.transfer_options import Extended


def serve(
    invocation: Invocation,
    store: Annotated[str, option("--store", "DIR", "The store to serve.")],
    target: TargetOptions,
    metrics: MetricsOptions,
    admitted: AccessOptions,
    listen: Annotated[
        bool, flag("--listen", "Start a first node. This is the default if no peer is named.")
    ] = False,
) -> object:
    """Serve a store, with all that is staged in it now or later, until stopped.

    Only this node's own identity, and those admitted by --allow or --allow-members, can receive
    from it. Knowing a ref is not permission.
    """
    peer_settings = (
        getattr(source, key)
        for source in (target, invocation.profile)
        for key in ("node_addr", "node_id", "node_pubkey")
    )
    is_first = listen or all(each is None for each in peer_settings)
    joined = plan_joined(invocation, target, metrics, listen=listen)
    admitted.check(has_state=joined is not None)
    plan = joined or plan_service(invocation, target, metrics, listen=is_first)
    if target.inspect_target:
        return Extended({"store": store}, plan)
    from netmesh.cli.runner import Session, run
    from netmesh.node.transfer import serve_store
    from netmesh.store.content import ContentStore

    async def body(session: Session) -> None:
        mesh = session.mesh
        if session.peer:
            mesh.attach(session.peer)
        async with serve_store(mesh, opened, access=admitted.access()):
            session.started()
            invocation.output.event(
                {
                    "event": "ready",
                    "connection": session.connection,
                    "store": str(opened.path),
                    "visibility": "members" if admitted.allow_members else "owner_only",
                    **admitted.report(),
                }
            )
            await mesh.until_ended()

    with ContentStore(store) as opened:
        if not opened.path.exists():
            notice(f"{opened.path} does not exist yet; what is staged there will be served")
        return run(invocation, plan, body, endpoint="transfer")
