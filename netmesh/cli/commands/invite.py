"""`net-mesh invite`."""

import logging
import time
from typing import Annotated

from netmesh.base import files, ids
from netmesh.base.errors import NetMeshError, UsageError
from netmesh.cli.invocation import Invocation
from netmesh.cli.node_plan import optional_path
from netmesh.cli.options import argument, flag, option
from netmesh.cli.service_options import StateOptions
from netmesh.cli.tokens import TokenArgument, read_token, require_replaceable
from netmesh.cli.values import parse_seconds, parse_unsigned

log = logging.getLogger(__name__)

OfferId = Annotated[str, argument("OFFER_ID", "The invitation's id, from `invite status`.")]
Subject = Annotated[
    str, option("--subject", "ENTITY", "The entity id of the device that is waiting.")
]


def create(
    invocation: Invocation,
    state: StateOptions,
    ttl: Annotated[str, option("--ttl", "DURATION", "How long the token can be used.")] = "24h",
    uses: Annotated[str, option("--uses", "N", "How many devices can join with it.")] = "1",
    require_approval: Annotated[
        bool, flag("--require-approval", "Admit a device only after `invite approve`.")
    ] = False,
    subject: Annotated[
        str | None,
        option(
            "--for", "ENTITY", "Admit only this key, which the device gives to `join --identity`."
        ),
    ] = None,
    out: Annotated[
        str | None, option("--out", "PATH", "Write the token to this file instead of printing it.")
    ] = None,
    addr: Annotated[
        str | None,
        option(
            "--addr", "HOST:PORT", "Where this device reaches the operator, if not as others do."
        ),
    ] = None,
) -> object:
    """Make a token that a device joins with. It is a secret."""
    from netmesh.cli.profiles import parse_peer_address

    count, life = parse_unsigned(uses, "--uses", bits=32), parse_seconds(ttl, "--ttl")
    if count == 0 or (count > 1 and subject is not None):
        raise UsageError("--uses must be at least 1, and exactly 1 with --for")
    if life == 0:
        raise NetMeshError("--ttl must be more than zero")
    if path := optional_path(out):
        require_replaceable(path)
    control = state.control(invocation)
    report = control.ask(
        "invite",
        life=life,
        uses=count,
        needs_approval=require_approval,
        subject=None if subject is None else ids.parse_hex(subject, "--for").hex(),
        address=None if addr is None else str(parse_peer_address(addr, "--addr")),
    )
    if path:
        try:
            files.write(path, f"{report['token']}\n".encode())
        except OSError:
            control.ask("revoke", offer=report["offer_id"])  # Nobody has its token.
            raise
        report |= {"token": None, "token_file": out}
    if report["bearer"] and not require_approval:
        log.warning("whoever has this token can join; --for or --require-approval narrows that")
    return report


def inspect(token: TokenArgument) -> object:
    """Print what a token says, without using it."""
    from netmesh.node.offers import describe_token

    return describe_token(read_token(token), time.time())


def status(
    invocation: Invocation,
    state: StateOptions,
    offer: Annotated[str | None, argument("OFFER_ID", "Show only this invitation.")] = None,
) -> object:
    """List the invitations, and the devices that have claimed them."""
    report = state.control(invocation).ask("offers", offer=offer and _offer_id(offer))
    columns = ("offer_id", "state", "uses", "expires_at")
    rows = [
        {key: each[key] for key in columns}
        | {
            "device": claim.get("name"),
            "claim": claim.get("state"),
            "subject": claim.get("subject"),
        }
        for each in report["offers"]
        for claim in each["claims"] or [{}]
    ]
    invocation.output.show(report, human=rows)
    return None


def revoke(invocation: Invocation, state: StateOptions, offer: OfferId) -> object:
    """Let no further device join with an invitation. Those that have joined stay."""
    return state.control(invocation).ask("revoke", offer=_offer_id(offer))


def approve(
    invocation: Invocation, state: StateOptions, offer: OfferId, subject: Subject
) -> object:
    """Admit a device that is waiting."""
    return _decide(invocation, state, offer, subject, approve=True)


def deny(invocation: Invocation, state: StateOptions, offer: OfferId, subject: Subject) -> object:
    """Turn away a device that is waiting."""
    return _decide(invocation, state, offer, subject, approve=False)


def _decide(
    invocation: Invocation, state: StateOptions, offer: str, subject: str, *, approve: bool
) -> object:
    entity = ids.parse_hex(subject, "--subject").hex()
    control = state.control(invocation)
    return control.ask("decide", offer=_offer_id(offer), subject=entity, approve=approve)


def _offer_id(text: str) -> str:
    """A malformed id fails as an unknown one does."""
    try:
        return ids.parse_hex(text, "OFFER_ID", 16).hex()
    except UsageError as error:
        raise NetMeshError(f"{error}; `net-mesh invite status` lists them") from None
