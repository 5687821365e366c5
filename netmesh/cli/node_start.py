"""Makes the node that a `NodePlan` describes, joining first if it must."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from netmesh.base.address import HostPort
from netmesh.base.errors import ConnectError, NotAMember, UsageError
from netmesh.cli.node_plan import NodePlan
from netmesh.cli.tokens import load_token
from netmesh.node.device import Device
from netmesh.node.joining import join
from netmesh.node.mesh import Mesh
from netmesh.node.operator import UP, Operator, stored_psk
from netmesh.store.identity_file import load_identity
from netmesh.store.state_dir import ensure_identity
from netmesh.transport.udp import UdpNetwork

log = logging.getLogger(__name__)

_ANY_ADDRESS = HostPort("0.0.0.0", 0)
_FILE_PAUSE = 0.1
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 5.0


def make_node(plan: NodePlan, psk: bytes | None) -> Mesh:
    state, bind, metrics = plan.state, plan.bind, plan.metrics and str(plan.metrics)
    if plan.role == "operator":
        return Operator(
            state.path,
            psk=psk,
            identity_path=plan.identity,
            issuer_path=plan.issuer,
            ledger_path=plan.ledger,
            domain_name=plan.domain_name,
            enrolling=plan.enrolling,
            membership_life=plan.membership_life,
            delegations=plan.delegations,
            bind=str(bind or _ANY_ADDRESS),
            public_addr=plan.public_addr,
            relays=plan.relays,
            metrics_addr=metrics,
        )
    named = plan.identity and load_identity(plan.identity)
    if plan.role == "plain":
        return Mesh(
            psk=psk or stored_psk(state),
            bind=str(bind or _ANY_ADDRESS),
            identity=named or ensure_identity(state.identity_path),
            metrics_addr=metrics,
        )
    device = Device(
        state.path,
        endpoint=UP,
        bind=bind and str(bind),
        public_addr=plan.public_addr,
        relays=plan.relays,
        metrics_addr=metrics,
    )
    if named and named.entity_id != device.identity.entity_id:
        raise UsageError(f"{state.path} joined with another key than --identity; leave it out")
    return device


async def be_own_directory(mesh: Mesh) -> None:
    """A node with no operator lists its own services, and those of whoever attaches to it."""
    contact = mesh.contact
    if contact.address.is_wildcard:
        host = "::1" if ":" in contact.address.host else "127.0.0.1"
        contact = replace(contact, address=contact.address._replace(host=host))
    mesh.attach(await mesh.connect(contact))


async def join_unattended(plan: NodePlan, path: Path, waiting: Callable[[str], None]) -> None:
    """Wait for whatever time can mend: the file, the operator and its approval.

    The file is read anew for each attempt, so a token can be replaced meanwhile.
    """
    network, pause = UdpNetwork(), _FIRST_PAUSE
    while (standing := plan.state.standing.read()) is None or standing.state == "pending":
        if not path.exists() or (path.is_file() and not path.stat().st_size):
            waiting(f"waiting for a token in {path}")
            await asyncio.sleep(_FILE_PAUSE)
            continue
        try:
            joined = await join(
                plan.state,
                load_token(path),
                network,
                name=plan.name,
                wait=0,
                identity_path=plan.identity,
                host=plan.bind and plan.bind.host,
            )
            if joined.standing.grant:
                return
            waiting(f"waiting for the operator to approve {joined.identity.entity_id.hex()}")
        except NotAMember:
            raise
        except ConnectError as error:
            waiting(f"waiting to join: {error}")
        await asyncio.sleep(pause * (0.5 + network.jitter()))
        pause = min(1.5 * pause, _LONGEST_PAUSE)
