"""The node that admits devices. It is the mesh's directory, and a relay for it too."""

import logging
import os
from collections.abc import Sequence
from contextlib import AsyncExitStack, closing
from math import inf
from pathlib import Path
from typing import NamedTuple

from netmesh.authority.invitation import OPERATOR_ENDPOINT, Token
from netmesh.authority.issuer import OPERATOR_NAME, Issuer
from netmesh.authority.membership import Root
from netmesh.authority.relations import MESH_ONLY, Delegations, Relations
from netmesh.base import ids
from netmesh.base.address import HostPort
from netmesh.base.changes import wait_for_event
from netmesh.base.errors import ConnectError, NetMeshError, UsageError, explain
from netmesh.node.enrollment import Enrollment
from netmesh.node.managed import ManagedMesh
from netmesh.protocol.registry import Quotas
from netmesh.services.dispenser import Dispenser
from netmesh.services.door import DoorService
from netmesh.services.operations.audit import Audit
from netmesh.store.audit_log import AuditLog
from netmesh.store.identity_file import load_identity
from netmesh.store.ledger import Member
from netmesh.store.psk_file import load_psk, save_psk
from netmesh.store.state_dir import Standing, StateDir, ensure_identity
from netmesh.transport.network import Network
from netmesh.transport.relay_server import RelayServer

log = logging.getLogger(__name__)

MEMBERSHIP_LIFE = 86_400
UP = "up"
"""The label of the endpoint that `net-mesh up` runs."""

_TIME_TO_RETURN = 6.0
_RETURNS_PER_SECOND = 50
_ADDRESSES_IN_A_TOKEN = 4


class MemberStatus(NamedTuple):
    member: Member
    is_online: bool
    has_removals: bool
    """Each of its connected processes has confirmed the newest list of removals."""


class Removal(NamedTuple):
    member: Member
    revoked_offers: list[bytes]
    others: list[MemberStatus]


def stored_psk(state: StateDir) -> bytes:
    """The directory's own PSK, made on first use."""
    if not state.psk_path.exists():
        save_psk(state.psk_path, os.urandom(ids.KEY_SIZE))
    return load_psk(state.psk_path)


class Operator(ManagedMesh):
    """Only one may run on a state directory. Its caller holds the lock that ensures this."""

    def __init__(
        self,
        directory: str | Path,
        *,
        psk: bytes | None = None,
        identity_path: Path | None = None,
        issuer_path: Path | None = None,
        ledger_path: Path | None = None,
        domain_name: str = "default",
        enrolling: bool = True,
        membership_life: int = MEMBERSHIP_LIFE,
        delegations: Delegations | None = None,
        bind: str = "0.0.0.0:0",
        public_addr: HostPort | None = None,
        relays: Sequence[HostPort] = (),
        network: Network | None = None,
        metrics_addr: str | None = None,
    ) -> None:
        state = StateDir(directory)
        self._enrollment = enrollment = Enrollment(state, issuer_path, ledger_path)
        before = enrollment.before
        self._key_file = (
            str(identity_path.absolute()) if identity_path else before and before.identity
        )
        state.make()
        if before or self._key_file:  # Nothing is made anew for a mesh that has been started.
            identity = load_identity(self._key_file or state.identity_path)
        else:
            identity = ensure_identity(state.identity_path)
        is_new = {
            "issuer": not enrollment.issuer_path.exists(),
            "ledger": not enrollment.has_ledger,
        }
        self.created = [name for name, new in is_new.items() if new]
        """What this start had to make."""
        key = enrollment.issuer()
        if before and before.grant and before.grant.door.operator != identity.entity_id:
            raise UsageError(f"the members of {state.path} know their operator by another identity")
        self._delegations = delegations or Delegations()
        for name, grant in self._delegations.channels.items():
            if grant.subject != key.entity_id:
                raise UsageError(
                    f"the grant for the channel {name} is to {grant.subject.hex()}, but this "
                    f"operator's issuer is {key.entity_id.hex()}"
                )
        self._owns_psk = psk is None
        if before and psk is None and not state.psk_path.exists():
            raise UsageError(
                f"{state.psk_path} is missing, and a new PSK would lock out the holders of the old "
                "one; restore the file, or pass --psk-from as before"
            )
        root = Root(psk or stored_psk(state))
        self.issuer = Issuer(key, root, identity, domain_name, relays=tuple(map(str, relays)))
        if before and before.grant and before.grant.membership.root != root.identity.entity_id:
            log.warning("the PSK is not that of the last run, whose holders are now locked out")
        self.enrolling = enrolling
        self.membership_life = membership_life
        super().__init__(
            state,
            identity,
            self.issuer.own_grant().membership,
            endpoint=UP,
            bind=bind,
            public_addr=public_addr,
            relays=(),
            network=network,
            metrics_addr=metrics_addr,
        )

    def invite(
        self,
        life: int = 86_400,
        *,
        uses: int = 1,
        needs_approval: bool = False,
        subject: bytes | None = None,
        address: HostPort | None = None,
        relations: Relations = MESH_ONLY,
    ) -> Token:
        if not self.enrolling:
            raise NetMeshError("this node is not enrolling; start it with `net-mesh up --enroll`")
        self.dispenser.require_issuable(relations, subject)
        token = self.issuer.invite(
            now=int(self.network.wall_clock()),
            life=life,
            uses=uses,
            needs_approval=needs_approval,
            subject=subject,
            addresses=(str(address),) if address else (),
            relations=relations,
        )
        self.ledger.add_offer(token.invitation)
        return token

    def members(self) -> list[MemberStatus]:
        """Removed ones too."""
        current: dict[bytes, bool] = {}
        for link in self.switchboard.members:
            entity = link.caller.entity_id
            current[entity] = current.get(entity, True) and self.removals.is_current(link)
        return [
            MemberStatus(each, each.entity in current, current.get(each.entity, False))
            for each in self.ledger.members()
        ]

    async def remove(self, who: str, wait: float = 2.0) -> Removal:
        """Evict the member with this name or entity id, and wait for the others to confirm."""
        member = find_member(self.ledger.members(), who, self.identity.entity_id)
        now = int(self.network.wall_clock())
        offers = self.ledger.remove(member.entity, now)
        self._publish_removals()
        give_up = self.network.clock() + wait
        while self._awaits_confirmations():
            if not await wait_for_event(self.removals.changes.next, give_up - self.network.clock()):
                break
        others = [each for each in self.members() if each.member.removed_at is None]
        return Removal(member._replace(removed_at=member.removed_at or now), offers, others)

    def rotate_psk(self, psk: bytes | None = None) -> None:
        """Lock out whoever holds the old PSK. Members fetch new credentials by themselves."""
        if not self._owns_psk:
            raise UsageError(
                "this node's PSK comes from --psk-from; put the new key there and restart the node"
            )
        root = Root(psk := psk or os.urandom(ids.KEY_SIZE))
        save_psk(self.state.psk_path, psk, replace=True)
        self.audit.happened("rotate_psk")
        self.issuer.root = root
        self._adopt(self._own_standing())
        self._publish_removals()
        with self._saving("the operator's own membership"):
            self.state.change_standing(lambda _: self.standing)

    def _awaits_confirmations(self) -> bool:
        if self.network.clock() < self._settled_at:  # Members may be on their way back.
            return not all(m.has_removals for m in self.members() if not m.member.removed_at)
        return not all(map(self.removals.is_current, self.switchboard.members))

    def _choose_bind(self, cleanup: AsyncExitStack) -> HostPort | None:
        ledger = self._enrollment.open_ledger(self.issuer.key)
        self.ledger = cleanup.enter_context(closing(ledger))
        log_file = cleanup.enter_context(closing(AuditLog(self.state.audit_path)))
        self.audit = Audit(log_file, self.network.wall_clock, self.identity.entity_id)
        self.audit.mirror(ledger.deeds)
        bind = super()._choose_bind(cleanup)
        if not self._saved_port and not (self._bind and self._bind.port):
            self.created.insert(0, "port")
        self.attachment.endpoint = OPERATOR_ENDPOINT
        return bind

    def _choose_port(self, host: str) -> int:
        """Members and tokens hold the port, so it is an error if that one is taken."""
        return self._saved_port.port if self._saved_port else super()._choose_port(host)

    async def _start(self, cleanup: AsyncExitStack) -> None:
        board, issuer = self.switchboard, self.issuer
        router = board.driver.router
        self.relay_server = RelayServer(
            self.network, router.socket, [issuer.key.entity_id], Quotas()
        )
        try:
            await cleanup.enter_async_context(self.relay_server.serving())
        except OSError as error:
            raise ConnectError(f"cannot bind TCP {router.socket.local}: {explain(error)}") from None
        router.to_relay_server = self.relay_server.receive
        places = [self._public_addr] if self._public_addr else router.local_addresses
        issuer.addresses = tuple(map(str, places[:_ADDRESSES_IN_A_TOKEN] or [self._loopback]))
        self.dispenser = Dispenser(issuer.key, self._delegations, self.verifier)
        DoorService(
            board,
            issuer,
            self.ledger,
            self.dispenser,
            self.admission,
            self.audit,
            self.membership_life,
            enrolling=self.enrolling,
        )
        members = sum(not each.removed_at for each in self.ledger.members())
        grace = members and min(_TIME_TO_RETURN + members / _RETURNS_PER_SECOND, 60)
        self.directory.expect_returns(grace)
        self._settled_at = self.network.clock() + grace
        standing = self._own_standing()
        self.state.change_standing(lambda _: standing)
        self._begin(standing, cleanup, self.relay_server)
        self._publish_removals()

    @property
    def _loopback(self) -> HostPort:
        local = self.switchboard.driver.socket.local
        return local._replace(host="127.0.0.1") if local.is_wildcard else local

    def _own_standing(self) -> Standing:
        """Stored, so that `--joined` works on the operator's directory too."""
        near = (str(self._loopback),)
        return Standing("operator", self.issuer.own_grant(), b"", near, 0, self._key_file or None)

    def _keep_removals(self, signed: bytes) -> None:
        super()._keep_removals(signed)
        with self._saving("a removal that the ledger lacks"):
            self._record_known_removals()

    def _record_known_removals(self) -> frozenset[bytes]:
        """A ledger restored from a backup may lack some. Return those that it never heard of."""
        removed, now = self.admission.removals.members, int(self.network.wall_clock())
        members = self.ledger.members() if removed else []
        for member in members:
            if member.entity in removed and not member.removed_at:
                self.ledger.renew(member.entity, now + self.membership_life)  # keeps it listed
                self.ledger.remove(member.entity, now)
        return removed - {member.entity for member in members}

    def _publish_removals(self) -> None:
        strangers, known = self._record_known_removals(), self.admission.removals
        serial, members = self.ledger.removals(int(self.network.wall_clock()))
        members |= strangers
        if not members <= known.members:
            serial = max(serial, known.serial + 1)
        self.removals.adopt(self.issuer.removals(serial, members))


def find_member(members: Sequence[Member], who: str, operator: bytes) -> Member:
    """The member with this name or entity id."""
    who = who.strip().lower()
    if who in (OPERATOR_NAME, operator.hex()):
        raise UsageError("the operator cannot be removed")
    # A name's present holder first, then the one that was removed last.
    for member in sorted(members, key=lambda each: -(each.removed_at or inf)):
        if who.removeprefix("0x") == member.entity.hex() or who == member.name:
            return member
    raise NetMeshError(
        f"no member has the name or entity id {who[:80]!r}; see `net-mesh member ls`. A holder "
        "of the PSK is no member: `net-mesh enrollment rotate-psk` locks those out"
    )
