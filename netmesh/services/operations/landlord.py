"""The hub's end of each lodger's stream."""

import asyncio

import msgspec

from netmesh.base.background import background
from netmesh.rpc.context import current_caller
from netmesh.rpc.errors import RpcError
from netmesh.rpc.stream import Stream
from netmesh.services.operations.hub import MAX_NODES, Hub, decode_report
from netmesh.services.operations.model import MAX_DAEMONS, Lodging, Stay
from netmesh.wire.status import Status

_PAUSE = 0.02


async def attend_lodger(hub: Hub, stream: Stream) -> None:
    node, lodgers = current_caller().node_id, hub.observed.lodgers
    if len(lodgers.get(node, ())) >= MAX_DAEMONS or (
        node not in lodgers and len(lodgers) >= MAX_NODES
    ):
        raise RpcError(Status.BACKPRESSURE, "the hub supervises too many processes")
    own = lodgers.setdefault(node, {})
    own[stream] = Lodging("a process that has just started", 0, is_out=False)
    try:
        async with background(_dispatch(hub, node, stream)):
            async for item in stream:
                own[stream] = decode_report(item, Lodging)
                hub.changes.notify()
                await asyncio.sleep(_PAUSE)
    finally:
        if not (own.pop(stream).is_out or own):
            lodgers.pop(node, None)
        hub.changes.notify()


async def _dispatch(hub: Hub, node: int, stream: Stream) -> None:
    told = None
    while True:
        changed, state = hub.desires.next, hub.desired.node(node)
        if (stay := Stay(state.commit, state.drain_by_ms is not None)) != told:
            await stream.send(msgspec.msgpack.encode(told := stay))
        await changed.wait()
