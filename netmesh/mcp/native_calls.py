"""A native tool as an MCP host sees it: its value is the structured content, and the text."""

import msgspec
from msgspec import Raw

from netmesh.base.limits import MAX_MESSAGE
from netmesh.mcp import jsonrpc, payloads
from netmesh.mcp.jsonrpc import Fields
from netmesh.rpc.errors import RpcError
from netmesh.services.catalog_index import Capability
from netmesh.services.permits import Petition, permitted

_VALUE = msgspec.json.Decoder(Raw)


async def call(
    capability: Capability, arguments: Fields, patience: float, petition: Petition | None
) -> Fields:
    """A stream is gathered into a list."""
    tool, peer, request = capability.tool, capability.peer, msgspec.json.encode(arguments)
    if tool.governed:
        request, _ = await permitted(petition, capability, request)
    if tool.streaming:
        items, size = [], 0
        async with peer.stream(tool.service) as stream:
            await stream.send(request)
            async for item in stream:
                if (size := size + len(item) + 1) > MAX_MESSAGE:
                    raise RpcError.too_large("stream", size, may_have_run=True)
                items.append(jsonrpc.decode(item, _VALUE))
        reply = msgspec.json.encode(items)
    else:
        reply = await peer.call(tool.service, request, patience=patience)
    value = jsonrpc.decode(reply, _VALUE)
    return payloads.text_result(bytes(value).decode()) | {"structuredContent": value}
