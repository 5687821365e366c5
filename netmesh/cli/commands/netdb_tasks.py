"""`net-mesh netdb tasks`."""

from typing import Annotated

from netmesh.cli.invocation import Invocation
from netmesh.cli.netdb_plan import ListOptions, RecordId, StoreOptions, listing, write
from netmesh.cli.options import flag, option

Title = Annotated[str, option("--title", "TEXT", "What is to be done.")]


def ls(
    invocation: Invocation,
    store: StoreOptions,
    only: ListOptions,
    status: Annotated[
        str | None, option("--status", "STATUS", "Only those that are pending, or completed.")
    ] = None,
) -> object:
    """List tasks, by id."""
    after, limit = only.window()
    return listing(
        invocation,
        store,
        lambda db: db.tasks.list(status=status, text=only.text, after=after, limit=limit),
    )


def create(
    invocation: Invocation,
    id: RecordId,
    title: Title,
    store: StoreOptions,
    force: Annotated[bool, flag("--force", "Replace the task that has this id, if any.")] = False,
) -> object:
    """Add a pending task."""
    return write(
        invocation, store, id, lambda db, id: db.tasks.create(id, title, replace=force), create=True
    )


def rename(invocation: Invocation, id: RecordId, title: Title, store: StoreOptions) -> object:
    """Change a task's title."""
    return write(invocation, store, id, lambda db, id: db.tasks.rename(id, title))


def complete(invocation: Invocation, id: RecordId, store: StoreOptions) -> object:
    """Mark a task as completed."""
    return write(invocation, store, id, lambda db, id: db.tasks.complete(id))


def delete(invocation: Invocation, id: RecordId, store: StoreOptions) -> object:
    """Delete a task."""
    return write(invocation, store, id, lambda db, id: db.tasks.delete(id))
