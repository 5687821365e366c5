"""`net-mesh org invite`, `approve`, `join` and `leave`."""

import time
from typing import Annotated

from netmesh.base import ids
from netmesh.base.durations import parse_duration
from netmesh.base.errors import NetMeshError, UsageError
from netmesh.cli import links
from netmesh.cli.commands.invite import OfferId, Subject
from netmesh.cli.commands.node import StopWait
from netmesh.cli.invocation import Invocation
from netmesh.cli.issuing import Life, OrgKeyOptions, nonce
from netmesh.cli.links import OfferOptions, Yes
from netmesh.cli.options import argument, option
from netmesh.cli.service_options import StateOptions
from netmesh.cli.tokens import TokenArgument
from netmesh.cli.values import parse_unsigned


def invite(
    invocation: Invocation,
    state: StateOptions,
    offer: OfferOptions,
    org: Annotated[str, argument("ORG", "The org's id, from `org keygen`.")],
) -> object:
    """Make a link with which a joined device asks to join an org. It takes `org approve`."""
    return offer.create(state.control(invocation), mesh=False, org=ids.parse_hex(org, "ORG").hex())


def approve(
    invocation: Invocation,
    state: StateOptions,
    offer: OfferId,
    subject: Subject,
    root: OrgKeyOptions,
    generation: Annotated[
        str, option("--generation", "N", "At least the floor, for a device that was removed.")
    ] = "0",
    audience: Annotated[
        str | None,
        option("--audience", "PATH", "The org's audience, to discover its protected services."),
    ] = None,
    ttl_secs: Life = "31536000",
) -> object:
    """Sign the certificate of a device that is waiting. The operator's node delivers it."""
    from netmesh.authority.org import LONGEST_CERTIFICATE, OrgCertificate
    from netmesh.authority.relations import CLOCK_LEEWAY
    from netmesh.store.org_files import audience_file, read_audience

    member, offer_id = ids.parse_hex(subject, "--subject"), links.parse_offer_id(offer)
    number = parse_unsigned(generation, "--generation", bits=32)
    if not 0 < (life := parse_unsigned(ttl_secs, "--ttl-secs")) <= LONGEST_CERTIFICATE:
        raise UsageError(f"--ttl-secs must be from 1 to {LONGEST_CERTIFICATE}")
    key, org_key, shared = root.load(), root.org_key, None
    if audience is not None:
        shared = read_audience(audience, insecure_permissions=root.insecure_permissions)
        if (shared.is_owners, shared.scope) != (True, key.entity_id):
            raise UsageError(f"{audience} is not the audience of the org in {org_key}")
    control = state.control(invocation)
    [found] = control.ask("offers", offer=offer_id)["offers"]
    if found["org"] is None:
        raise NetMeshError("this invitation is to no org; `net-mesh invite approve` decides on it")
    if found["org"] != key.entity_id.hex():
        raise UsageError(f"{org_key} is not the key of the invitation's org, {found['org']}")
    now = int(time.time())
    certificate = OrgCertificate(
        org=key.entity_id,
        member=member,
        not_before=max(now - CLOCK_LEEWAY, now + life - LONGEST_CERTIFICATE),
        not_after=now + life,
        generation=number,
        nonce=nonce(),
    ).signed_by(key)
    return control.ask(
        "approve_org",
        offer=offer_id,
        certificate=certificate.encode().hex(),
        audience=shared and audience_file(shared).hex(),
    )


def join(
    invocation: Invocation, state: StateOptions, source: TokenArgument, yes: Yes = False
) -> object:
    """Ask to join an org. This device's running node keeps asking until it is approved."""
    return links.redeem(state.control(invocation), "org", source, yes)


def leave(invocation: Invocation, state: StateOptions, wait: StopWait = "15s") -> object:
    """Erase this node's org certificate and audience, and stop the node. This revokes nothing."""
    patience, control = parse_duration(wait, "--wait"), state.control(invocation)
    left, is_new = links.relation_store(control).leave_org(int(time.time()))
    incarnation = control.stop(patience) if is_new else None
    runtime = "running" if control.is_running() else "not running"
    return {
        "state": "left",
        "org": left.org.hex(),
        "left_at": left.left_at,
        "newly_left": is_new,
        "incarnation": incarnation,
        "runtime": "stopped" if incarnation else runtime,
        "authority": "leaving revokes nothing; the org does that with `net-mesh org remove`",
        "mesh": "unchanged; `net-mesh up` runs without the org",
        "rejoin": "to return, use a new link that the org approves",
    }
