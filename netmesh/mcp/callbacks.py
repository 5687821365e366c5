"""The consumer's end of what a provider sends back while a call runs.

A ticket is good for one call, and only from the provider that the call went to.
"""

import itertools
from typing import Protocol

import msgspec

from netmesh.mcp import jsonrpc, payloads
from netmesh.mcp.jsonrpc import Failure, Fields, JsonRpcError, Malformed
from netmesh.mcp.payloads import Note, Outcome, Request
from netmesh.rpc.access import Access
from netmesh.rpc.context import current_caller
from netmesh.rpc.errors import Refused
from netmesh.rpc.gate import Gate
from netmesh.services.catalog_index import Capability
from netmesh.wire.status import Status


class Listener(Protocol):
    """The host's side of one call."""

    def request_to(self, capability: Capability) -> Request:
        """A request that says what the host wants to hear, and what it may be asked."""

    def tell(self, note: Note) -> None: ...

    async def ask(self, capability: Capability, questions: dict[str, Note]) -> Fields: ...


class Callbacks:
    def __init__(self, gate: Gate) -> None:
        self.open: dict[int, tuple[Capability, Listener]] = {}
        self.tickets = itertools.count(1)
        gate.serve(payloads.CALLBACK_SERVICE, self._receive, access=Access.PUBLIC)

    async def _receive(self, data: bytes) -> bytes:
        try:
            callback = jsonrpc.decode(data, payloads.CALLBACK)
        except Malformed as error:
            raise Refused(Status.BAD_REQUEST, error) from None
        call = self.open.get(callback.ticket)
        if call is None or call[0].key.entity_id != current_caller().entity_id:
            raise Refused(Status.NOT_FOUND, "no such call is in progress")
        capability, listener = call
        for note in callback.events:
            listener.tell(note)
        if not callback.questions:
            return b""
        try:
            outcome = Outcome(await listener.ask(capability, callback.questions))
        except JsonRpcError as error:
            outcome = Outcome(error=Failure(error.code, error.message, error.data))
        return msgspec.json.encode(outcome)
