"""A node's state directory. Any number of processes may use one at once.

node/identity.toml    the node's key        node/psk, node/issuer.toml    an operator's keys
join/membership.json  its `Standing`        ledger/                       an operator's ledger
removals.json  names.json  providers.json   endpoints/                    ports, and their locks
node/enrollment.json  where an operator's issuer key and ledger are, if not here
authority/            credentials of orgs, subnets and channels, and revocations
operations/           what this node was last told to be; on an operator, the audit log
servers/              a lock and a keyed digest for each MCP server that is running
"""

import contextlib
import errno
import hashlib
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from netmesh.authority.invitation import Door, Grant
from netmesh.base import files, paths
from netmesh.base.errors import NotAMember, UsageError
from netmesh.contracts.announcement import Entry
from netmesh.crypto.identity import Identity
from netmesh.store.authority_dir import AuthorityDir
from netmesh.store.identity_file import IdentityFile, load_identity
from netmesh.store.name_bindings import NameBindings
from netmesh.store.record_file import RecordFile


class Standing(msgspec.Struct, frozen=True):
    state: Literal["operator", "joined", "pending", "left", "removed"]
    grant: Grant | None = None
    offer: bytes = b""
    """The invitation that was used."""
    addresses: tuple[str, ...] = ()
    """Addresses of the operator that the invitation had and the grant has not."""
    since: int = 0
    identity: str | None = None
    """The key file, if it is not the directory's own."""

    @property
    def door(self) -> Door:
        assert self.grant
        known = dict.fromkeys((*self.addresses, *self.grant.door.addresses))
        return msgspec.structs.replace(self.grant.door, addresses=tuple(known))


class SavedRemovals(msgspec.Struct):
    signed: bytes


class SavedProviders(msgspec.Struct):
    issuer: bytes
    entries: list[Entry]


class SavedPort(msgspec.Struct):
    port: int


class SavedEnrollment(msgspec.Struct):
    """None stands for the directory's own, so that the directory can be moved."""

    issuer: str | None = None
    ledger: str | None = None


class Slot(NamedTuple):
    """A lasting endpoint: the same name and port at each start."""

    endpoint: bytes
    port: RecordFile[SavedPort]


class StateDir:
    def __init__(self, path: str | Path) -> None:
        self.path = root = paths.expand(path).absolute()
        self.identity_path = root / "node" / "identity.toml"
        self.issuer_path = root / "node" / "issuer.toml"
        self.psk_path = root / "node" / "psk"
        self.ledger_path = root / "ledger"
        self.audit_path = root / "operations" / "audit.sqlite3"
        self.orders_path = root / "operations" / "orders.json"
        self.lodging_path = root / "operations" / "lodging.json"
        self.enrollment = RecordFile(root / "node" / "enrollment.json", SavedEnrollment)
        self.standing = RecordFile(root / "join" / "membership.json", Standing, secret=True)
        self.removals = RecordFile(root / "removals.json", SavedRemovals)
        self.providers = RecordFile(root / "providers.json", SavedProviders)
        self.authority = AuthorityDir(root / "authority")
        self.names = NameBindings(root / "names.json")

    def make(self) -> None:
        self.path.mkdir(0o700, parents=True, exist_ok=True)

    def identity(self, standing: Standing | None = None) -> Identity:
        return load_identity(
            standing.identity or self.identity_path if standing else self.identity_path
        )

    def own_key(self) -> Identity | None:
        """None if no node has ever run or joined here."""
        standing = self.standing.read()
        return self.identity(standing) if standing or self.identity_path.exists() else None

    def member(self) -> Standing:
        """The standing of a member or an operator, or an error that says what to do."""
        standing = self.standing.read()
        if standing and standing.grant:
            return standing
        if standing and standing.state == "removed":
            raise NotAMember(
                f"the operator has removed {self.path} from the mesh; to return, join with a new "
                "invitation and an empty state directory"
            )
        advice = {
            "pending": "is waiting for approval; once it is given, run `net-mesh join` again",
            "left": "has left its mesh; `net-mesh join --rejoin` returns to one",
            "new": "has joined no mesh; run `net-mesh join`, or start one with `up --enroll`",
        }
        raise UsageError(
            f"{self.path} {advice.get(standing.state if standing else '', advice['new'])}"
        )

    def change_standing(
        self, change: Callable[[Standing | None], Standing | None]
    ) -> Standing | None:
        """Read, change and write under a lock, so that a renewal cannot undo a `leave`."""
        self.make()
        with files.lock(self.standing.path):
            old = self.standing.read()
            new = change(old)
            if new is not None and new != old:
                self.standing.write(new)
            return new

    @contextlib.contextmanager
    def slot(self, label: str) -> Iterator[Slot]:
        """Hold the first endpoint of this label that no other process holds."""
        with contextlib.ExitStack() as held:
            for number in count(1):
                path = self.path / "endpoints" / f"{label}.{number}.json"
                try:
                    held.enter_context(files.lock(path, timeout=0))
                    break
                except OSError as error:
                    if error.errno != errno.EBUSY:
                        raise
            endpoint = hashlib.blake2s(path.stem.encode(), digest_size=8).digest()
            yield Slot(endpoint, RecordFile(path, SavedPort))


def ensure_identity(path: Path) -> Identity:
    """The key in this file, made if there is none. Of two makers at once, both get one key."""
    if not path.exists():
        with contextlib.suppress(FileExistsError):
            IdentityFile.generate().save(path)
    return load_identity(path)
