"""Joining a mesh and leaving it. Either may be cut short at any point, and run again."""

import asyncio
import logging
import re
import socket
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

from netmesh.authority.invitation import Token, parse_member_name
from netmesh.base.errors import ConnectError, NetMeshError, NotAMember, UsageError
from netmesh.crypto.identity import Identity
from netmesh.node.visit import visit
from netmesh.services.door import JOIN
from netmesh.store.identity_file import load_identity
from netmesh.store.relations import RelationStore
from netmesh.store.state_dir import Standing, StateDir, ensure_identity
from netmesh.transport.network import Network

log = logging.getLogger(__name__)

_RETRY_PAUSE = 0.25


class Joined(NamedTuple):
    identity: Identity
    standing: Standing
    """`joined`, or `pending` until the operator approves."""
    path: str | None
    """How the operator was reached. None if the directory had joined with this token already."""


def check_joinable(state: StateDir, token: Token, *, rejoin: bool, now: float) -> Standing | None:
    """Raise what can be known without the operator. Return the directory's present standing."""
    if not token.invitation.relations.mesh:
        verb = f"net-mesh {token.invitation.relations.names[0]} join"
        raise NetMeshError(f"this link is for a device that has joined and runs `up`: use `{verb}`")
    standing = state.standing.read()
    is_repeat = standing is not None and standing.offer == token.invitation.offer
    if standing and (standing.state == "removed" or (standing.state == "left" and not rejoin)):
        state.member()
    if standing and standing.grant and not is_repeat:
        raise UsageError(
            f"{state.path} is an operator's; join with another --state-dir"
            if standing.state == "operator"
            else f"{state.path} has joined a mesh already; `net-mesh leave` first, or use another "
            "--state-dir"
        )
    if now >= token.invitation.expires_at and not is_repeat:
        raise UsageError(
            f"this invitation expired at {_utc(token.invitation.expires_at)}; ask for a new one. "
            f"If it is not now {_utc(now)}, this machine's clock is wrong"
        )
    if token.invitation.relations.org and not (standing and standing.grant):
        RelationStore(state.authority).require_room(token.invitation, now, switch=True)
    return standing


async def join(
    state: StateDir,
    token: Token,
    network: Network,
    *,
    name: str | None = None,
    rejoin: bool = False,
    wait: float = 15.0,
    identity_path: Path | None = None,
    host: str | None = None,
) -> Joined:
    """Redeem a token, asking for `wait` seconds. Without a `name`, the host's name is used."""
    wanted = parse_member_name(name) if name is not None else _host_name()
    check = partial(check_joinable, state, token, rejoin=rejoin, now=network.wall_clock())
    if (standing := check()) and standing.grant:
        return Joined(state.identity(standing), standing, None)
    state.make()
    key_file = str(identity_path.absolute()) if identity_path else standing and standing.identity
    # The key is on disk before the operator hears of it, so a crash cannot waste the invitation.
    identity = load_identity(key_file) if key_file else ensure_identity(state.identity_path)
    invitation, give_up = token.invitation, network.clock() + wait
    request = partial(visit, network, identity, invitation.door, JOIN, host=host)
    while True:
        try:
            answer = await request(
                invitation=token.signed, name=wanted, exact_name=name is not None
            )
            break
        except NotAMember:
            raise
        except ConnectError as error:
            if network.clock() >= give_up:
                raise ConnectError(f"the operator is out of reach: {error}") from None
        await asyncio.sleep(_RETRY_PAUSE)
    known = answer.grant.door.addresses if answer.grant else ()
    standing = Standing(
        "joined" if answer.grant else "pending",
        answer.grant,
        invitation.offer,
        tuple(each for each in invitation.door.addresses if each not in known),
        int(network.wall_clock()),
        key_file or None,
    )

    def settle(old: Standing | None) -> Standing:
        """Another process may have joined from this directory meanwhile."""
        check()
        if answer.delivery:  # First, since a join that has its membership never asks again.
            store = RelationStore(state.authority)
            store.install(invitation, identity.entity_id, answer.delivery, standing.since)
        return old if old and old.grant and not standing.grant else standing

    state.change_standing(settle)
    for reason in answer.delivery.withheld.values() if answer.delivery else ():
        log.warning("joined without all that the token carries: %s", reason)
    return Joined(identity, standing, answer.path)


def leave(state: StateDir, now: int) -> tuple[Standing, bool]:
    """Erase what the operator gave, and keep the key. Also say whether anything changed."""
    before = state.standing.read()
    if before is None or before.state == "operator":
        has = "is an operator's, which cannot leave" if before else "has never joined a mesh"
        raise UsageError(f"{state.path} {has}")

    def erase(old: Standing | None) -> Standing | None:
        if old is None or old.state in ("left", "removed"):
            return old
        return Standing("left", None, old.offer, (), now, old.identity)

    after = state.change_standing(erase) or before
    state.providers.path.unlink(missing_ok=True)
    RelationStore(state.authority).erase()
    return after, after != before


def _host_name() -> str:
    return re.sub(r"[^a-z0-9._-]+", "-", socket.gethostname().lower()).strip("._-")[:63] or "device"


def _utc(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(seconds))
