"""One receive: checks the limits, takes up what an earlier run left, fetches the rest, commits."""

import asyncio
import contextlib
import os
from collections.abc import Callable
from dataclasses import dataclass

from netmesh.base.background import background
from netmesh.contracts import manifest
from netmesh.contracts.content_ref import Chunk, Ref
from netmesh.services.transfer.fetcher import Fetcher, Pieces, batches
from netmesh.services.transfer.offload import in_thread
from netmesh.store import disk
from netmesh.store.assembly import Assembly, refuse_folded_twins
from netmesh.store.destination import CONTENT, MANIFEST, Destination

_FLUSH_PAUSE = 0.15

Progress = Callable[[int, int], None]
"""Is given the bytes that are in place, and the total. They are equal only once, at the end."""


@dataclass(frozen=True)
class Received:
    size: int
    fetched: int
    """Bytes that came over the network in this run, a manifest's included."""
    holders: list[int]
    """The node ids of those that supplied them, the latest last."""
    files: int
    dirs: int
    symlinks: int


class Receiver:
    def __init__(
        self, fetcher: Fetcher, destination: Destination, max_size: int, progress: Progress | None
    ) -> None:
        self._fetcher = fetcher
        self._destination = destination
        self._max_size = max_size
        self._progress = progress or (lambda *_: None)
        self._writing = asyncio.Lock()

    async def receive(self, named: Ref | bytes) -> Received:
        destination, fetcher = self._destination, self._fetcher
        try:
            with destination:
                try:
                    assembly = await self._build(named)
                finally:
                    await fetcher.end()
                self._progress(assembly.size, assembly.size)
                await in_thread(destination.sync)
                destination.commit()
                await in_thread(destination.discard)
        except OSError as error:
            raise disk.told_of(destination.path, error) from None
        kinds = [type(entry) for entry in assembly.entries]
        return Received(
            assembly.size,
            fetcher.fetched,
            list(dict.fromkeys(peer.contact.node_id for peer in fetcher.suppliers)),
            *map(kinds.count, (manifest.File, manifest.Directory, manifest.Symlink)),
        )

    async def _build(self, named: Ref | bytes) -> Assembly:
        destination = self._destination
        if isinstance(named, bytes):
            named = Ref((Chunk(named, await self._fetcher.size_of(named)),))
        elif destination.has_content and not destination.is_for(named):
            await self._fetcher.size_of(named.chunks[0].hash)  # A wrong ref must cost nothing.
        await in_thread(destination.begin, named)
        resumes = destination.has_content
        with contextlib.ExitStack() as stack:
            if destination.is_tree:
                entries = await self._fetch_manifest(named, resumes)
                (root := destination.partial / os.fsdecode(CONTENT)).mkdir(exist_ok=True)
                disk.make_writable(root)  # A failed commit may have passed a mode on to it.
                assembly = await in_thread(
                    Assembly, stack.enter_context(disk.opened_directory(root)), entries
                )
            else:
                assembly = Assembly.of_file(destination.descriptor, CONTENT, named)
            if assembly.size > self._max_size:
                destination.has_content = resumes
                raise manifest.over_limit(f"{assembly.size:,}", self._max_size)
            await self._fill(assembly, resumes, self._progress)
            await in_thread(assembly.finish)
        return assembly

    async def _fetch_manifest(self, ref: Ref, resumes: bool) -> list[manifest.Entry]:
        destination = self._destination
        manifest.check_size(ref.size)
        await self._fill(Assembly.of_file(destination.descriptor, MANIFEST, ref), resumes, None)
        destination.has_content = resumes  # A manifest alone is not worth leaving behind.
        file = destination.partial / os.fsdecode(MANIFEST)
        entries = await in_thread(lambda: manifest.decode(file.read_bytes(), self._max_size))
        if destination.folds_names:
            refuse_folded_twins(entries)
        return entries

    async def _fill(self, assembly: Assembly, resumes: bool, progress: Progress | None) -> None:
        fetcher, written = self._fetcher, asyncio.Event()

        def advance(amount: int) -> None:
            fetcher.received += amount
            if progress and fetcher.received < assembly.size:
                progress(fetcher.received, assembly.size)

        async def keep(pieces: Pieces) -> None:
            amount = assembly.weight(chunk for chunk, _ in pieces)
            async with self._writing:
                self._destination.has_content = True
                await in_thread(assembly.write, pieces)
            written.set()
            advance(amount)

        async def flush() -> None:
            """So that the flush before the rename has little left to do."""
            while progress:
                await written.wait()
                await asyncio.sleep(_FLUSH_PAUSE)
                written.clear()
                await in_thread(self._destination.sync)

        if resumes:
            await in_thread(assembly.reopen)
        else:
            disk.require_room(assembly.root, assembly.size, len(assembly.entries))
        await in_thread(assembly.make_directories)
        if resumes:
            for batch in batches(list(assembly.places)):
                await in_thread(assembly.recover, batch)
            disk.require_room(assembly.root, assembly.weight(assembly.places), 0)
        fetcher.received, fetcher.total = 0, assembly.size
        advance(assembly.size - assembly.weight(assembly.places))
        async with background(flush()):
            await fetcher.fetch(list(assembly.places), keep)
