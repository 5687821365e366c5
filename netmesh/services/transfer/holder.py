"""Serves a content store through the gate, and keeps the table of transfers in progress.

Each fetch says which transfer it belongs to, so a transfer outlives its connections. The receiver
verifies chunks, and the holder does not.
"""

import asyncio
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import msgspec

from netmesh.base.bounded import BoundedDict
from netmesh.base.errors import UsageError
from netmesh.base.limits import KIB
from netmesh.contracts import transfer as wire
from netmesh.contracts.transfer import Fetch, Transfer
from netmesh.rpc.access import Access, Caller
from netmesh.rpc.context import current_caller
from netmesh.rpc.errors import Refused, RpcError
from netmesh.rpc.gate import Gate
from netmesh.services.transfer.offload import in_thread
from netmesh.store.content import ChunkMissing, ContentStore
from netmesh.wire.status import Status

T = TypeVar("T")
R = TypeVar("R")

MAX_TRANSFERS = 4096
FORGOTTEN_AFTER = 60.0
"""Seconds without a fetch after which a transfer is not listed."""
_MAX_REQUEST = 64 * KIB


@dataclass
class _Row:
    transfer: Transfer
    entity_id: bytes
    seen_at: float


class Holder:
    def __init__(self, gate: Gate, store: ContentStore, access: Access) -> None:
        self._gate = gate
        self._store = store
        self._clock = asyncio.get_running_loop().time
        self._rows: BoundedDict[int, _Row] = BoundedDict(MAX_TRANSFERS)
        self._cancelled: BoundedDict[int, None] = BoundedDict(MAX_TRANSFERS)
        self._reading: Counter[Caller] = Counter()
        self._handlers = {
            wire.PROBE: self._probe,
            wire.FETCH: self._fetch,
            wire.LIST: self._list,
            wire.CANCEL: self._cancel,
        }
        for name, handler in self._handlers.items():
            gate.serve(name, handler, access=access)

    def close(self) -> None:
        for name in self._handlers:
            self._gate.withdraw(name)

    def transfers(self) -> list[Transfer]:
        since = self._clock() - FORGOTTEN_AFTER
        return [row.transfer for row in self._rows.values() if row.seen_at > since]

    def cancel(self, transfer_id: int) -> bool:
        """Make its receiver stop. False if there is no such transfer."""
        row = self._rows.pop(transfer_id, None)
        if row:
            self._cancelled[transfer_id] = None
        return row is not None and row.seen_at > self._clock() - FORGOTTEN_AFTER

    async def _probe(self, hash: bytes) -> bytes:
        return (await self._read(self._store.size_of, hash[:KIB])).to_bytes(4, "little")

    async def _fetch(self, request: bytes) -> bytes:
        fetch, caller = _decode(request, Fetch), current_caller()
        number = fetch.transfer_id
        if number in self._cancelled:
            raise RpcError(wire.CANCELLED, "the transfer was cancelled")
        if (row := self._rows.get(number)) and row.entity_id != caller.entity_id:
            raise Refused(Status.BAD_REQUEST, "this transfer id is another receiver's")
        if not fetch.hashes:
            self._rows.pop(number, None)
            return b""
        transfer = Transfer(
            number, caller.node_id, fetch.content.hex(), fetch.received, fetch.total
        )
        self._rows[number] = _Row(transfer, caller.entity_id, self._clock())
        return await self._read(self._store.read, fetch.hashes)

    async def _read(self, read: Callable[[T], R], wanted: T) -> R:
        caller = current_caller()
        if self._reading[caller] >= wire.MAX_CONCURRENCY:
            raise Refused(Status.BACKPRESSURE, "the holder is busy with this caller's other reads")
        self._reading[caller] += 1
        try:
            return await in_thread(read, wanted)
        except ChunkMissing as error:
            raise Refused(wire.NOT_HELD, error) from None
        except UsageError as error:
            raise Refused(Status.BAD_REQUEST, error) from None
        finally:
            self._reading[caller] -= 1
            if not self._reading[caller]:
                del self._reading[caller]

    async def _list(self, _: bytes) -> bytes:
        shown = [each for each in self.transfers() if self._is_callers(each.transfer_id)]
        return msgspec.msgpack.encode(shown)

    async def _cancel(self, request: bytes) -> bytes:
        number = _decode(request, int)
        return msgspec.msgpack.encode(self._is_callers(number) and self.cancel(number))

    def _is_callers(self, transfer_id: int) -> bool:
        """The holder's own identity has a say in every transfer, and a receiver in its own."""
        row, caller = self._rows.get(transfer_id), current_caller()
        owners = (self._gate.owner, row.entity_id) if row else ()
        return any(Access.OWNER.admits(caller, owner) for owner in owners)


def _decode(request: bytes, kind: type[T]) -> T:
    try:
        return msgspec.msgpack.decode(request[:_MAX_REQUEST], type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise Refused(Status.BAD_REQUEST, "the request is malformed or too large") from None
