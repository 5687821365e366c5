"""Puts a record together from datagrams that arrive apart.

Nothing here is authenticated yet, so the table is small and the oldest record gives way.
"""

from netmesh.base.bounded import BoundedDict
from netmesh.wire.datagram import MAX_TRAIN

_MAX_RECORDS = 128


class _Pieces(dict[int, bytes]):
    size = 0


class Assembler:
    def __init__(self) -> None:
        self._records: BoundedDict[tuple[bytes, int], _Pieces] = BoundedDict(_MAX_RECORDS)

    def add(self, nonce: bytes, position: int, count: int, piece: bytes) -> bytes | None:
        """Store one of `count` pieces. Return the record once all of them are there."""
        key = (nonce, count)
        pieces = self._records.get(key)
        if pieces is None:
            pieces = self._records[key] = _Pieces()
        if position in pieces or pieces.size + len(piece) > MAX_TRAIN:
            return None
        pieces[position] = piece
        pieces.size += len(piece)
        if len(pieces) < count:
            return None
        del self._records[key]
        return b"".join(map(pieces.__getitem__, range(count)))
