"""`net-mesh netdb snapshot` and `restore`."""

from typing import Annotated

from netmesh.base.errors import UsageError
from netmesh.cli.invocation import Invocation
from netmesh.cli.netdb_plan import StoreOptions, StorePlan
from netmesh.cli.options import flag, option
from netmesh.cli.plan import Place


def snapshot(
    invocation: Invocation,
    out: Annotated[str, option("--out", "PATH", "The file to write.")],
    store: StoreOptions,
    force: Annotated[bool, flag("--force", "Replace the file if it exists.")] = False,
    with_tasks: Annotated[
        str, option("--with-tasks", "BOOL", "true, or false to leave tasks out.")
    ] = "true",
    with_memories: Annotated[
        str,
        option("--with-memories", "BOOL", "true, or false to leave memories out."),
    ] = "true",
) -> object:
    """Write the store to one file, which the Rust net-mesh reads too."""
    plan = StorePlan.resolve(invocation, store, destination=Place(out, "flag"))
    if store.inspect_target:
        return plan
    tasks, memories = _bool(with_tasks, "--with-tasks"), _bool(with_memories, "--with-memories")
    with plan.open() as db:
        size = db.snapshot(out, tasks=tasks, memories=memories, replace=force)
    return {"path": out, "bytes": size}


def restore(
    invocation: Invocation,
    source: Annotated[str, option("--from", "PATH", "The snapshot.")],
    store: StoreOptions,
    allow_origin_zero: Annotated[
        bool, flag("--allow-origin-zero", "Restore under origin 0, which commands use by default.")
    ] = False,
    force: Annotated[
        bool, flag("--force", "Merge into a store that has records. The snapshot's ids win.")
    ] = False,
    clear: Annotated[bool, flag("--clear", "Drop every task and memory of the store.")] = False,
) -> object:
    """Load a snapshot, whole or not at all.

    It needs --allow-origin-zero, or an --origin that later commands must repeat.
    """
    plan = StorePlan.resolve(invocation, store, source=Place(source, "flag"))
    if store.inspect_target:
        return plan
    if not (plan.origin or allow_origin_zero):
        raise UsageError(
            "a snapshot does not record its origin: pass the --origin that it was made under, or "
            "--allow-origin-zero if you never set one"
        )
    with plan.open(create=True) as db:
        size = db.restore(source, merge=force, clear=clear)
    return {"path": plan.directory, "bytes_read": size}


def _bool(text: str, what: str) -> bool:
    if (word := text.strip().lower()) not in ("true", "false"):
        raise UsageError(f"{what} must be true or false, not {text!r}")
    return word == "true"
