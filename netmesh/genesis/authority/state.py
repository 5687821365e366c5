"""An authority's state directory. It never holds the root key or an operator's private key."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from netmesh.base import files
from netmesh.base.errors import UsageError
from netmesh.base.limits import MIB
from netmesh.store.documents import FORMAT_VERSION, Document, check_version

NAME = r"\A[A-Za-z0-9][A-Za-z0-9._-]{0,63}\Z"
Name = Annotated[str, msgspec.Meta(pattern=NAME)]
Tier = Literal["read", "standard", "privileged"]


class Operator(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    tier: Tier
    public_key: str


class Manifest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    key_id: Name
    operators: dict[Name, Operator]
    has_database: bool = False
    """Set once first boot has made the database. From then on, an empty one is a lost one."""
    version: int = FORMAT_VERSION


@dataclass(frozen=True)
class State:
    path: Path

    @property
    def manifest(self) -> Path:
        return self.path / "authority.json"

    @property
    def genesis(self) -> Path:
        return self.path / "genesis.json"

    @property
    def key(self) -> Path:
        return self.path / "authority.key"

    @property
    def tls(self) -> Path:
        """The certificate made at first boot, with its key."""
        return self.path / "tls.pem"

    @property
    def ca(self) -> Path:
        return self.path / "ca.pem"

    @property
    def sqlite(self) -> Path:
        return self.path / "authority.db"

    @property
    def files(self) -> tuple[Path, ...]:
        """All but the database. The manifest comes last, since it says that the rest is there."""
        return self.genesis, self.key, self.tls, self.ca, self.manifest

    def read(self) -> Manifest:
        if not self.manifest.exists():
            raise UsageError(f"{self.path} holds no authority; check --state-dir")
        text = read_text(self.manifest)
        try:
            check_version(msgspec.json.decode(text, type=dict))
            return msgspec.json.decode(text, type=Manifest)
        except (msgspec.DecodeError, UsageError) as error:
            raise UsageError(f"{self.manifest}: {error}") from None

    def write(self, manifest: Manifest) -> None:
        files.write(self.manifest, pretty(manifest))


def write_new(contents: Mapping[Path, bytes]) -> None:
    """Write every file or none, and over nothing."""
    for path in filter(os.path.lexists, contents):
        raise UsageError(
            f"{path} is left from another authority, and nothing is written over; "
            "restore that authority, or move its files away"
        )
    written = []
    try:
        for path, data in contents.items():
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            mode = files.PRIVATE if b"private key" in data.lower() else files.PUBLIC
            files.write(path, data, mode=mode, replace=False)
            written.append(path)
    except BaseException:
        files.remove(*written)
        raise


def read_text(path: Path) -> str:
    with files.open_regular(path) as file:
        return Document(path, files.read_bounded(file, path, MIB), UsageError).text


def pretty(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value)) + b"\n"
