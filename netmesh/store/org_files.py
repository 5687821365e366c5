"""An org's credentials, and delegations, as hex in JSON files; audience keys as raw bytes."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeVar

import msgspec

from netmesh.authority.bearer import MAX_SHOWN
from netmesh.authority.delegation import DelegationChain
from netmesh.authority.layout import Record
from netmesh.authority.org import (
    Audience,
    CapabilityGrant,
    DispatcherGrant,
    Floors,
    OrgCertificate,
    RevokedGrants,
    commitment,
)
from netmesh.base import files, paths
from netmesh.base.errors import CredentialError, UsageError
from netmesh.base.ids import KEY_SIZE
from netmesh.base.limits import MIB
from netmesh.base.secret_files import read_secret
from netmesh.store.documents import FORMAT_VERSION, Document, check_version

R = TypeVar("R", bound=Record | DelegationChain)

MAX_FILE = 16 * MIB

_KEYS: dict[type[Record | DelegationChain], str] = {
    DelegationChain: "delegation",
    OrgCertificate: "cert",
    DispatcherGrant: "grant",
    CapabilityGrant: "grant",
    Floors: "bundle",
    RevokedGrants: "bundle",
}
_GRANT_AUDIENCE, _OWNER_AUDIENCE = b"\x01", b"\x02"


def org_file(record: Record | DelegationChain) -> bytes:
    fields = {"version": FORMAT_VERSION, _KEYS[type(record)]: record.encode().hex()}
    return json.dumps(fields, indent=2).encode()


def read_org_file(path: str | Path, *kinds: type[R]) -> R:
    """The verified record, which must be of one of these kinds. Any fault is a UsageError."""
    path = paths.expand(path)
    with files.open_regular(path) as file:
        document = Document(path, files.read_bounded(file, path, MAX_FILE), UsageError)
    wanted = " or ".join(kind.label for kind in kinds)
    try:
        fields = msgspec.json.decode(document.text, type=dict[str, int | str])
        [(key, text)] = [each for each in fields.items() if each[0] in _KEYS.values()]
        data = bytes.fromhex("".join(str(text).split()))
    except (ValueError, msgspec.DecodeError):
        raise UsageError(f"{path} is no {wanted}, or it is damaged") from None
    with document.blame(lambda: 1):
        check_version(fields)
    faults = []
    for kind in sorted(_KEYS, key=lambda each: each not in kinds):
        try:
            record = kind.decode(data if _KEYS[kind] == key else b"")
        except CredentialError as error:
            faults.append(error)
            continue
        if not isinstance(record, kinds):
            raise UsageError(f"{path} holds the wrong kind: {kind.label}, not {wanted}")
        return record
    fault = faults[0] if len(kinds) == 1 else "it is damaged: no signature in it verifies"
    raise UsageError(f"{path}: {fault}")


def audience_file(audience: Audience) -> bytes:
    return (_OWNER_AUDIENCE if audience.is_owners else _GRANT_AUDIENCE) + b"".join(audience[1:])


def parse_audience(data: bytes, source: object) -> Audience:
    if len(data) != 1 + 3 * KEY_SIZE or data[:1] not in (_OWNER_AUDIENCE, _GRANT_AUDIENCE):
        raise UsageError(
            f"{source} is no audience file, or it is damaged; ask the org for its file"
        )
    scope, handle, key = (data[at : at + KEY_SIZE] for at in range(1, len(data), KEY_SIZE))
    return Audience(data[:1] == _OWNER_AUDIENCE, scope, handle, key)


def read_audience(path: str | Path, *, insecure_permissions: bool = False) -> Audience:
    path = paths.expand(path)
    return parse_audience(read_secret(path, insecure_permissions=insecure_permissions), path)


@dataclass(frozen=True)
class OrgCredentials:
    """What a caller acts for an org with.

    The certificate and the org's audience default to those of the node's authority directory.
    """

    dispatcher: DispatcherGrant
    certificate: OrgCertificate | None = None
    grants: tuple[CapabilityGrant, ...] = ()
    audiences: tuple[Audience, ...] = ()

    @classmethod
    def load(
        cls,
        dispatcher: str | Path,
        *,
        certificate: str | Path | None = None,
        grants: Iterable[str | Path] = (),
        audiences: Iterable[str | Path] = (),
    ) -> Self:
        return cls(
            read_org_file(dispatcher, DispatcherGrant),
            read_org_file(certificate, OrgCertificate) if certificate else None,
            tuple(read_org_file(each, CapabilityGrant) for each in grants),
            tuple(map(read_audience, audiences)),
        )

    def check(self, entity_id: bytes, certificate: OrgCertificate) -> None:
        """Raise unless they belong together, and to this entity. A provider would not say why."""
        org, dispatcher = certificate.org, self.dispatcher
        committed = {(each.grant_id, each.audience_commitment) for each in self.grants}
        faults = {
            "the certificate is for another identity": certificate.member != entity_id,
            "the dispatcher grant is for another identity": dispatcher.dispatcher != entity_id,
            "the dispatcher grant is from another org than the certificate": dispatcher.org != org,
            "a capability grant is for another org": any(g.grantee != org for g in self.grants),
            "an audience file is neither of the org nor of one of the grants": any(
                each.scope != org
                if each.is_owners
                else (each.scope, commitment(each.key)) not in committed
                for each in self.audiences
            ),
            f"at most {MAX_SHOWN} capability grants can be shown": len(self.grants) > MAX_SHOWN,
        }
        if fault := next((text for text, is_so in faults.items() if is_so), None):
            raise UsageError(fault)
