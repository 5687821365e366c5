"""`net-mesh netdb memories`."""

from typing import Annotated

from netmesh.base.errors import UsageError
from netmesh.cli.invocation import Invocation
from netmesh.cli.netdb_plan import ListOptions, RecordId, StoreOptions, listing, write
from netmesh.cli.options import flag, option

Tags = Annotated[list[str] | None, option("--tag", "TAG...", "The memory's tags.")]


def ls(
    invocation: Invocation,
    store: StoreOptions,
    only: ListOptions,
    tags: Annotated[
        list[str] | None, option("--tag", "TAG...", "Only those that have all of these tags.")
    ] = None,
    pinned: Annotated[bool, flag("--pinned", "Only those that are pinned.")] = False,
    unpinned: Annotated[bool, flag("--unpinned", "Only those that are not pinned.")] = False,
) -> object:
    """List memories, by id."""
    if pinned and unpinned:
        raise UsageError("--pinned and --unpinned exclude each other")
    state = pinned if pinned or unpinned else None
    after, limit = only.window()
    return listing(
        invocation,
        store,
        lambda db: db.memories.list(
            tags=tags or (), pinned=state, text=only.text, after=after, limit=limit
        ),
    )


def store(
    invocation: Invocation,
    id: RecordId,
    content: Annotated[str, option("--content", "TEXT", "What to remember.")],
    store: StoreOptions,
    tags: Tags = None,
    source: Annotated[str, option("--source", "TEXT", "Who or what it comes from.")] = "cli",
) -> object:
    """Store a memory.

    Storing under an id again replaces the content, tags and source, and keeps the pin.
    """
    return write(
        invocation,
        store,
        id,
        lambda db, id: db.memories.store(id, content, tags=tags or (), source=source),
        create=True,
    )


def retag(invocation: Invocation, id: RecordId, store: StoreOptions, tags: Tags = None) -> object:
    """Replace a memory's tags. Without --tag, remove them all."""
    return write(invocation, store, id, lambda db, id: db.memories.retag(id, tags or ()))


def pin(invocation: Invocation, id: RecordId, store: StoreOptions) -> object:
    """Pin a memory."""
    return write(invocation, store, id, lambda db, id: db.memories.pin(id))


def unpin(invocation: Invocation, id: RecordId, store: StoreOptions) -> object:
    """Unpin a memory."""
    return write(invocation, store, id, lambda db, id: db.memories.unpin(id))


def delete(invocation: Invocation, id: RecordId, store: StoreOptions) -> object:
    """Delete a memory."""
    return write(invocation, store, id, lambda db, id: db.memories.delete(id))
