"""`net-mesh transfer serve`."""

from typing import Annotated

from netmesh.base import ids
from netmesh.cli.invocation import Invocation
from netmesh.cli.joined import plan_joined
from netmesh.cli.options import TargetOptions, flag, option
from netmesh.cli.output import notice
from netmesh.cli.service_options import MetricsOptions
from netmesh.cli.target import plan_service
from netmesh.cli.transfer_options import Extended, store_access


def serve(
    invocation: Invocation,
    store: Annotated[str, option("--store", "DIR", "The store to serve.")],
    target: TargetOptions,
    metrics: MetricsOptions,
    allow: Annotated[
        list[str] | None,
        option("--allow", "ORIGIN", "Also admit this entity_id of `member ls`, or origin hash."),
    ] = None,
    allow_members: Annotated[
        bool, flag("--allow-members", "Admit every current member of the mesh.")
    ] = False,
    listen: Annotated[
        bool, flag("--listen", "Start a first node. This is the default if no peer is named.")
    ] = False,
) -> object:
    """Serve a store, with all that is staged in it now or later, until stopped.

    Only this node's own identity, and those admitted by --allow or --allow-members, can receive
    from it. Knowing a ref is not permission.
    """
    access = store_access(allow, allow_members, "--allow")
    peer_settings = (
        getattr(source, key)
        for source in (target, invocation.profile)
        for key in ("node_addr", "node_id", "node_pubkey")
    )
    is_first = listen or all(each is None for each in peer_settings)
    plan = plan_joined(invocation, target, metrics, listen=listen) or plan_service(
        invocation, target, metrics, listen=is_first
    )
    if target.inspect_target:
        return Extended({"store": store}, plan)
    from netmesh.cli.runner import Session, run
    from netmesh.node.transfer import serve_store
    from netmesh.store.content import ContentStore

    async def body(session: Session) -> None:
        mesh = session.mesh
        if session.peer:
            mesh.attach(session.peer)
        async with serve_store(mesh, opened, access=access):
            session.started()
            allowed = (ids.origin_hash(a) if isinstance(a, bytes) else a for a in access.allowed)
            invocation.output.event(
                {
                    "event": "ready",
                    "connection": {
                        "bind": str(mesh.contact.address),
                        "node_id": ids.format_id(mesh.contact.node_id),
                        "node_pubkey": mesh.contact.noise_key.hex(),
                        "origin_hash": ids.format_id(mesh.identity.origin_hash),
                    },
                    "store": str(opened.path),
                    "visibility": "members" if access.public else "owner_only",
                    "allowed_origins": sorted(set(allowed)),
                }
            )
            await mesh.until_ended()

    with ContentStore(store) as opened:
        if not opened.path.exists():
            notice(f"{opened.path} does not exist yet; what is staged there will be served")
        return run(invocation, plan, body, endpoint="transfer")
