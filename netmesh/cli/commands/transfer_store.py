"""`net-mesh transfer send-blob`, `send-dir`, `serve`, `contents` and `rm`: a store's commands."""

import contextlib
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from netmesh.base import ids
from netmesh.base.errors import NetMeshError, UsageError
from netmesh.cli.invocation import Invocation
from netmesh.cli.joined import plan_joined
from netmesh.cli.options import InspectTarget, TargetOptions, argument, flag, option
from netmesh.cli.output import notice
from netmesh.cli.plan import LocalPlan, Place
from netmesh.cli.service_options import MetricsOptions, StateOptions
from netmesh.cli.target import plan_service
from netmesh.cli.transfer_options import Extended, node_store, read_ref, store_access
from netmesh.node.control import NodeControl

if TYPE_CHECKING:
    from netmesh.store.content import ContentStore

_Stage = Annotated[bool, flag("--stage", "Stage it in the store that `up` serves.")]


@dataclass(frozen=True)
class StoreOptions(StateOptions):
    store: Annotated[
        str | None, option("--store", "DIR", "A store's directory, if not the node's own store.")
    ] = None
    inspect_target: InspectTarget = False

    def place(self, invocation: Invocation) -> Place:
        if self.store is not None and self.state_dir is not None:
            raise UsageError("give --store or --state-dir, not both")
        if self.store is not None:
            return Place(self.store, "flag")
        origin = "default" if self.state_dir is None else "flag"
        return Place(str(node_store(self.directory(invocation))), origin)

    def staging_place(self, invocation: Invocation, stage: bool) -> Place | None:
        is_named = self.store is not None or self.state_dir is not None
        return self.place(invocation) if stage or is_named else None


def send_blob(
    invocation: Invocation,
    path: Annotated[str, argument("PATH", "The file, or - for stdin.")],
    options: StoreOptions,
    stage: _Stage = False,
) -> object:
    """Print the ref of a file, and stage the file in a store if one is named.

    Whoever a store is served to can then receive the file by its ref.
    """
    place = options.staging_place(invocation, stage)
    if options.inspect_target:
        return _plan(Place(path, "stdin" if path == "-" else "argument"), place)
    from netmesh.store import content_sources

    if path == "-" and sys.stdin is None:
        raise UsageError("stdin is closed")
    with _staging_in(place) as store:
        ref = content_sources.send_blob(sys.stdin.buffer if path == "-" else path, store)
    return {
        "blob_ref": str(ref),
        **({"hash": ref.id.hex()} if len(ref.chunks) == 1 else {}),
        "size": ref.size,
        "chunks": len(ref.chunks),
        **({"staged_to": place.path} if place else {}),
    }


def send_dir(
    invocation: Invocation,
    path: Annotated[str, argument("PATH", "The directory.")],
    options: StoreOptions,
    stage: _Stage = False,
) -> object:
    """Print the ref of a directory, and stage the directory in a store if one is named."""
    place = options.staging_place(invocation, stage)
    if options.inspect_target:
        return _plan(Place(path, "argument"), place)
    from netmesh.store import content_sources

    with _staging_in(place) as store:
        ref = content_sources.send_dir(path, store)
    return {
        "remote_ref": str(ref),
        "manifest_size": ref.size,
        **({"staged_to": place.path} if place else {}),
    }


def contents(invocation: Invocation, options: StoreOptions) -> object:
    """List the files and directories that are staged in a store."""
    place = options.place(invocation)
    if options.inspect_target:
        return LocalPlan(store=place)
    with _open_existing(place, options) as store:
        listed = store.contents()
    rows = [
        {"id": ref.id.hex(), "kind": kind, "name": name, "size": size, "staged_at": staged_at}
        for ref, kind, name, size, staged_at in listed
    ]
    full = [row | {"ref": str(each.ref)} for row, each in zip(rows, listed, strict=True)]
    invocation.output.show(full, human=rows)
    return None


def remove(
    invocation: Invocation,
    content: Annotated[str, argument("REF", "Its ref, or the id that `contents` shows.")],
    options: StoreOptions,
) -> object:
    """Remove a file or directory from a store, and free the chunks that only it used."""
    place = options.place(invocation)
    if options.inspect_target:
        return LocalPlan(store=place)
    with _open_existing(place, options) as store:
        return {"removed": True, "freed_bytes": store.remove(read_ref(content, "REF"))}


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


def _plan(source: Place, store: Place | None) -> LocalPlan:
    return LocalPlan(source, store=store, details={"store": store.path} if store else {})


@contextlib.contextmanager
def _staging_in(place: Place | None) -> Iterator["ContentStore | None"]:
    from netmesh.store.content import ContentStore

    if place is None:
        yield None
        return
    with ContentStore(place.path) as store:
        yield store
    control = NodeControl(store.path.parent)
    if store.path == node_store(control.directory) and control.is_running():
        with contextlib.suppress(NetMeshError):  # It would notice by itself, a little later.
            control.ask("serve_store")


def _open_existing(place: Place, options: StoreOptions) -> "ContentStore":
    from netmesh.store.content import ContentStore

    store = ContentStore(place.path)
    if options.store is not None and not store.path.exists():
        raise UsageError(f"there is no store at {store.path}")
    return store
