"""The manifest of a directory, byte for byte that of the Rust `net-mesh`.

One that decodes is safe to build: each path is relative and listed once, and its parent is a
listed directory, so nothing lies beyond a symlink.
"""

import os
from collections.abc import Iterable
from typing import NamedTuple

from netmesh.base.errors import SdkError
from netmesh.base.limits import MIB
from netmesh.contracts.content_ref import CHUNK_SIZE, MAX_FILE_SIZE, Ref
from netmesh.wire import leb128

MAX_ENTRIES = 1_000_000
MAX_MANIFEST_SIZE = 256 * MIB
MAX_PATH = 4095
MAX_DEPTH = 256

_VERSION = b"\x01"
_FILE, _DIRECTORY, _SYMLINK = range(3)


class BadManifest(SdkError):
    """A manifest is malformed, unsafe or past a limit."""


class File(NamedTuple):
    path: bytes
    mode: int
    ref: Ref


class Directory(NamedTuple):
    path: bytes
    mode: int


class Symlink(NamedTuple):
    path: bytes
    target: bytes


Entry = File | Directory | Symlink


def encode(entries: Iterable[Entry]) -> bytes:
    parts = [
        leb128.sized(entry.path) + _encode_body(entry)
        for entry in sorted(entries, key=lambda entry: entry.path)
    ]
    return _VERSION + leb128.encode(len(parts)) + b"".join(parts)


def decode(data: bytes, max_size: int = MAX_FILE_SIZE) -> list[Entry]:
    """The entries, each after its parent. Gives up early on content far over `max_size`."""
    reader = leb128.Reader(data)
    try:
        if reader.take(1) != _VERSION:
            raise leb128.Malformed("it starts with an unknown version")
        entries = _decode_entries(reader, max_size)
        if not reader.at_end:
            raise leb128.Malformed("it goes on after its last entry")
    except leb128.Malformed as error:
        raise BadManifest(
            f"this is not a directory's manifest ({error}); a file is received with recv-blob"
        ) from None
    entries.sort(key=lambda entry: entry.path)
    directories, previous = {b""}, None
    for entry in entries:
        check_path(path := entry.path)
        if path == previous:
            raise _refusal(path, "is listed twice")
        if path.rpartition(b"/")[0] not in directories:
            raise _refusal(path, "is not inside a listed directory")
        if isinstance(entry, Directory):
            directories.add(path)
        elif isinstance(entry, Symlink) and not _is_target(entry.target):
            raise _refusal(path, "is a symlink with an impossible target")
        previous = path
    return entries


def check_count(count: int) -> None:
    if count > MAX_ENTRIES:
        raise BadManifest(f"a directory may have at most {MAX_ENTRIES:,} entries")


def check_size(size: int) -> None:
    if size > MAX_MANIFEST_SIZE:
        raise BadManifest(
            f"a directory's manifest may be at most {MAX_MANIFEST_SIZE // MIB} MiB; "
            "a file is received with recv-blob"
        )


def over_limit(size: str, max_size: int) -> SdkError:
    return SdkError(
        f"the content is {size} bytes, over the limit of {max_size:,}; --max-size raises it"
    )


def check_path(path: bytes) -> None:
    names = path.split(b"/", MAX_DEPTH)
    if len(path) > MAX_PATH or len(names) > MAX_DEPTH:
        raise _refusal(path, f"is longer than {MAX_PATH} bytes, or more than {MAX_DEPTH} deep")
    if b"" in names or b"." in names or b".." in names or b"\0" in path:
        raise _refusal(path, "is not a plain relative path")


def _is_target(target: bytes) -> bool:
    return 0 < len(target) <= MAX_PATH and b"\0" not in target


def _encode_body(entry: Entry) -> bytes:
    if isinstance(entry, File):
        return bytes([_FILE]) + leb128.encode(entry.mode) + leb128.sized(entry.ref.encode())
    if isinstance(entry, Directory):
        return bytes([_DIRECTORY]) + leb128.encode(entry.mode)
    return bytes([_SYMLINK]) + leb128.sized(entry.target)


def _decode_entries(reader: leb128.Reader, max_size: int) -> list[Entry]:
    """A chunk takes many times more memory than manifest, so their number is bounded here."""
    check_count(count := reader.number())
    entries, least, most = [], 0, max(max_size, MAX_FILE_SIZE)
    for _ in range(count):
        entries.append(entry := _decode_entry(reader))
        if (
            type(entry) is File
            and (least := least + (len(entry.ref.chunks) - 1) * CHUNK_SIZE) > most
        ):
            raise over_limit(f"more than {least:,}", max_size)
    return entries


def _decode_entry(reader: leb128.Reader) -> Entry:
    path, kind = reader.sized(), reader.number()
    if kind == _FILE:
        return File(path, reader.number(), Ref.decode(reader.sized()))
    if kind == _DIRECTORY:
        return Directory(path, reader.number())
    if kind == _SYMLINK:
        return Symlink(path, reader.sized())
    raise leb128.Malformed("it has an entry of an unknown kind")


def _refusal(path: bytes, problem: str) -> BadManifest:
    return BadManifest(f"the directory is refused: its entry {os.fsdecode(path[:200])!r} {problem}")
