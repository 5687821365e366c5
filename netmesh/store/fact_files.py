"""Signed facts on disk. Any number of processes may read and write them at once.

A file is named by the digest of its bytes, and holds one fact or a pack of revocations. Signatures
are verified before a fact is stored, so on reading the digest is enough to find damage.
"""

import os
from collections.abc import Container, Iterable, Iterator
from pathlib import Path

import msgspec

from netmesh.authority.facts import Fact, decode_fact, fact_id, is_revocation
from netmesh.base import files
from netmesh.base.errors import CredentialError, SdkError
from netmesh.base.limits import KIB

_PACK = b"P"
_SMALL = 8 * KIB
_MOST_SMALL_FILES = 64


class FactFiles:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._seen: set[str] = set()
        self._small: dict[str, list[bytes]] = {}
        """The small files of revocations, which are merged once there are many."""

    def read_new(self, known: Container[bytes] = ()) -> Iterator[tuple[Fact, bytes]]:
        """Each fact of the files not yet read, unless its id is `known`.

        A damaged file may hide a revocation. It raises SdkError, after all the sound ones.
        """
        tried, damage = set(self._seen), None
        # A listing can miss both a pack and the files that it replaces. The next one cannot.
        while names := self._names() - tried:
            tried |= names
            for name in names:
                try:
                    yield from self._read(name, known)
                except FileNotFoundError:
                    continue
                except (OSError, CredentialError, msgspec.DecodeError) as error:
                    damage = f"{self._path / name}: {error}; delete it to have it fetched again"
        if damage:
            raise SdkError(damage)

    def keep(self, facts: Iterable[bytes]) -> None:
        """Store verified facts durably."""
        packed = []
        for data in facts:
            if _is_packable(data):
                packed.append(data)
            else:
                self._write([data])
        merged = list(self._small) if len(self._small) >= _MOST_SMALL_FILES else []
        if packed := packed + [data for name in merged for data in self._small[name]]:
            pack = self._write(sorted(set(packed)))
            for name in set(merged) - {pack}:
                self._remove(name)

    def drop(self, name: bytes) -> None:
        """Remove a fact that a later one has replaced. No revocation is."""
        self._remove(name.hex())

    def _names(self) -> set[str]:
        listed = os.listdir(self._path) if self._path.is_dir() else ()  # noqa: PTH208
        names = {name for name in listed if name.isalnum() and not name.strip("0123456789abcdef")}
        self._seen &= names
        self._small = {name: facts for name, facts in self._small.items() if name in names}
        return names

    def _read(self, name: str, known: Container[bytes]) -> Iterator[tuple[Fact, bytes]]:
        content = (self._path / name).read_bytes()
        if fact_id(content).hex() != name:
            raise CredentialError("the file is damaged")
        is_pack = content.startswith(_PACK)
        facts = msgspec.msgpack.decode(content[1:], type=list[bytes]) if is_pack else [content]
        for data in facts:
            if fact_id(data) not in known:
                yield decode_fact(data, was_verified=True), data
        self._note(name, content, facts)

    def _write(self, facts: list[bytes]) -> str:
        content = _PACK + msgspec.msgpack.encode(facts) if facts[1:] else facts[0]
        self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
        files.write(self._path / (name := fact_id(content).hex()), content)
        self._note(name, content, facts)
        return name

    def _note(self, name: str, content: bytes, facts: list[bytes]) -> None:
        self._seen.add(name)
        if len(content) < _SMALL and all(map(_is_packable, facts)):
            self._small[name] = facts

    def _remove(self, name: str) -> None:
        (self._path / name).unlink(missing_ok=True)
        self._seen.discard(name)
        self._small.pop(name, None)


def _is_packable(data: bytes) -> bool:
    return len(data) < _SMALL and is_revocation(data)
