"""What the commands that sign share: their options, their plan, and the guard on their output."""

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from netmesh.base import files, paths, secret_files
from netmesh.base.errors import UsageError
from netmesh.cli.authority_keys import load_org_key, load_subnet_key, require_root
from netmesh.cli.invocation import Invocation
from netmesh.cli.options import (
    InsecurePermissions,
    InspectTarget,
    OptionGroup,
    flag,
    option,
    refused,
)
from netmesh.cli.plan import NAMED_AT_RUNTIME, LocalPlan, Place, Signer
from netmesh.cli.values import parse_unsigned
from netmesh.crypto.identity import Identity
from netmesh.store.identity_file import IdentityFile
from netmesh.store.root_key_file import KeyKind, save_key

WEEK = "604800"
_HEADROOM = 60
"""Seconds by which a subnet credential starts early, for verifiers whose clocks are behind."""

Out = Annotated[str, option("--out", "PATH", "Where to write it.")]
Force = Annotated[bool, flag("--force", "Replace an existing file, unless it is an input or key.")]
Life = Annotated[str, option("--ttl-secs", "SECONDS", "How long it is valid.")]
Generation = Annotated[str, option("--generation", "N", "A floor above this revokes it.")]
Scope = Annotated[str, option("--scope", "SCOPE", "`global`, or up to four levels, such as 3.7.")]
Epoch = Annotated[str, option("--topology-epoch", "N", "The version of the subnets' layout.")]
Subject = Annotated[str, option("--subject", "ENTITY", "The node's entity id, as 64 hex digits.")]
WindowsAcl = Annotated[bool, refused("--accept-windows-dacl", "keys are written with mode 0600")]


@dataclass(frozen=True)
class FilesPlan(LocalPlan):
    origins: Mapping[str, str] = field(default_factory=dict)
    """Of the command's own keys."""

    def report(self, invocation: Invocation) -> dict[str, Any]:
        report: dict[str, Any] = super().report(invocation)
        return report | {
            "provenance": dict(sorted({**report["provenance"], **self.origins}.items()))
        }


@dataclass(frozen=True)
class OutputOptions(OptionGroup):
    out: Out
    force: Force = False
    inspect_target: InspectTarget = False

    def plan(self, key_path: str, key: Identity, **further: str | None) -> FilesPlan:
        named = {name: path for name, path in further.items() if path is not None}
        return FilesPlan(
            Place(key_path, "flag"),
            Place(self.out, "flag"),
            signer=Signer("configured", "flag", key.entity_id),
            details=named,
            origins=dict.fromkeys(named, "flag"),
        )

    def write(self, data: bytes, *inputs: str) -> dict[str, object]:
        write_signed(self.out, data, *inputs, force=self.force)
        return {"path": self.out}


@dataclass(frozen=True)
class OrgKeyOptions(OptionGroup):
    org_key: Annotated[str, option("--org-key", "PATH", "The org's root key file.")]
    insecure_permissions: InsecurePermissions = False

    def load(self) -> Identity:
        return load_org_key(self.org_key, self.insecure_permissions)


@dataclass(frozen=True)
class RootKeyOptions(OptionGroup):
    root_key: Annotated[str, option("--root-key", "PATH", "The subnet authority's key file.")]
    authority: Annotated[str, option("--authority", "HEX", "That key's entity id.")]
    insecure_permissions: InsecurePermissions = False

    def load(self, *, inspecting: bool = False) -> Identity:
        key = load_subnet_key(self.root_key, self.insecure_permissions)
        if not inspecting:
            require_root(key, self.root_key, self.authority, "--authority")
        return key


@dataclass(frozen=True)
class WindowOptions(OptionGroup):
    not_before: Annotated[
        str | None,
        option("--not-before", "SECONDS", "When it starts, in Unix time. Default: a minute ago."),
    ] = None
    ttl_secs: Life = WEEK

    def times(self) -> dict[str, Any]:
        if self.not_before is not None:
            return window(self.ttl_secs, parse_unsigned(self.not_before, "--not-before"))
        times = window(self.ttl_secs, int(time.time()) - _HEADROOM)
        if times["not_after"] <= time.time():
            raise UsageError(
                f"--ttl-secs counts from {_HEADROOM} s ago, so this would have expired already; "
                "give a longer life, or --not-before"
            )
        return times


@dataclass(frozen=True)
class KeygenOptions(OptionGroup):
    out: Annotated[
        str | None, option("--out", "PATH", "Where to write it. Default: beside the config file.")
    ] = None
    note: Annotated[str | None, option("--note", "TEXT", "A note to keep in the file.")] = None
    force: Annotated[
        bool, flag("--force", "Replace an existing file, unless it holds another kind of key.")
    ] = False
    accept_windows_dacl: WindowsAcl = False
    inspect_target: InspectTarget = False

    def generate(self, kind: KeyKind, noun: str) -> object:
        def default(name: str) -> str:
            return str(paths.config_file().with_name(f"{noun}s") / f"{noun}-{name}.toml")

        if self.inspect_target:
            name = kind.public_field.removesuffix("_hex").replace("_", "-")
            pattern = {"destination_pattern": default(f"<generated-{name}-prefix>")}
            return LocalPlan(
                destination=NAMED_AT_RUNTIME if self.out is None else Place(self.out, "flag"),
                signer=Signer("unavailable", "runtime", reason="execution generates the key"),
                details=pattern if self.out is None else {},
            )
        file = IdentityFile.generate(self.note)
        public = file.identity.entity_id.hex()
        path = default(public[:16]) if self.out is None else self.out
        try:
            save_key(paths.expand(path), kind, file, replace=self.force)
        except FileExistsError:
            raise UsageError(f"{path} already exists; --force replaces it") from None
        note = {} if file.note is None else {"note": file.note}
        return {"path": path, kind.public_field: public, "created_at": file.created_at, **note}


def window(life: str, start: int | None = None) -> dict[str, Any]:
    start = int(time.time()) if start is None else start
    if not (seconds := parse_unsigned(life, "--ttl-secs")):
        raise UsageError("--ttl-secs must be at least 1")
    return {"not_before": start, "not_after": start + seconds}


def nonce() -> int:
    return int.from_bytes(os.urandom(8))


def parse_floor(text: str) -> int:
    if not (floor := parse_unsigned(text, "--minimum-generation", bits=32)):
        raise UsageError("--minimum-generation 0 revokes nothing: N revokes what is below N")
    return floor


def free_path(out: str, *others: str, force: bool | None = None) -> Path:
    """The place for an output. `force` is None for a command that never replaces a file."""
    path = paths.expand(out)
    for other in map(paths.expand, others):
        is_linked = path.exists() and other.exists() and path.samefile(other)
        if is_linked or os.path.realpath(path) == os.path.realpath(other):
            raise UsageError(f"the output {out} would overwrite {other}, which this command uses")
    if os.path.lexists(path):
        if not force:
            remedy = "choose another path" if force is None else "--force replaces it"
            raise UsageError(f"{out} already exists; {remedy}")
        secret_files.refuse_if_key(path)
    return path


def write_signed(out: str, data: bytes, *inputs: str, force: bool | None = None) -> None:
    files.write(free_path(out, *inputs, force=force), data, mode=files.PUBLIC, replace=bool(force))
