"""A node's store as others see it. Its policy never opens a replica beyond the chain's audience."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from netmesh.rpc.context import current_caller
from netmesh.services.operations.model import Holding, is_among
from netmesh.store.content import ChunkMissing, ContentStore

REPLICA = "a replica"
"""The name under which a store lists a copy that the supervisor made."""


class SharedStore(ContentStore):
    """For a `Holder`, since it reads as the current caller."""

    def __init__(self, path: Path, owner: bytes, held: Callable[[], Iterable[Holding]]) -> None:
        super().__init__(path)
        self._owner, self._held = owner, held

    def size_of(self, hash: bytes) -> int:
        self._require_open([hash])
        return super().size_of(hash)

    def read(self, hashes: Sequence[bytes]) -> bytes:
        self._require_open(hashes)
        return super().read(hashes)

    def _require_open(self, hashes: Sequence[bytes]) -> None:
        """A chunk that is closed to the caller looks like one that is not there."""
        if (entity := current_caller().entity_id) == self._owner:
            return
        if rest := self.unlisted(hashes, ignoring=REPLICA):
            chains = [
                bytes.fromhex(e.content) for e in self._held() if is_among(entity, e.audience)
            ]
            if closed := self.unlisted(rest, ignoring=REPLICA, but=chains):
                raise ChunkMissing(closed[0])
