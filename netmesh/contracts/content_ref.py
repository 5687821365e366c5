"""References to content, byte for byte those of the Rust `net-mesh`. See docs/transfer.md.

A ref lists the BLAKE3 hash of each chunk, so whoever has it can check a chunk from any holder.
"""

import re
from typing import NamedTuple, Self

from blake3 import blake3

from netmesh.base.errors import UsageError
from netmesh.base.limits import MIB
from netmesh.wire import leb128

CHUNK_SIZE = 4 * MIB
HASH_SIZE = 32
MAX_FILE_SIZE = 2**40
MAX_REF_TEXT = 24 * MIB
"""Holds the ref of the largest file, even wrapped."""
BLOB_URI = b"mesh://transfer"

_MAGIC = b"\xb0\xb1\xb2\xb3"
_SINGLE, _CHUNKED = _MAGIC + b"\x01", _MAGIC + b"\x02\x01"
_SIZE_AT = len(_SINGLE) + HASH_SIZE
_URI_AT = _SIZE_AT + 8
_REPLICATED = b"\x00"


class Chunk(NamedTuple):
    hash: bytes
    size: int


class Ref(NamedTuple):
    """`str(ref)` is its hex, which `Ref.parse` reads."""

    chunks: tuple[Chunk, ...]
    uri: bytes = BLOB_URI

    @property
    def size(self) -> int:
        return sum(chunk.size for chunk in self.chunks)

    @property
    def id(self) -> bytes:
        """A short name: the hash of the only chunk, or else of the ref."""
        return self.chunks[0].hash if len(self.chunks) == 1 else digest(self.encode())

    def __str__(self) -> str:
        return self.encode().hex()

    def encode(self) -> bytes:
        if len(self.chunks) == 1:
            [only] = self.chunks
            return _SINGLE + only.hash + only.size.to_bytes(8, "little") + self.uri
        listed = bytearray()  # A join would hold an object for each chunk.
        for chunk in self.chunks:
            listed += chunk.hash + leb128.encode(chunk.size)
        count, total = leb128.encode(len(self.chunks)), leb128.encode(self.size)
        return _CHUNKED + leb128.sized(self.uri) + _REPLICATED + count + listed + total

    @classmethod
    def decode(cls, data: bytes) -> Self:
        """Raises `leb128.Malformed`."""
        if data.startswith(_SINGLE) and len(data) >= _URI_AT:
            size = int.from_bytes(data[_SIZE_AT:_URI_AT], "little")
            if size > CHUNK_SIZE:
                raise leb128.Malformed("it has a chunk of more than 4 MiB")
            return cls((Chunk(data[len(_SINGLE) : _SIZE_AT], size),), data[_URI_AT:])
        reader = leb128.Reader(data)
        if reader.take(len(_CHUNKED)) != _CHUNKED:
            raise leb128.Malformed("it is cut short, or of an unknown kind")
        uri = reader.sized()
        if reader.take(1) != _REPLICATED:
            raise leb128.Malformed("it is erasure-coded, which is not supported")
        count = reader.number()
        if not 0 < count <= MAX_FILE_SIZE // CHUNK_SIZE:
            raise leb128.Malformed("it has no chunks, or more than the 1 TiB that a file may have")
        ref = cls(tuple(_decode_chunk(reader) for _ in range(count)), uri)
        *full, last = ref.chunks
        if any(chunk.size != CHUNK_SIZE for chunk in full) or not 0 < last.size <= CHUNK_SIZE:
            raise leb128.Malformed("its chunks are not 4 MiB each")
        if reader.number() != ref.size or not reader.at_end:
            raise leb128.Malformed("its size is not that of its chunks")
        return ref

    @classmethod
    def parse(cls, text: str, what: str = "the ref") -> Self:
        return cls._from_user(_parse_hex(text, what), what)

    @classmethod
    def _from_user(cls, data: bytes, what: str) -> Self:
        try:
            return cls.decode(data)
        except leb128.Malformed as error:
            raise UsageError(f"{what} is not a content ref: {error}") from None


def parse_ref_or_hash(text: str, what: str = "the ref") -> Ref | bytes:
    """A bare hash names content of one chunk, whose size only a holder knows."""
    data = _parse_hex(text, what)
    return data if len(data) == HASH_SIZE else Ref._from_user(data, what)


def digest(data: bytes | memoryview) -> bytes:
    return blake3(data).digest()


def _decode_chunk(reader: leb128.Reader) -> Chunk:
    hash, size = reader.take(HASH_SIZE), reader.number()
    return Chunk(hash, CHUNK_SIZE if size == CHUNK_SIZE else size)  # One object serves them all.


def _parse_hex(text: str, what: str) -> bytes:
    digits = "".join(text.lstrip("\ufeff").split()).removeprefix("0x").removeprefix("0X")
    if len(digits) % 2 or not re.fullmatch(r"[0-9a-fA-F]+", digits):
        raise UsageError(f"{what} must be the hex that send-blob or send-dir prints, in full")
    return bytes.fromhex(digits)
