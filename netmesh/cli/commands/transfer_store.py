"""`net-mesh transfer send-blob`, `send-dir`, `contents` and `rm`: a store's commands."""

import contextlib
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from netmesh.base.errors import NetMeshError, UsageError
from netmesh.cli.invocation import Invocation
from netmesh.cli.options import InspectTarget, argument, flag, option
from netmesh.cli.plan import LocalPlan, Place, Plan
from netmesh.cli.service_options import StateOptions
from netmesh.cli.transfer_options import node_store, read_ref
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
        return _SendPlan(Place(path, "stdin" if path == "-" else "argument"), place)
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
        return _SendPlan(Place(path, "argument"), place)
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


@dataclass(frozen=True)
class _SendPlan(Plan):
    source: Place
    store: Place | None

    def report(self, invocation: Invocation) -> dict[str, object]:
        details = {"store": self.store.path} if self.store else {}
        report: dict[str, Any] = LocalPlan(self.source, None, self.store, details=details).report(
            invocation
        )
        report["provenance"].setdefault("store", "unused")
        return report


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
        raise UsageError(
            f"there is no store at {store.path}; check the path, or --stage something first"
        )
    return store
