"""One migration on the wire. Its source opens one piece of content to its target, and no more."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from netmesh.base.errors import NetMeshError, SdkError
from netmesh.contracts import manifest
from netmesh.contracts import transfer as wire
from netmesh.contracts.content_ref import Chunk, Ref
from netmesh.rpc.access import Access
from netmesh.rpc.errors import Refused
from netmesh.rpc.gate import Gate
from netmesh.rpc.peer import Peer
from netmesh.rpc.switchboard import Switchboard
from netmesh.services.operations.model import Errand, Holding
from netmesh.services.operations.sharing import REPLICA
from netmesh.services.transfer.fetcher import Fetcher, Pieces
from netmesh.services.transfer.offload import in_thread
from netmesh.services.transfer.search import Search
from netmesh.store.content import ContentStore
from netmesh.transport.contact import Contact
from netmesh.wire import leb128

NAME = "netmesh.replica"
"""What a source announces, to its targets alone."""
_REF = "netmesh.transfer.ref"


def _service(migration: int, service: str) -> str:
    return f"{service}.{migration}"


@contextlib.contextmanager
def lend(gate: Gate, store: ContentStore, errand: Errand, content: bytes) -> Iterator[None]:
    def answer(service: str, request: bytes) -> bytes:
        if service == _REF:
            if found := store.find(content):
                return found.ref.encode()
        elif service == wire.PROBE:
            if store.uses(content, [request]):
                return store.size_of(request).to_bytes(4, "little")
        elif store.uses(content, hashes := msgspec.msgpack.decode(request, type=wire.Fetch).hashes):
            return store.read(hashes)
        raise SdkError("it does not have that content")

    def serve(service: str) -> None:
        async def handler(request: bytes) -> bytes:
            try:
                return await in_thread(answer, service, request)
            except (NetMeshError, OSError, msgspec.DecodeError) as error:
                raise Refused(wire.NOT_HELD, error) from None

        gate.serve(name := _service(errand.migration, service), handler, access=access)
        served.callback(gate.withdraw, name)

    access = Access.allow(errand.peer)
    with contextlib.ExitStack() as served:
        for service in (_REF, wire.PROBE, wire.FETCH):
            serve(service)
        yield


class Lender(Peer):
    """A source, which looks to a `Fetcher` like any holder."""

    def __init__(self, switchboard: Switchboard, contact: Contact, migration: int) -> None:
        super().__init__(switchboard, contact)
        self._migration = migration

    async def call(self, service: str, request: bytes = b"", **options: Any) -> bytes:
        return await super().call(_service(self._migration, service), request, **options)


async def borrow(
    lender: Lender, store: ContentStore, holding: Holding, progress: Callable[[int], None]
) -> None:
    """Copy the content into the store, whole or not at all. That mends a damaged copy."""
    try:
        ref = Ref.decode(await lender.call(_REF))
    except leb128.Malformed as error:
        raise SdkError(f"the source's ref is malformed: {error}") from None
    if ref.id.hex() != holding.content:
        raise SdkError("the source offers other content")
    fetcher = Fetcher(Search([lender], None), ref.id, concurrency=1)
    listing: dict[Chunk, bytes] | None = {} if holding.kind == "dir" else None

    def put(pieces: Pieces) -> None:
        for chunk, view in pieces:
            staging.put(chunk.hash, data := bytes(view))
            if listing is not None:
                listing[chunk] = data

    async def keep(pieces: Pieces) -> None:
        await in_thread(put, pieces)
        progress(fetcher.fetched)

    with store.staging() as staging:
        if listing is not None:
            manifest.check_size(ref.size)
        await fetcher.fetch(dict.fromkeys(ref.chunks), keep)
        if listing is not None:
            entries = await in_thread(manifest.decode, b"".join(listing[c] for c in ref.chunks))
            listing = None
            files = (entry for entry in entries if isinstance(entry, manifest.File))
            await fetcher.fetch(dict.fromkeys(c for file in files for c in file.ref.chunks), keep)
        found = await in_thread(store.find, ref.id)  # What its owner has staged stays the owner's.
        name = found.name if found else REPLICA
        await in_thread(staging.finish, ref, holding.kind, name, holding.size)
