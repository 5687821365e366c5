"""`net-mesh transfer ls`, `status` and `cancel`: the transfers that a holder is serving."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from netmesh.base import ids
from netmesh.base.errors import SdkError
from netmesh.cli.invocation import Invocation
from netmesh.cli.joined import plan_joined
from netmesh.cli.options import OptionGroup, RefusedNode, TargetOptions, argument, option
from netmesh.cli.target import plan_client

if TYPE_CHECKING:
    from netmesh.cli.runner import Session
    from netmesh.rpc.peer import Peer

_TransferId = Annotated[str, argument("TRANSFER_ID", "An id that `transfer ls` shows.")]


@dataclass(frozen=True)
class HolderOptions(OptionGroup):
    holder: Annotated[
        str | None,
        option("--from", "ID", "The holder to ask. Default: the peer, or this member itself."),
    ] = None
    node: RefusedNode = None


def list_transfers(invocation: Invocation, options: HolderOptions, target: TargetOptions) -> object:
    """List the transfers that a holder is serving. Its owner sees all, and others their own."""

    async def ask(holders: "list[Peer]") -> object:
        rows = await _rows(holders)
        return {"transfer_count": len(rows), "transfers": rows}

    return _run(invocation, options, target, ask)


def status(
    invocation: Invocation, transfer_id: _TransferId, options: HolderOptions, target: TargetOptions
) -> object:
    """Show one transfer. If the holder has none of that id, `found` is false."""
    wanted = _parse_id(transfer_id, target)

    async def ask(holders: "list[Peer]") -> object:
        row = next((row for row in await _rows(holders) if row["transfer_id"] == wanted), None)
        return {"transfer_id": wanted, "found": bool(row), **({"transfer": row} if row else {})}

    return _run(invocation, options, target, ask)


def cancel(
    invocation: Invocation, transfer_id: _TransferId, options: HolderOptions, target: TargetOptions
) -> object:
    """Stop a transfer. Its receiver exits with an error and keeps what has arrived."""
    wanted = _parse_id(transfer_id, target)

    async def ask(holders: "list[Peer]") -> object:
        from netmesh.services.transfer.admin import cancel_transfer

        outcomes = [await cancel_transfer(holder, wanted) for holder in holders]
        return {"transfer_id": wanted, "cancelled": any(outcomes)}

    return _run(invocation, options, target, ask)


def _parse_id(text: str, target: TargetOptions) -> int:
    """An inspection is of the target alone."""
    return 0 if target.inspect_target else ids.parse_id(text, "TRANSFER_ID")


async def _rows(holders: "list[Peer]") -> list[dict[str, object]]:
    import msgspec

    from netmesh.services.transfer import admin

    return [msgspec.to_builtins(t) for peer in holders for t in await admin.list_transfers(peer)]


def _run(
    invocation: Invocation,
    options: HolderOptions,
    target: TargetOptions,
    ask: "Callable[[list[Peer]], Awaitable[object]]",
) -> object:
    node_id = None if options.holder is None else ids.parse_id(options.holder, "--from")
    plan = plan_joined(invocation, target) or plan_client(invocation, target)
    if target.inspect_target:
        return plan
    from netmesh.cli.runner import run

    async def body(session: "Session") -> object:
        return await ask(await _holders(session, node_id))

    return run(invocation, plan, body)


async def _holders(session: "Session", node_id: int | None) -> "list[Peer]":
    """An identity may serve several stores, each at an endpoint of its own."""
    from netmesh.services.transfer.search import Search

    mesh, peer = session.mesh, session.peer
    if peer and node_id in (None, peer.contact.node_id):
        return [peer]
    discovery = mesh.attach(peer) if peer else mesh.discovery
    assert discovery
    await discovery.settle()
    node_id = mesh.identity.node_id if node_id is None else node_id
    if holders := Search((), discovery, node_id).candidates():
        return holders
    discovery.require_directory()
    raise SdkError(
        f"the node {ids.format_id(node_id)} serves no store to this identity; "
        "start `up` or `transfer serve` there, or name another holder with --from"
    )
