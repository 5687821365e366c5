"""A node's authority directory. Any number of processes may use one at once.

owner-membership.json  owner-audience.key  revocation-state.json   as the Rust `net-mesh` has them
credentials.json   its subnet and channel credentials     policy.json   freshness that it demands
links.json         links that await approval, and what it has left
facts-v1/          signed revocations and control facts
genesis.json       its enrollment at a Genesis authority  genesis/      lists and evidence
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from netmesh.authority.org import Audience, GrantKind, OrgCertificate
from netmesh.base import files, paths
from netmesh.base.errors import CredentialError, SdkError
from netmesh.base.limits import MIB
from netmesh.store.documents import Document
from netmesh.store.fact_files import FactFiles
from netmesh.store.org_files import read_audience
from netmesh.store.record_file import RecordFile

_MAX_STATE = 256 * MIB


class Ownership(msgspec.Struct):
    owner_org: str
    owner_cert: str
    verification_skew_secs: int = 0


class Floor(msgspec.Struct):
    org: str
    member: str
    floor: int


class RevokedGrant(msgspec.Struct):
    org: str
    kind: Literal["capability", "dispatcher"]
    grant_id: str
    not_after: int


class RevocationState(msgspec.Struct, omit_defaults=True):
    version: Literal[1, 2]
    floors: list[Floor]
    revoked_grants: list[RevokedGrant] = []


class Held(msgspec.Struct, frozen=True):
    kind: Literal["subnet", "channel"]
    name: str
    """The scope or the channel."""
    credential: bytes
    state: Literal["active", "standby", "left"] = "active"
    """Only an active one is shown to anyone."""
    offer: bytes = b""
    """The invitation that delivered it. Empty for one that was loaded from a file."""
    standalone: bool = True
    """False if it came with the token that the device joined the mesh with."""
    renew_at: int = 0
    """Unix seconds, or 0 for never."""
    renewals: int = 0
    left_at: int = 0


class Wallet(msgspec.Struct):
    held: list[Held] = []


class Policy(msgspec.Struct):
    fresh_revocations: dict[str, int] = {}
    """Seconds, by org."""


class GenesisEnrollment(msgspec.Struct, frozen=True):
    """It holds no secret. Keys are in base64, and times in seconds."""

    url: str
    root_key: str
    audience: str
    """The authority's key in its genesis block."""
    node: bytes
    sovereign_id: str
    resource_prefix: str
    certificate: str
    renew_at: float
    poll_interval: float
    stale_after: float
    ca_sha256: str = ""
    """Of the CA file, so that a running node notices a new one."""


class Owner(NamedTuple):
    certificate: OrgCertificate
    audience: Audience | None
    skew: int


class AuthorityDir:
    def __init__(self, path: str | Path) -> None:
        self.path = root = paths.expand(path).absolute()
        self.ownership = RecordFile(root / "owner-membership.json", Ownership)
        self.audience_path = root / "owner-audience.key"
        self.state_path = root / "revocation-state.json"
        self.wallet = RecordFile(root / "credentials.json", Wallet)
        self.policy = RecordFile(root / "policy.json", Policy)
        self.genesis = RecordFile(root / "genesis.json", GenesisEnrollment)
        self._facts = root / "facts-v1"

    def stamp(self) -> object:
        return files.stamp(self.path, self._facts)

    def owner(self) -> Owner | None:
        if (ownership := self.ownership.read()) is None:
            return None
        try:
            certificate = OrgCertificate.decode(bytes.fromhex(ownership.owner_cert))
        except (ValueError, CredentialError) as error:
            raise SdkError(f"{self.ownership.path} is damaged: {error}") from None
        audience = read_audience(self.audience_path) if self.audience_path.exists() else None
        return Owner(certificate, audience, ownership.verification_skew_secs)

    def demand_freshness(self, ages: Mapping[str, int | None]) -> None:
        """Set these orgs' ages, or with None end the demand. Other orgs keep theirs."""
        with files.lock(self.policy.path):
            merged = {**(self.policy.read() or Policy()).fresh_revocations, **ages}
            self.policy.write(Policy({org: age for org, age in merged.items() if age is not None}))

    def revocation_state(self) -> RevocationState:
        try:
            with files.open_regular(self.state_path) as file:
                data = files.read_bounded(file, self.state_path, _MAX_STATE)
            text = Document(self.state_path, data, SdkError).text
            return msgspec.json.decode(text, type=RevocationState)
        except FileNotFoundError:
            return RevocationState(1, [])
        except msgspec.DecodeError as error:
            raise SdkError(f"{self.state_path} is damaged: {error}") from None

    def unsigned_revocations(
        self,
    ) -> tuple[list[tuple[bytes, bytes, int]], set[tuple[bytes, int, bytes]]]:
        """The floors and the revoked grants of `revocation-state.json`."""
        state, key = self.revocation_state(), bytes.fromhex
        try:
            return [(key(each.org), key(each.member), each.floor) for each in state.floors], {
                (key(each.org), GrantKind[each.kind.upper()], key(each.grant_id))
                for each in state.revoked_grants
            }
        except ValueError as error:
            raise SdkError(f"{self.state_path} is damaged: {error}") from None

    def fact_files(self) -> FactFiles:
        """Each one remembers what it has read."""
        return FactFiles(self._facts)
