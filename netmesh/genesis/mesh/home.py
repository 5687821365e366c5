"""A node's Genesis files, in its authority directory. Any number of processes may share them.

genesis.json          the enrollment                genesis/ca.pem       the authority's TLS root
genesis/lists.json    the keys, and the highest sequence of each list that was seen
genesis/evidence.db   spent decisions and evidence  genesis/runner.*     a lock for each provider
genesis/executor.key  only if the enrollment was adopted with an executor key of its own
"""

from typing import Any

import msgspec
from genesis_mesh.models.key_succession import NAKeyHistory

from netmesh.base.errors import UsageError
from netmesh.base.limits import MIB
from netmesh.crypto.identity import Identity
from netmesh.genesis import key_files
from netmesh.genesis.client import AuthorityClient
from netmesh.genesis.mesh import records
from netmesh.genesis.mesh.signer import Signer
from netmesh.store.authority_dir import AuthorityDir, GenesisEnrollment
from netmesh.store.record_file import RecordFile

TIMEOUT = 5.0
_LONGEST_LIST = 64 * MIB


class Seen(msgspec.Struct, frozen=True):
    keys: dict[str, Any]
    certificates: int = 0
    attestations: int = 0


class Home:
    def __init__(self, directory: AuthorityDir) -> None:
        self.path = directory.path / "genesis"
        self.enrollment = directory.genesis
        self.ca_file = self.path / "ca.pem"
        self.executor_file = self.path / "executor.key"
        self.seen = RecordFile(self.path / "lists.json", Seen)
        self.evidence = self.path / "evidence.db"

    def enrolled(self) -> GenesisEnrollment:
        if (enrollment := self.enrollment.read()) is None:
            state = self.path.parent.parent
            raise UsageError(f"{state} is not enrolled; see `net-mesh genesis enroll`")
        return enrollment

    def signer(self, identity: Identity) -> Signer:
        file = self.executor_file
        return Signer(identity, key_files.read_private(file) if file.exists() else None)

    def history(self) -> NAKeyHistory:
        """As last seen, for work offline."""
        seen = self.seen.read()
        return records.key_history(seen and seen.keys, self.enrolled().root_key)

    def client(self, enrollment: GenesisEnrollment) -> AuthorityClient:
        return AuthorityClient(
            enrollment.url,
            audience=enrollment.audience,
            ca_file=self.ca_file if self.ca_file.exists() else None,
            allow_http_loopback=True,
            timeout=TIMEOUT,
            max_reply_bytes=_LONGEST_LIST,
        )
